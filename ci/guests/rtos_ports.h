/*
 * How `rtos.c` switches on each architecture. The assembly has local labels and no sizes, as that of
 * real kernels does. It calls `pick` on a stack of its own, and `on_resume` once it has chosen.
 */

#ifndef RTOS_PORTS_H
#define RTOS_PORTS_H

#include "board.h"

extern char stack_top[];
unsigned long *pick(unsigned long cause, unsigned long *frame);
void on_resume(void);

#define HANDLER_STACK "stack_top - 4096"
#define ENTRY ".global switch_entry\n.type switch_entry, %function\nswitch_entry:\n"
#define BY_CALL ".global switch_by_call\n.type switch_by_call, %function\nswitch_by_call:\n"
#define STOP() power_off()

/* Where a port has both ways, a task may leave by one and be resumed by the other. */
void switch_by_call(void);
#define BY_EITHER_WAY()          \
    do {                         \
        static unsigned turn;    \
        if (turn == 2) {         \
            turn = 0;            \
            switch_by_call();    \
        } else {                 \
            turn++;              \
            TRAP();              \
        }                        \
    } while (0)

#if defined(__riscv)
#if __riscv_xlen == 64
#define SAVE "sd"
#define LOAD "ld"
#define WORD "8"
#else
#define SAVE "sw"
#define LOAD "lw"
#define WORD "4"
#endif
#define EACH(instruction)                                                                                  \
    ".set .Lat, 0\n.irp register, t0,ra,s0,s1,s2,s3,s4,s5,s6,s7,s8,s9,s10,s11\n" instruction " \\register, .Lat(sp)\n" \
    ".set .Lat, .Lat + " WORD "\n.endr\n"
/* The vector only jumps, and the entry's CFI describes an ordinary function. */
__asm__(".text\n.balign 4\n.global vector\nvector: j switch_entry\n" ENTRY ".cfi_startproc\n"
        "addi sp, sp, -16 * " WORD "\n csrr t0, mepc\n addi t0, t0, 4\n" EACH(SAVE) "mv a1, sp\n la sp, " HANDLER_STACK "\n"
        "on_handler_stack: call pick\n mv s0, a0\n call on_resume\n mv sp, s0\n .cfi_endproc\n"
        ".global switch_exit\n.type switch_exit, %function\nswitch_exit:\n" EACH(LOAD)
        "restored: csrw mepc, t0\n li t0, 0x1800\n csrs mstatus, t0\n addi sp, sp, 16 * " WORD "\n mret\n"
        BY_CALL "addi sp, sp, -16 * " WORD "\n mv t0, ra\n" EACH(SAVE) "mv a1, sp\n call pick\n mv sp, a0\n j switch_exit\n");
#define TRAP() \
    __asm__ volatile("ecall" ::: "memory", "t0", "t1", "t2", "t3", "t4", "t5", "t6", "a0", "a1", "a2", "a3", "a4", "a5", "a6", "a7")
#define RESCHEDULE() BY_EITHER_WAY()
enum { FRAME_WORDS = 16 };

/* A new task's link register has a stale return address. */
static inline void start_at(unsigned long *frame, unsigned long entry)
{
    frame[0] = entry;
    frame[1] = (unsigned long)__builtin_return_address(0);
}

static inline void start_port(void)
{
    __asm__ volatile("la t0, vector\n csrw mtvec, t0" ::: "t0");
}

#elif defined(__aarch64__)
#define EACH(pair)                                                                                        \
    pair " x9, x30, [sp]\n" pair " x19, x20, [sp, 16]\n" pair " x21, x22, [sp, 32]\n" pair " x23, x24, [sp, 48]\n" pair \
         " x25, x26, [sp, 64]\n" pair " x27, x28, [sp, 80]\n" pair " x29, x10, [sp, 96]\n"
__asm__(".text\n.balign 2048\n.global vector_table\nvector_table: .zero 0x200\n" ENTRY
        "sub sp, sp, 112\n mrs x9, elr_el1\n" EACH("stp") "mov x1, sp\n adrp x9, " HANDLER_STACK "\n mov sp, x9\n"
        "on_handler_stack: bl pick\n mov x19, x0\n bl on_resume\n mov sp, x19\n" EACH("ldp")
        "restored: msr elr_el1, x9\n add sp, sp, 112\n eret\n");
#define RESCHEDULE()                                                                                              \
    __asm__ volatile("svc 0" ::: "memory", "x0", "x1", "x2", "x3", "x4", "x5", "x6", "x7", "x8", "x9", "x10", "x11", "x12", \
                     "x13", "x14", "x15", "x16", "x17")
enum { FRAME_WORDS = 14 };

static inline void start_at(unsigned long *frame, unsigned long entry)
{
    frame[0] = entry;
}

