/*
 * A boot loader verifies an image and then starts the application, which is this source without SLOT.
 * On Cortex-M, the application's entry point is compiled code that saves a stale link register.
 */

#include "exactly.h"

WORKER(checksum);

#ifdef SLOT
OUT_OF_LINE void verify(void)
{
    checksum(100000);
    NO_TAIL_CALL();
}

void guest_main(unsigned long cpu)
{
    verify();
#ifdef __arm__
    __asm__ volatile("msr msp, %0\n" HOW " %1" ::"r"(0x20006000), "r"(SLOT));
#else
    __asm__ volatile("li sp, 0x80800000\n" HOW " %0" ::"r"(SLOT));
#endif
    OPAQUE(cpu);
}
#else
OUT_OF_LINE void transmit(void)
{
    checksum(300000);
    NO_TAIL_CALL();
}

void application(void)
{
    transmit();
    power_off();
}

void guest_main(unsigned long cpu)
{
    OPAQUE(cpu);
}
#endif
