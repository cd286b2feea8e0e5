/* Firmware that works, moves itself, works again, and then starts the kernel at KERNEL. For RISC-V. */

#include "board.h"

enum { DISTANCE = 0x1234000, ROUNDS = 500000 };

extern const char _start[], image_end[]; /* NOLINT(bugprone-reserved-identifier) */

OUT_OF_LINE void before_the_move(void)
{
    spin(ROUNDS);
}

OUT_OF_LINE void after_the_move(void)
{
    spin(2UL * ROUNDS);
}

void guest_main(unsigned long cpu)
{
    before_the_move();
    for (const char *byte = _start; byte != image_end; byte++) {
        *(volatile char *)(byte + DISTANCE) = *byte;
    }
    __asm__ volatile("fence.i");
    ((void (*)(void))((const char *)after_the_move + DISTANCE))();
    ((void (*)(void))KERNEL)();
    OPAQUE(cpu);
}
