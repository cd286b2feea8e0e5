/*
 * Takes a known number of traps of each cause, each from a function of its own, and then as many of
 * the timer's as TICKS says. Boards other than riscv64, aarch64 and x86_64 have only the timer.
 */

#include "exactly.h"

#ifndef FAULTS
#define FAULTS 30
#endif
enum { CALLS = 20, ILLEGAL = 10, TICKS = 40 };

/* Each handler skips the instruction that trapped. */
#if defined(__riscv) && __riscv_xlen == 64
FUNCTION(skip, "csrw mscratch, t0\n csrr t0, mepc\n addi t0, t0, 4\n csrw mepc, t0\n csrr t0, mscratch\n mret\n");
#define CALL_KERNEL "ecall"
#define BE_ILLEGAL ".word 0xc0001073"
/* The load goes through empty page tables, with a supervisor's privilege. */
#define FAULT \
    "li t1, 0x1800\n csrc mstatus, t1\n li t1, 0x20800\n csrs mstatus, t1\n .option push\n .option norvc\n ld t1, (zero)\n" \
    ".option pop\n li t1, 0x20000\n csrc mstatus, t1"
#define CLOBBERED "t1"
void skip(void);
static void catch_traps(void)
{
    static _Alignas(4096) unsigned long table[512];
    __asm__ volatile("csrw mtvec, %0\n csrw satp, %1\n csrw pmpaddr0, %2\n csrw pmpcfg0, 0x1f"
                     :
                     : "r"(skip), "r"(8UL << 60U | (unsigned long)table >> 12U), "r"(-1UL));
}
#elif defined(__aarch64__)
__asm__(".text\n.balign 2048\nown_vectors:\n.zero 0x200\n");
FUNCTION(skip, "mrs x9, esr_el1\n lsr x9, x9, 26\n cmp x9, 0x15\n b.eq 1f\n mrs x9, elr_el1\n add x9, x9, 4\n msr elr_el1, x9\n1: eret\n");
#define CALL_KERNEL "svc 0"
#define BE_ILLEGAL "udf 0"
#define FAULT "mov x9, -8\n ldr x9, [x9]"
#define CLOBBERED "x9"
static void catch_traps(void)
{
    __asm__ volatile("adr x9, own_vectors\n msr vbar_el1, x9" : : : "x9");
}
#elif defined(__x86_64__)
FUNCTION(on_call, "iretq\n");
FUNCTION(on_illegal, "addq $2, (%rsp)\n iretq\n");
FUNCTION(on_fault, "add $8, %rsp\n addq $2, (%rsp)\n iretq\n");
#define CALL_KERNEL "int $0x80"
#define BE_ILLEGAL "ud2"
#define FAULT "mov $0x40000000, %%eax\n mov (%%rax), %%eax"
#define CLOBBERED "rax"
void on_call(void), on_illegal(void), on_fault(void);
static void catch_traps(void)
{
    static unsigned long gates[256][2];
    static struct __attribute__((packed)) {
        unsigned short limit;
        void *start;
    } table = {sizeof gates - 1, gates};
#define GATE(handler, kind) (((unsigned long)(handler) >> 16U << 48U) | (kind) << 40U | 8U << 16U | ((unsigned long)(handler) & 0xffffU))
    gates[6][0] = GATE(on_illegal, 0x8eUL);
    gates[14][0] = GATE(on_fault, 0x8eUL);
    gates[0x80][0] = GATE(on_call, 0xeeUL);
    __asm__ volatile("lidt %0" : : "m"(table) : "memory");
}
#endif

#ifdef FAULT
OUT_OF_LINE void call_kernel(void)
{
    __asm__ volatile(CALL_KERNEL : : : CLOBBERED, "cc", "memory");
}

OUT_OF_LINE void be_illegal(void)
{
    __asm__ volatile(BE_ILLEGAL : : : CLOBBERED, "cc", "memory");
}

OUT_OF_LINE void fault(void)
{
    __asm__ volatile(FAULT : : : CLOBBERED, "cc", "memory");
}

static void repeat(void (*action)(void), int count)
{
    for (; count > 0; count--) {
        action();
    }
}
#endif

static volatile unsigned long ticks;

/* The last one ends the run, so that their number is known. */
void on_tick(void)
{
    if (++ticks == TICKS) {
        power_off();
    }
}

OUT_OF_LINE void await_ticks(void)
{
    while (ticks < TICKS) {
    }
}

void guest_main(unsigned long cpu)
{
#ifdef FAULT
    catch_traps();
    fault();
    qperf_workload_start();
    repeat(call_kernel, CALLS);
    repeat(be_illegal, ILLEGAL);
    repeat(fault, FAULTS);
#endif
    start_timer();
    await_ticks();
    OPAQUE(cpu);
}
