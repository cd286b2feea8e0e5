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
    unsigned long began = MTIME;
    unsigned long slept = 0;
    for (int turn = 0; turn < TURNS; turn++) {
        unsigned long start = MTIME;
        sleep_until(start + TICKS);
        slept += MTIME - start;
        /* A busy host prolongs both halves of a turn, so the guest evens out its totals so far. */
        work_until(began + 2 * slept);
    }
    qperf_workload_stop();
    OPAQUE(cpu);
}
