/* Works for 2 * LENGTH instructions in its workload and again after it. Then it asks to power off,
 * and spins for as long as QEMU lets it. For RISC-V, x86_64 and LoongArch. */

#include "board.h"

OUT_OF_LINE void work(void)
{
    spin(LENGTH);
}

OUT_OF_LINE void linger(void)
{
#if defined(__x86_64__)
    __asm__ volatile("out %0, %1" : : "a"((unsigned short)0x2000), "d"((unsigned short)0x604));
#elif defined(__loongarch64)
    *(volatile unsigned char *)0x100e001c = 0x34;
#else
    *(volatile unsigned *)0x100000 = 0x5555;
#endif
    for (;;) {
        spin(1000);
    }
}

void guest_main(unsigned long cpu)
{
    qperf_workload_start();
    work();
    qperf_workload_stop();
    work();
    OPAQUE(cpu);
    linger();
}
