/* HARTS vCPUs contend for a spin lock, and no timer runs. vCPU N takes it (N + 1) * TURNS times, and
 * each time runs `share` under it, for 2 * LENGTH instructions. */

#include "board.h"
#include "witness.h"

enum { TURNS = 100 };

static unsigned is_locked, arrived, has_begun, finished;
static volatile unsigned turns_taken;

OUT_OF_LINE void acquire(void)
{
    while (__atomic_exchange_n(&is_locked, 1, __ATOMIC_ACQUIRE) != 0) {
        spin(20);
    }
}

OUT_OF_LINE void await_count(const unsigned *count, unsigned wanted)
{
    while (__atomic_load_n(count, __ATOMIC_ACQUIRE) < wanted) {
        spin(20);
    }
}

/* Two vCPUs in here at once would lose a turn. */
OUT_OF_LINE void share(void)
{
    unsigned before = turns_taken;
    spin(LENGTH);
    turns_taken = before + 1;
}

/* The lock is free for part of each turn, so that it changes hands. */
OUT_OF_LINE void rest(void)
{
    spin(LENGTH);
}

static void contend(unsigned long cpu)
{
    for (unsigned long turn = 0; turn < (cpu + 1) * TURNS; turn++) {
        acquire();
        share();
        witness(cpu);
        __atomic_store_n(&is_locked, 0, __ATOMIC_RELEASE);
        rest();
    }
    __atomic_add_fetch(&finished, 1, __ATOMIC_SEQ_CST);
}

void guest_main(unsigned long cpu)
{
    if (cpu != 0) {
        __atomic_add_fetch(&arrived, 1, __ATOMIC_SEQ_CST);
        await_count(&has_begun, 1);
        contend(cpu);
        /* The count never gets this far, so the vCPU spins until the power goes. */
        await_count(&finished, HARTS + 1);
    }
    for (unsigned other = 1; other < HARTS; other++) {
        start_cpu(other);
    }
    await_count(&arrived, HARTS - 1);
    qperf_workload_start();
    __atomic_store_n(&has_begun, 1, __ATOMIC_RELEASE);
    contend(0);
    await_count(&finished, HARTS);
    testify();
    qperf_workload_stop();
    print(turns_taken == TURNS * HARTS * (HARTS + 1) / 2 ? "no turn was lost\r\n" : "turns were lost\r\n");
}
