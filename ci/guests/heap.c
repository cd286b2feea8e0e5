/*
 * Boot keeps 100 bytes. Each of CPUS vCPUs then holds 1,260 bytes while all the others do, and leaks 3
 * blocks of 24. LEAK adds a leak of that many bytes, STATIC adds data, and RESETS frees all slots at once.
 */

#include "heap.h"

#ifndef CPUS
#define CPUS 1
#endif
#ifndef ROUNDS
#define ROUNDS 1000
#endif

static unsigned arrivals;
void *volatile sink;
#ifdef STATIC
char table_of_names[STATIC];
#endif

static void meet(unsigned round)
{
    __atomic_add_fetch(&arrivals, 1, __ATOMIC_SEQ_CST);
    while (__atomic_load_n(&arrivals, __ATOMIC_SEQ_CST) < round * CPUS) {
    }
}

OUT_OF_LINE void churns(void)
{
    for (int round = 0; round < ROUNDS; round++) {
        free(sink = malloc(8));
    }
    NO_TAIL_CALL();
}

OUT_OF_LINE void holds(void)
{
    void *const array = calloc(10, 26);
    void *const grown = realloc(malloc(50), 1000); /* NOLINT(clang-analyzer-unix.Malloc) */
    /* A request that fails changes nothing. */
    sink = realloc(grown, LARGEST_BLOCK + 1);
    meet(2);
    free(grown);
    free(array);
    free(0);
    meet(3);
}

OUT_OF_LINE void forgets(size_t bytes)
{
    sink = malloc(bytes);
}

OUT_OF_LINE void also_forgets(size_t bytes)
{
    sink = calloc(1, bytes);
}

void guest_main(unsigned long cpu)
{
    void *kept = 0;
    if (cpu == 0) {
        kept = malloc(100);
        for (unsigned long other = 1; other < CPUS; other++) {
            start_cpu(other);
        }
        qperf_workload_start();
    }
    meet(1);
    churns();
    holds();
    for (int leak = 0; leak < 3; leak++) {
        forgets(24);
    }
#ifdef LEAK
    also_forgets(LEAK);
#endif
#ifdef RESETS
    for (int slot = 0; slot < SLOTS; slot++) {
        ((volatile char *)slots)[slot] = 0;
    }
    for (int leak = 0; leak < 4; leak++) {
        forgets(24);
    }
#endif
    meet(4);
    if (cpu != 0) {
        for (;;) {
            spin(1000);
        }
    }
    spin(2000000);
    qperf_workload_stop();
    free(kept);
}
