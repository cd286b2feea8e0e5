/* The machine's side of traps.c, for a kernel in supervisor mode. */

#define CALL "call"
#define RAM 0x80000000UL
#define READ(name) ({ unsigned long read; __asm__ volatile("csrr %0, " name : "=r"(read)); read; })
#define WRITE(name, value) __asm__ volatile("csrw " name ", %0" : : "r"(value) : "memory")

enum { DEVICES = 0, LEVELS = sizeof(long) == 8 ? 3 : 2 };
enum { KERNEL_PAGE = 0xcf, DEVICE_PAGE = 0xc7, USER_CODE = 0x5b, USER_DATA = 0xd7 };
enum { STACK_POINTER = 2, ARGUMENT = 10, SYSTEM_CALL_SKIP = 4, USER_STATUS = 0x20 };

struct Frame {
    unsigned long registers[32], user_tables, kernel_tables, kernel_stack, address;
};

struct Context {
    unsigned long link, stack, saved[12];
};

void user_vector(void);
void kernel_vector(void);
void leave_to_user(void);
void switch_context(struct Context *from, struct Context *to);

#if __riscv_xlen == 64
#define MENVCFG_TOP "0x30a"
__asm__(".macro put what, index, base\n sd \\what, 8 * (\\index)(\\base)\n.endm\n"
        ".macro get what, index, base\n ld \\what, 8 * (\\index)(\\base)\n.endm\n");
#else
#define MENVCFG_TOP "0x31a"
__asm__(".macro put what, index, base\n sw \\what, 4 * (\\index)(\\base)\n.endm\n"
        ".macro get what, index, base\n lw \\what, 4 * (\\index)(\\base)\n.endm\n");
#endif

#ifndef AS_PROGRAM
/* As in many kernels, the labels have no type and no size. */
__asm__(".macro all_but_t6 action, base\n"
        ".irp n, 1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30\n"
        "\\action x\\n, \\n, \\base\n.endr\n.endm\n"
        ".macro scratch action\n.irp n, 1,5,6,7,10,11,12,13,14,15,16,17,28,29,30,31\n"
        "\\action x\\n, \\n, sp\n.endr\n.endm\n"
        ".macro context action, base\n\\action ra, 0, \\base\n\\action sp, 1, \\base\n"
        ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11\n\\action s\\n, \\n + 2, \\base\n.endr\n.endm\n"
        ".text\n.globl user_vector, kernel_vector, leave_to_user, switch_context\n"
        ".balign 4\nuser_vector:\n"
        "csrw sscratch, t6\n la t6, current_frame\n get t6, 0, t6\n all_but_t6 put, t6\n"
        "csrr t0, sscratch\n put t0, 31, t6\n get sp, 34, t6\n get t0, 33, t6\n"
        "csrw satp, t0\n sfence.vma\n la t0, on_user_trap\n jr t0\n"
        "leave_to_user:\n"
        "la t6, current_frame\n get t6, 0, t6\n get t0, 32, t6\n csrw satp, t0\n sfence.vma\n"
        "la t6, current_frame\n get t6, 0, t6\n all_but_t6 get, t6\n get t6, 31, t6\n sret\n"
        ".balign 4\nkernel_vector:\n"
        "addi sp, sp, -256\n scratch put\n call on_kernel_trap\n scratch get\n"
        "addi sp, sp, 256\n sret\n"
        "switch_context:\n context put, a0\n context get, a1\n ret\n");
#endif

static inline void system_call(unsigned long argument)
{
    register unsigned long first __asm__("a0") = argument;
    __asm__ volatile("ecall" : : "r"(first));
}

static inline int is_system_call(const struct Frame *frame)
{
    (void)frame;
    return READ("scause") == 8;
}

static inline unsigned long trap_address(void)
{
    return READ("sepc");
}

static inline unsigned long trap_status(void)
{
    return READ("sstatus");
}

static inline void set_trap_state(unsigned long address, unsigned long status)
{
    WRITE("sepc", address);
    WRITE("sstatus", status);
}

static inline void allow_interrupts(unsigned long allows)
{
    WRITE("sstatus", allows << 1);
}

static inline void aim_traps_at(void (*vector)(void))
{
    WRITE("stvec", vector);
}

/* These are stimecmp and its high half. */
static inline void arm_timer(void)
{
    WRITE("0x14d", READ("time") + 10UL * TICK_MICROSECONDS);
#if __riscv_xlen == 32
    WRITE("0x15d", 0);
#endif
}

static inline unsigned long table_entry(unsigned long table)
{
    return table >> 2 | 1;
}

static inline unsigned long entry_target(unsigned long entry)
{
    return entry >> 10 << 12;
}

static inline unsigned long leaf_entry(unsigned long target, int level, unsigned long kind)
{
    const int shift = 12 + level * (sizeof(long) == 8 ? 9 : 10);
    return target >> shift << (shift - 2) | kind;
}

static inline unsigned long root_register(const unsigned long *table)
{
    return 1UL << (8 * sizeof(long) - 1) | (unsigned long)table >> 12;
}

static inline void start_paging(unsigned long root)
{
    WRITE("satp", root);
    WRITE("sie", 0x20);
}

/* Hands memory, traps and the timer to supervisor mode. The last is a bit of menvcfg. */
static inline void enter_kernel(void (*entry)(void))
{
    WRITE("pmpaddr0", ~0UL);
    WRITE("pmpcfg0", 0xf);
    WRITE("medeleg", 0xffff);
    WRITE("mideleg", 0x222);
    WRITE("mcounteren", 2);
    WRITE(MENVCFG_TOP, 1UL << (8 * sizeof(long) - 1));
    WRITE("mstatus", 0x800);
    WRITE("mepc", entry);
    __asm__ volatile("mret");
}
