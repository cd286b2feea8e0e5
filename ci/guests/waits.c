/*
 * Waits of every shape, each LENGTH rounds long, with a timer on top. They call `shared`, as do the
 * work between them and the timer's handler. The workload ends at a fixed tick, so it is as long
 * whatever WORK is. With a LENGTH of zero the waits call nothing, and the code stays the same.
 */

#include "board.h"

#ifndef WORK
#define WORK 1000
#endif

enum { TURNS = 3, TICKS = 60, LARGE_FRAME = 600, DEPTH = 4, COPIES = 20 };

static const volatile unsigned long length = LENGTH;
static volatile unsigned long ticks;

OUT_OF_LINE void leaf(unsigned long rounds)
{
    spin(rounds);
}

OUT_OF_LINE void shared(unsigned long rounds)
{
    leaf(rounds);
    OPAQUE(rounds);
}

OUT_OF_LINE void with_large_frame(unsigned long rounds)
{
    volatile char frame[LARGE_FRAME];
    frame[0] = 0;
    shared(rounds + frame[0]);
    OPAQUE(rounds);
}

OUT_OF_LINE void jumps_to_shared(unsigned long rounds)
{
    __attribute__((musttail)) return shared(rounds);
}

OUT_OF_LINE void wait_with_calls(unsigned long rounds)
{
    for (; rounds > 0; rounds--) {
        shared(3);
        with_large_frame(2);
        jumps_to_shared(1);
    }
}

__attribute__((always_inline)) static inline void wait_inlined(void)
{
    for (unsigned long round = 0; round < length; round++) {
        shared(2);
    }
}

OUT_OF_LINE void holds_a_wait(unsigned long rounds)
{
    wait_inlined();
    shared(rounds);
    wait_inlined();
    OPAQUE(rounds);
}

#ifdef UNUSED_WAIT
/* The linker discards this, and leaves its debug information at address zero. */
void holds_unused_waits(void)
{
#pragma clang loop unroll(full)
    for (int copy = 0; copy < COPIES; copy++) {
        wait_inlined();
    }
}
#endif

/* What follows the inner call's return is still beneath the outer ones. */
OUT_OF_LINE void wait_recursively(unsigned long depth) /* NOLINT(misc-no-recursion) */
{
    if (depth > 0) {
        wait_recursively(depth - 1);
    }
    for (unsigned long round = 0; round < length; round++) {
        shared(1);
    }
}

/* Only a counted stack shows that the function which this jumps to came from here. */
OUT_OF_LINE void wait_and_jump(unsigned long rounds)
{
    spin(length);
    __attribute__((musttail)) return shared(rounds);
}

OUT_OF_LINE void jumps_to_a_wait(unsigned long rounds)
{
    __attribute__((musttail)) return wait_with_calls(rounds);
}

OUT_OF_LINE void wait_for_last_tick(void)
{
    while (ticks < TICKS) {
    }
}

OUT_OF_LINE void work(unsigned long rounds)
{
    spin(rounds);
}

void on_tick(void)
{
    shared(100);
    ticks = ticks + 1;
}

void guest_main(unsigned long cpu)
{
    OPAQUE(cpu);
    qperf_workload_start();
    start_timer();
    for (int turn = 0; turn < TURNS; turn++) {
        wait_with_calls(length);
        work(WORK);
        holds_a_wait(5);
        wait_recursively(DEPTH);
        wait_and_jump(7);
        jumps_to_a_wait(length);
        with_large_frame(9);
    }
    wait_for_last_tick();
    qperf_workload_stop();
}
