/* Makes a guest's profile and console depend on when things happened, so that no drift goes unseen. */

#ifndef WITNESS_H
#define WITNESS_H

#include "board.h"

/* A cut at console text may be 1,000 instructions off. Spinning this long keeps work clear of it. */
enum { CUT_MARGIN = 1000 };

static unsigned long history;

static inline void witness(unsigned long event)
{
    history = (history ^ event) * 0x100000001b3UL + 1;
}

/* Prints a hash of all that was witnessed, and works for a time that depends on it. */
OUT_OF_LINE static void testify(void)
{
    print("history ");
    for (int shift = 60; shift >= 0; shift -= 4) {
        put_byte("0123456789abcdef"[history >> shift & 15]);
    }
    print("\r\n");
    spin(history % 9973);
}

#endif
