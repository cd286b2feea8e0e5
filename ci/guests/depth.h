/* A function that tells how deep the stack has been, by reading the stack pointer itself. */

#ifndef DEPTH_H
#define DEPTH_H

#include "exactly.h"
#include "stack_pointer.h"

/* Lowers `lowest` to the stack pointer, once `space` has been reserved. Nothing writes to that space. */
#define NOTE_SP(lowest, space)                                            \
    do {                                                                  \
        unsigned long sp = 0;                                             \
        __asm__ volatile(READ_SP : "=r"(sp) : "r"(space) : "memory");     \
        *(lowest) = sp < *(lowest) || *(lowest) == 0 ? sp : *(lowest);    \
    } while (0)

#define FRAME_OF(name, bytes)                              \
    OUT_OF_LINE void name(volatile unsigned long *lowest)  \
    {                                                      \
        char space[bytes];                                 \
        NOTE_SP(lowest, space);                            \
    }

#endif
