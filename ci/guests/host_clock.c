/* Reads the RTC of RISC-V's virt board after a million instructions, and then lets the time decide
   what it prints or, with BRANCH, what it runs. */

#include "board.h"

#define RTC_NANOSECONDS 0x101000UL
#define BITS 32

OUT_OF_LINE void settle(void)
{
    spin(500000);
}

OUT_OF_LINE void on_set_bit(void)
{
    spin(3001);
}

OUT_OF_LINE void on_clear_bit(void)
{
    spin(2000);
}

OUT_OF_LINE void follow_clock(void)
{
    unsigned time = *(volatile unsigned *)RTC_NANOSECONDS;
    for (int bit = 0; bit < BITS; bit++, time >>= 1U) {
#ifdef BRANCH
        if (time & 1U) {
            on_set_bit();
        } else {
            on_clear_bit();
        }
#else
        put_byte((int)('0' + (time & 1U)));
#endif
    }
}

void guest_main(unsigned long cpu)
{
    (void)cpu;
    print("booting\n");
    qperf_workload_start();
    print("asking the time\n");
    settle();
    follow_clock();
    print("\ndone\n");
    settle();
    qperf_workload_stop();
}
