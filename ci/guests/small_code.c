/*
 * Functions with much code in common, which a build for size shares between them. As in calls.c,
 * each has one caller, whose name its own extends.
 */

#include "board.h"

static volatile unsigned sink;

#define MIX(x) (sink = (x) * 3 + 1, sink = sink ^ 0x55, sink = sink + 77, sink = sink * 5, sink = sink >> 1, sink = sink - 9)
#define LEAF(name)                        \
    OUT_OF_LINE unsigned name(unsigned x) \
    {                                     \
        return x + sink;                  \
    }

LEAF(run_one_leaf)
LEAF(run_two_leaf)
LEAF(run_three_leaf)
LEAF(run_many_leaf)
LEAF(run_cases_leaf)

OUT_OF_LINE unsigned run_one(unsigned x, unsigned y)
{
    MIX(x);
    return run_one_leaf(x) + run_one_leaf(y) + x + 1;
}

OUT_OF_LINE unsigned run_two(unsigned x, unsigned y)
{
    MIX(x);
    return run_two_leaf(y) * run_two_leaf(x) + y + 2;
}

OUT_OF_LINE unsigned run_three(unsigned x, unsigned y)
{
    MIX(x);
    return (run_three_leaf(x) ^ run_three_leaf(y)) + x * y;
}

/* These make no frame, so their return address stays in a register while a fragment runs. */
OUT_OF_LINE unsigned run_bare(unsigned x)
{
    MIX(x);
    return x + 3;
}

OUT_OF_LINE unsigned run_plain(unsigned x)
{
    MIX(x);
    return x ^ 9;
}

/* It keeps so many values across a call that it saves most registers. */
OUT_OF_LINE unsigned run_many(unsigned x)
{
    const unsigned a = sink;
    const unsigned b = sink;
    const unsigned c = sink;
    const unsigned d = sink;
    const unsigned e = sink;
    const unsigned f = sink;
    const unsigned g = sink;
    return ((((((run_many_leaf(x) ^ a) * b) ^ c) * d) ^ e) * f) ^ g;
}

OUT_OF_LINE unsigned run_cases(unsigned x)
{
    unsigned value = run_cases_leaf(x);
    switch (x % 8) {
    case 0: value += 11; break;
    case 1: value ^= x; break;
    case 2: value = run_cases_leaf(value); break;
    case 3: value <<= 1; break;
    case 4: value |= x; break;
    case 5: sink = value; break;
    case 6: value -= x; break;
    default: break;
    }
    OPAQUE(value);
    return value;
}

OUT_OF_LINE void run(void)
{
    for (unsigned round = 0; round < LENGTH; round++) {
        unsigned (*by_pointer)(unsigned, unsigned) = run_two;
#ifndef DIRECT_CALLS
        OPAQUE(by_pointer);
#endif
        sink = run_one(round, 1) + by_pointer(round, 2) + run_three(round, 3);
        sink = run_bare(round) + run_plain(round) + run_many(round) + run_cases(round);
    }
}

OUT_OF_LINE void on_tick_leaf(void)
{
    spin(2000);
}

void on_tick(void)
{
    on_tick_leaf();
    spin(500);
}

void guest_main(unsigned long cpu)
{
#ifdef WITH_TIMER
    start_timer();
#endif
    qperf_workload_start();
    run();
    qperf_workload_stop();
    OPAQUE(cpu);
}
