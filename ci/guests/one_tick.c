/* Spins for BOOT rounds, and then for LENGTH in its workload. The timer interrupts once, for 600
 * instructions, a million instructions after the start. For riscv64. */

#include "board.h"

#include <qperf.h>

#ifndef BOOT
#define BOOT 1000
#endif

enum { INTERRUPTS_ON = 8, TIMER_INTERRUPT = 0x80, DELAY = 10000 };

#define MTIME (*(volatile unsigned long *)0x200bff8)
#define MTIME_COMPARE (*(volatile unsigned long *)0x2004000)

__attribute__((interrupt, aligned(4))) void tick(void)
{
    MTIME_COMPARE = -1UL;
    __asm__ volatile(".rept 600\n nop\n .endr");
}

OUT_OF_LINE void work(void)
{
    spin(LENGTH);
}

void guest_main(unsigned long cpu)
{
    MTIME_COMPARE = MTIME + DELAY;
    __asm__ volatile("csrw mtvec, %0\n csrs mie, %1\n csrs mstatus, %2"
                     :
                     : "r"(tick), "r"(TIMER_INTERRUPT), "r"(INTERRUPTS_ON));
    spin(BOOT);
    qperf_workload_start();
    work();
    qperf_workload_stop();
    OPAQUE(cpu);
}
