/* The workload's length follows from a function's address, as that of a hash table does whose seed is
 * an address. DEAD_CODE bytes that never run move that function. */

#include "board.h"

#define TEXT(words) #words
#define PADDING(bytes) ".text\n .space " TEXT(bytes)

__asm__(PADDING(DEAD_CODE));

OUT_OF_LINE void probe(unsigned long rounds)
{
    spin(rounds);
}

void guest_main(unsigned long cpu)
{
    unsigned long seed = (unsigned long)probe;
    OPAQUE(seed);
    qperf_workload_start();
    probe(10000 + 20 * (seed % 4096));
    qperf_workload_stop();
    OPAQUE(cpu);
}