static inline void start_port(void)
{
#ifdef AT_EL2
    /* With E2H and TGE, the names of EL1's registers reach those of EL2. */
    __asm__ volatile("msr hcr_el2, %0\n isb" ::"r"(1UL << 34 | 1UL << 31 | 1UL << 27));
#endif
    __asm__ volatile("adr x9, vector_table\n msr vbar_el1, x9" ::: "x9");
}

#ifdef AT_EL2
#undef STOP
#define STOP() __asm__ volatile("mov w0, 0x84000000\n add w0, w0, 8\n smc 0\n b .")
#endif

#elif defined(__x86_64__)
#ifdef WITHOUT_HANDLER_STACK
#define LEAVE_STACK "sub $64, %rsp\n"
#else
#define LEAVE_STACK "mov $" HANDLER_STACK ", %esp\n"
#endif
/* A task leaves by a call, and comes back by a trap's return. */
__asm__(".text\n" ENTRY ".irp register, rbp,rbx,r12,r13,r14,r15\n push %\\register\n.endr\n"
        "mov %rsp, %rsi\n" LEAVE_STACK
        "on_handler_stack: call pick\n mov %rax, %rbx\n call on_resume\n mov %rbx, %rax\n lea 56(%rax), %rdx\n"
        "push $0\n push %rdx\n pushf\n push $8\n push 48(%rax)\n .set .Lat, 0\n"
        "restored: .irp register, r15,r14,r13,r12,rbx,rbp\n mov .Lat(%rax), %\\register\n.set .Lat, .Lat + 8\n.endr\n iretq\n");
void switch_entry(void);
#define RESCHEDULE() switch_entry()
enum { FRAME_WORDS = 8 };

static inline void start_at(unsigned long *frame, unsigned long entry)
{
    frame[6] = entry;
}

static inline void start_port(void) {}

#elif !defined(__thumb__)
/* An undefined instruction stands for an interrupt. Its vector cannot see the task's stack pointer. */
#define RESUME "pop {r3-r11, lr}\n rfeia sp!\n"
__asm__(".text\n.balign 32\n.global vector_table\nvector_table: nop\n" ENTRY
        "srsdb sp!, #0x13\n cps #0x13\n push {r3-r11, lr}\n mov r1, sp\n"
        "movw r0, :lower16:stack_top\n movt r0, :upper16:stack_top\n sub sp, r0, #4096\n"
        "on_handler_stack: bl pick\n mov r4, r0\n bl on_resume\n mov sp, r4\n restored:" RESUME
        BY_CALL "mov r0, lr\n mrs r1, cpsr\n push {r0, r1}\n push {r3-r11, lr}\n mov r1, sp\n bl pick\n mov sp, r0\n" RESUME);
#define TRAP() __asm__ volatile("udf 0" ::: "memory", "r0", "r1", "r2", "r12")
#define RESCHEDULE() BY_EITHER_WAY()
enum { FRAME_WORDS = 12 };

static inline void start_at(unsigned long *frame, unsigned long entry)
{
    frame[10] = entry;
    frame[11] = 0x1d3;
}

static inline void start_port(void)
{
    extern char vector_table[];
    __asm__ volatile("mcr p15, 0, %0, c12, c0, 0" ::"r"(vector_table));
}

#else
#ifdef SAVES_LAST_ALONE
#define SAVE "stmdb r1!, {r4-r11, lr}\n str r3, [r1, #-4]!\n"
#else
#define SAVE "stmdb r1!, {r3-r11, lr}\n"
#endif
/* PendSV stores its link register with the task, so nothing on its own stack leads back. */
__asm__(".text\n.thumb_func\n" ENTRY "mrs r1, psp\n" SAVE
        "on_handler_stack: bl pick\n mov r4, r0\n bl on_resume\n mov r0, r4\n ldmia r0!, {r3-r11, lr}\n"
        "restored: msr psp, r0\n bx lr\n");
void switch_entry(void);
#define RESCHEDULE()                                     \
    do {                                                 \
        *(volatile unsigned long *)0xe000ed04 = 1 << 28; \
        __asm__ volatile("isb" ::: "memory");            \
    } while (0)
enum { FRAME_WORDS = 18 };

static inline void start_at(unsigned long *frame, unsigned long entry)
{
    frame[9] = 0xfffffffd;
    frame[16] = entry & ~1UL;
    frame[17] = 1 << 24;
}

static inline void start_port(void)
{
    static _Alignas(128) void (*volatile vectors[16])(void);
    vectors[14] = switch_entry;
    *(volatile unsigned long *)0xe000ed08 = (unsigned long)vectors;
    __asm__ volatile("msr psp, %0\n msr control, %1\n isb\n msr msp, %2" ::"r"(({
                         unsigned long sp = 0;
                         __asm__ volatile("mov %0, sp" : "=r"(sp));
                         sp;
                     })),
                     "r"(2), "r"(stack_top - 4096));
}
#endif

#endif
