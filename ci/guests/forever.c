/* A program that never ends. Each `step` runs 2,001 instructions. With REPEATS, the workload's hooks
 * and markers surround that many steps, one after another, and then the guest powers off. With SLEEPS,
 * a step follows each tick of the timer. */

#include "exactly.h"

#ifndef ROUNDS
#define ROUNDS (1000 * round)
#endif

#ifndef STEP
#define STEP 1000
#endif

WORKER(step);

static volatile unsigned ticks;

void on_tick(void)
{
    ticks = ticks + 1;
}

OUT_OF_LINE void begin(void)
{
    print("BEGIN");
}

void guest_main(unsigned long cpu)
{
    step(70000);
    begin();
#ifdef REPEATS
    for (unsigned long round = 1; round <= REPEATS; round++) {
        print("GO");
        qperf_workload_start();
        step(ROUNDS);
        qperf_workload_stop();
        print("END");
        spin(5000);
    }
    power_off();
#endif
#ifdef SLEEPS
    start_timer();
#endif
    OPAQUE(cpu);
    for (;;) {
#ifdef SLEEPS
        for (unsigned last = ticks; ticks == last;) {
            __asm__ volatile("wfi");
        }
#endif
        step(STEP);
    }
}
