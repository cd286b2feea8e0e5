/*
 * Starts a task with a return address that no call has left. That is the start of the task's entry
 * function or, with RETURNS_TO_EXIT, of another. Both lie just after a call that never returns.
 */

#include "board.h"

#if defined(__riscv)
#define NEIGHBOUR(name) ".option push\n.option norvc\n.skip 12\n" name ": jal power_off\n.option pop\n"
#define START "mv ra, %1\n jr %0"
#elif defined(__aarch64__)
#define NEIGHBOUR(name) ".skip 12\n" name ": bl power_off\n"
#define START "mov x30, %1\n br %0"
#elif defined(__x86_64__) || defined(__i386__)
#define NEIGHBOUR(name) ".skip 11\n" name ": call power_off\n"
#define START "push %1\n jmp *%0"
#elif defined(__loongarch64)
#define NEIGHBOUR(name) ".skip 12\n" name ": bl power_off\n"
#define START "move $ra, %1\n jr %0"
#else
#define NEIGHBOUR(name) ".skip 12\n" name ": bl power_off\n"
#define START "mov lr, %1\n bx %0"
#endif

#define AFTER(name, function) \
    __asm__(".section .text." #function ", \"ax\"\n.balign 16\n.type " name ", %function\n" \
            NEIGHBOUR(name) ".size " name ", . - " name "\n.text\n"); \
    __attribute__((section(".text." #function))) void function(void)

OUT_OF_LINE void task_work(void)
{
    spin(500000);
}

AFTER("bystander", task_entry)
{
    qperf_workload_start();
    task_work();
    spin(200000);
    qperf_workload_stop();
    power_off();
}

AFTER("other_bystander", task_exit)
{
    power_off();
}

void guest_main(unsigned long cpu)
{
#ifdef RETURNS_TO_EXIT
    __asm__ volatile(START : : "r"(task_entry), "r"(task_exit));
#else
    __asm__ volatile(START : : "r"(task_entry), "r"(task_entry));
#endif
    OPAQUE(cpu);
}
