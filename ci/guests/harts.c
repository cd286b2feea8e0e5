/* Hart N runs one function N + 1 times as long as hart 0. For RISC-V. */

#include "board.h"

static unsigned finished;

OUT_OF_LINE void share(unsigned long parts)
{
    spin(parts * LENGTH);
}

void guest_main(unsigned long cpu)
{
    share(cpu + 1);
    if (__atomic_add_fetch(&finished, 1, __ATOMIC_SEQ_CST) == HARTS) {
        return;
    }
    for (;;) {
        __asm__ volatile("wfi");
    }
}
