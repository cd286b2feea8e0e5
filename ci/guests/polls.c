/* Reads a device at the start of a long block, which QEMU therefore leaves early each time. */
#include "board.h"
#include "device.h"

OUT_OF_LINE void poll_device(void)
{
    for (unsigned long round = 0; round < 20000; round++) {
        OPAQUE(round);
        (void)*(volatile unsigned char *)DEVICE;
        __asm__ volatile(".rept 20\n nop\n .endr");
    }
}

void guest_main(unsigned long cpu)
{
    qperf_workload_start();
    poll_device();
    qperf_workload_stop();
    OPAQUE(cpu);
}
