/* Reports a panic through QEMU's pvpanic-pci device, at once. For the first slot of RISC-V's virt. */

#include "board.h"

enum { COMMAND = 1, FIRST_BAR = 4, MEMORY_ON = 2, PANICKED = 1 };

void guest_main(unsigned long cpu)
{
    volatile unsigned *configuration = (unsigned *)0x30008000;
    configuration[FIRST_BAR] = 0x40000000;
    configuration[COMMAND] = MEMORY_ON;
    *(volatile unsigned char *)0x40000000 = PANICKED;
    for (;;) {
        OPAQUE(cpu);
    }
}
