/* Two vCPUs take turns at the same 4 KB of data, under the model's default geometry. */

#include "board.h"

enum { LINE = 64, KB = 1024 };

static volatile unsigned char shared[4 * KB] __attribute__((aligned(4 * KB)));
static volatile unsigned char other[64 * KB] __attribute__((aligned(4 * KB)));
static volatile unsigned long turn;

#define ROUTINE(name, data)                                                                        \
    static inline __attribute__((always_inline)) void name(unsigned long offset)                   \
    {                                                                                              \
        (void)(data)[offset];                                                                      \
    }                                                                                              \
    OUT_OF_LINE __attribute__((aligned(4 * KB))) void name##_loop(void)                            \
    {                                                                                              \
        for (unsigned long offset = 0; offset < sizeof(data); offset += LINE) {                    \
            OPAQUE(offset);                                                                        \
            name(offset);                                                                          \
        }                                                                                          \
    }

ROUTINE(first_reads, shared)
ROUTINE(second_reads, shared)
ROUTINE(second_floods, other)
ROUTINE(first_reads_again, shared)

static inline __attribute__((always_inline)) void await_turn(unsigned long wanted)
{
    while (turn != wanted) {
    }
}

void guest_main(unsigned long cpu)
{
    if (cpu == 1) {
        await_turn(1);
        second_reads_loop();
        second_floods_loop();
        turn = 2;
        await_turn(3);
    }
    start_cpu(1);
    first_reads_loop();
    turn = 1;
    await_turn(2);
    first_reads_again_loop();
}
