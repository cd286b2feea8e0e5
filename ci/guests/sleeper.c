/* Sleeps for 20 ms and works as long, by turns. For riscv64. */

#include "board.h"

enum { TURNS = 40, TICKS = 200000, TIMER_PENDING = 0x80 };

#define MTIME (*(volatile unsigned long *)0x200bff8)
#define MTIMECMP (*(volatile unsigned long *)0x2004000)

OUT_OF_LINE void sleep_until(unsigned long time)
{
    MTIMECMP = time;
    while (MTIME < time) {
        __asm__ volatile("wfi");
    }
}

OUT_OF_LINE void work_until(unsigned long time)
{
    while (MTIME < time) {
        spin(10000);
    }
}

void guest_main(unsigned long cpu)
{
    /* The timer ends a wfi without causing a trap. */
    __asm__ volatile("csrs mie, %0" : : "r"(TIMER_PENDING));
    qperf_workload_start();
    for (int turn = 0; turn < TURNS; turn++) {
        unsigned long start = MTIME;
        sleep_until(start + TICKS);
        unsigned long woken = MTIME;
        /* A busy host wakes it late, so it works for as long as it really slept. */
        work_until(woken + (woken - start));
    }
    qperf_workload_stop();
    OPAQUE(cpu);
}
