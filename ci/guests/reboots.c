/* The first boot provisions the board and resets it. The second runs the workload. */

#include "exactly.h"

extern char stack_top[];

WORKER(work);

OUT_OF_LINE void provision(void)
{
    work(100000);
#if defined(__riscv)
    *(volatile unsigned *)0x100000 = 0x7777;
#elif defined(__aarch64__)
    __asm__ volatile("mov w0, 0x84000000\n add w0, w0, 9\n hvc 0" ::: "x0");
#else
    *(volatile unsigned *)0xe000ed0c = 0x05fa0004;
#endif
    for (;;) {
        spin(1);
    }
}

void guest_main(unsigned long cpu)
{
    /* No segment of the file covers this word, so a reset leaves it alone. */
    volatile unsigned long *const boots = (volatile unsigned long *)(stack_top + 64);
    print("booting\n");
    if ((*boots)++ == 0) {
        provision();
    }
    qperf_workload_start();
    work(200000);
    qperf_workload_stop();
    OPAQUE(cpu);
}
