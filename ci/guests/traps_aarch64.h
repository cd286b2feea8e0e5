/* The machine's side of traps.c, for a kernel at EL1 that may not read user pages. */

#define CALL "bl"
#define RAM 0x40000000UL
#define READ(name) ({ unsigned long read; __asm__ volatile("mrs %0, " name : "=r"(read)); read; })
#define WRITE(name, value) __asm__ volatile("msr " name ", %0\n isb" : : "r"((unsigned long)(value)) : "memory")

enum { DEVICES = 0x08000000, LEVELS = 3 };
enum { KERNEL_PAGE = 0x401, DEVICE_PAGE = 0x405, USER_CODE = 0x4c1, USER_DATA = 0x441 };
enum { STACK_POINTER = 31, ARGUMENT = 0, SYSTEM_CALL_SKIP = 0, USER_STATUS = 0 };

struct Frame {
    unsigned long registers[32], user_tables, kernel_tables, kernel_stack, address, is_call;
};

struct Context {
    unsigned long link, stack, saved[11];
};

void user_vector(void);
void kernel_vector(void);
void leave_to_user(void);
void switch_context(struct Context *from, struct Context *to);

#ifndef AS_PROGRAM
/* As in many kernels, the labels have no type and no size. */
__asm__(".macro all_but_x0 action\n"
        ".irp n, 1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30\n"
        "\\action x\\n, [x0, 8 * \\n]\n.endr\n.endm\n"
        ".macro scratch action\n.irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,30\n"
        "\\action x\\n, [sp, 8 * \\n]\n.endr\n.endm\n"
        ".macro context action, base\n\\action x30, [\\base]\n"
        ".irp n, 19,20,21,22,23,24,25,26,27,28,29\n\\action x\\n, [\\base, 8 * (\\n - 17)]\n.endr\n.endm\n"
        ".macro frame\n adrp x0, current_frame\n ldr x0, [x0, :lo12:current_frame]\n.endm\n"
        ".macro tables offset\n ldr x1, [x0, \\offset]\n msr ttbr0_el1, x1\n tlbi vmalle1\n isb\n.endm\n"
        ".macro from_user is_call\n msr tpidr_el1, x0\n frame\n str x1, [x0, 8]\n mov x1, \\is_call\n"
        "str x1, [x0, 288]\n ldr x1, [x0, 8]\n b user_vector\n.endm\n"
        ".section .text.vectors, \"ax\"\n"
        ".globl vector_table, user_vector, kernel_vector, leave_to_user, switch_context\n"
        ".balign 2048\nvector_table:\n"
        ".org 0x280\n b kernel_vector\n.org 0x400\n from_user 1\n.org 0x480\n from_user 0\n"
        "user_vector:\n"
        "all_but_x0 str\n mrs x1, tpidr_el1\n str x1, [x0]\n mrs x1, sp_el0\n str x1, [x0, 248]\n"
        "ldr x1, [x0, 272]\n mov sp, x1\n tables 264\n adr x1, on_user_trap\n br x1\n"
        "leave_to_user:\n"
        "frame\n tables 256\n frame\n ldr x1, [x0, 248]\n msr sp_el0, x1\n all_but_x0 ldr\n"
        "ldr x0, [x0]\n eret\n"
        "kernel_vector:\n"
        "sub sp, sp, 256\n scratch str\n bl on_kernel_trap\n scratch ldr\n add sp, sp, 256\n eret\n"
        "switch_context:\n"
        "context str, x0\n mov x2, sp\n str x2, [x0, 8]\n"
        "context ldr, x1\n ldr x2, [x1, 8]\n mov sp, x2\n ret\n.text\n");
#endif

static inline void system_call(unsigned long argument)
{
    register unsigned long first __asm__("x0") = argument;
    __asm__ volatile("svc 0" : : "r"(first));
}

static inline int is_system_call(const struct Frame *frame)
{
    return frame->is_call != 0;
}

static inline unsigned long trap_address(void)
{
    return READ("elr_el1");
}

static inline unsigned long trap_status(void)
{
    return READ("spsr_el1");
}

static inline void set_trap_state(unsigned long address, unsigned long status)
{
    WRITE("elr_el1", address);
    WRITE("spsr_el1", status);
}

static inline void allow_interrupts(unsigned long allows)
{
    WRITE("daif", allows ? 0 : 0x80);
}

/* One table has both vectors. */
static inline void aim_traps_at(void (*vector)(void))
{
    (void)vector;
}

/* The interrupt follows the timer's level, so it needs no acknowledgement. */
static inline void arm_timer(void)
{
    WRITE("cntv_tval_el0", READ("cntfrq_el0") * TICK_MICROSECONDS / 1000000);
}

static inline unsigned long table_entry(unsigned long table)
{
    return table | 3;
}

static inline unsigned long entry_target(unsigned long entry)
{
    return entry >> 12 << 12;
}

static inline unsigned long leaf_entry(unsigned long target, int level, unsigned long kind)
{
    return target | kind | (level == 0 ? 2 : 0);
}

static inline unsigned long root_register(const unsigned long *table)
{
    return (unsigned long)table;
}

/* With SPAN clear, each trap sets PAN. */
static inline void start_paging(unsigned long root)
{
    extern const char vector_table[];
    start_timer();
    allow_interrupts(0);
    WRITE("vbar_el1", vector_table);
    WRITE("mair_el1", 0xff);
    WRITE("tcr_el1", 1 << 23 | 25);
    WRITE("ttbr0_el1", root);
    WRITE("sctlr_el1", (READ("sctlr_el1") | 1) & ~(1UL << 23));
}

static inline void enter_kernel(void (*entry)(void))
{
    entry();
}
