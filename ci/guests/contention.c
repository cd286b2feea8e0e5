/* Three RISC-V harts take turns at a spin lock, under a timer's ticks. Their work is fixed, and how
   long they wait depends on where their time slices end. PADDING lengthens the boot alone, and
   SLOWDOWN lengthens `update`. */

#include "board.h"

#ifndef PADDING
#define PADDING 0
#endif
#ifndef SLOWDOWN
#define SLOWDOWN 0
#endif

#define HART_COUNT 3
#define ROUNDS 100

static unsigned lock, started, finished, ticks;

void on_tick(void)
{
    ticks++;
    OPAQUE(ticks);
}

OUT_OF_LINE void acquire(void)
{
    while (__atomic_exchange_n(&lock, 1, __ATOMIC_ACQUIRE) != 0) {
    }
}

OUT_OF_LINE void await(const unsigned *counter, unsigned value)
{
    while (__atomic_load_n(counter, __ATOMIC_ACQUIRE) != value) {
    }
}

OUT_OF_LINE void update(void)
{
    spin(1000 + SLOWDOWN);
}

OUT_OF_LINE void compute(void)
{
    spin(4000);
}

OUT_OF_LINE void transact(void)
{
    acquire();
    update();
    __atomic_store_n(&lock, 0, __ATOMIC_RELEASE);
    compute();
}

void guest_main(unsigned long cpu)
{
    if (cpu == 0) {
        start_timer();
        spin(1000 + PADDING);
        qperf_workload_start();
        __atomic_store_n(&started, 1, __ATOMIC_RELEASE);
    }
    await(&started, 1);
    for (int round = 0; round < ROUNDS; round++) {
        transact();
    }
    __atomic_add_fetch(&finished, 1, __ATOMIC_RELEASE);
    if (cpu == 0) {
        await(&finished, HART_COUNT);
        qperf_count("ticks", ticks);
        qperf_workload_stop();
        return;
    }
    for (;;) {
        __asm__ volatile("wfi");
    }
}
