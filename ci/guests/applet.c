/*
 * A program for `loader.c`. Builds of it differ only in the function that OWN names, which spins
 * LENGTH times, so they share all other code as programs share a library.
 */

#include "board.h"

#ifndef OWN
#define OWN own_work
#endif
#if defined(_WIN64) && defined(__x86_64__)
#define LOADER_ABI __attribute__((sysv_abi))
#else
#define LOADER_ABI
#endif

typedef LOADER_ABI void (*service)(void);

enum { CALLS = 100 };

#define MIX(value, by) (value) = ((value) ^ ((value) >> (by))) * (2 * (by) + 77), (value) += (by)
#define MIX_FOUR(value, by) MIX(value, by), MIX(value, (by) + 1), MIX(value, (by) + 2), MIX(value, (by) + 3)

OUT_OF_LINE unsigned library_hash(unsigned value)
{
    MIX_FOUR(value, 1), MIX_FOUR(value, 5), MIX_FOUR(value, 9), MIX_FOUR(value, 13);
    return value;
}

OUT_OF_LINE void library_call(service call)
{
    unsigned value = (unsigned)(__UINTPTR_TYPE__)call;
    for (int round = 0; round < 10; round++) {
        value = library_hash(value);
    }
    call();
    OPAQUE(value);
}

OUT_OF_LINE void OWN(void)
{
    spin(LENGTH);
}

LOADER_ABI void applet_main(service call)
{
    for (int round = 0; round < CALLS; round++) {
        OPAQUE(round);
        library_call(call);
        OWN();
    }
}
