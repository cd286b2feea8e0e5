/* Writes a new function, calls it, and does as much in code of its own, LENGTH times. For RISC-V. */

#include "board.h"

enum { SLOTS = 1024, WORDS = 64, ROUNDS = 200 };
enum { NOP = 0x00000013, DECREMENT_A0 = 0xfff50513, LOOP_WHILE_A0 = 0xfe051ee3, RETURN = 0x00008067 };

static unsigned code[SLOTS][WORDS];

OUT_OF_LINE void steady(void)
{
    spin(ROUNDS);
}

/* Its loop moves with each pass over the slots, so no translation can be used again. */
OUT_OF_LINE static void rewrite(volatile unsigned *words, unsigned long padding)
{
    for (; padding > 0; padding--) {
        *words++ = NOP;
    }
    words[0] = DECREMENT_A0;
    words[1] = LOOP_WHILE_A0;
    words[2] = RETURN;
    __asm__ volatile("fence.i" ::: "memory");
}

void guest_main(unsigned long cpu)
{
    OPAQUE(cpu);
    for (unsigned long count = 0; count < LENGTH; count++) {
        unsigned *words = code[count % SLOTS];
        rewrite(words, count / SLOTS % 4);
        ((void (*)(unsigned long))(void *)words)(ROUNDS);
        steady();
    }
}
