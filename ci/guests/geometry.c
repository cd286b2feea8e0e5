/* Accesses whose misses follow from l1i=1K:2:64, l1d=1K:2:64, ll=8K:4:64 and tlb=8:8:1K. Each routine
 * has a page of its own, and makes its accesses in an inlined function that has nothing else. */

#include "board.h"

enum { LINE = 64, KB = 1024 };

static volatile unsigned char small[8 * KB] __attribute__((aligned(8 * KB)));
static volatile unsigned char large[16 * KB] __attribute__((aligned(8 * KB)));

#define ALONE OUT_OF_LINE __attribute__((aligned(KB)))
#define LOAD(place) ((void)*(place))
#define STORE(place) (*(place) = 0)

#define ROUTINE(name, access)                                                                      \
    static inline __attribute__((always_inline)) void name(volatile unsigned char *place)          \
    {                                                                                              \
        access(place);                                                                             \
    }                                                                                              \
    ALONE void name##_loop(volatile unsigned char *start, unsigned long bytes,                     \
                           unsigned long stride, unsigned long rounds)                             \
    {                                                                                              \
        OPAQUE(start);                                                                             \
        OPAQUE(bytes);                                                                             \
        OPAQUE(stride);                                                                            \
        do {                                                                                       \
            unsigned long offset = 0;                                                              \
            do {                                                                                   \
                name(start + offset);                                                              \
                offset += stride;                                                                  \
                OPAQUE(offset);                                                                    \
            } while (offset < bytes);                                                              \
            OPAQUE(rounds);                                                                        \
        } while (--rounds > 0);                                                                    \
    }

ROUTINE(evict, LOAD)
ROUTINE(fits_first_level, LOAD)
ROUTINE(fits_last_level, LOAD)
ROUTINE(fits_nowhere, LOAD)
ROUTINE(fills_a_set, LOAD)
ROUTINE(overfills_a_set, LOAD)
ROUTINE(stores, STORE)
ROUTINE(loads_what_was_stored, LOAD)

#ifdef __x86_64__
#define LOAD_EIGHT(place) ((void)*(volatile unsigned long *)(place))
ROUTINE(straddles, LOAD_EIGHT)
ROUTINE(loads_through_an_alias, LOAD)

/* Maps the first 2 MB a second time, and gives the distance to that. */
static unsigned long map_alias(void)
{
    unsigned long root;
    __asm__ volatile("mov %%cr3, %0" : "=r"(root));
    ((volatile unsigned long *)(root + 8UL * KB))[8] = 0x83;
    return 8UL << 21;
}
#endif

#if defined(__x86_64__) || defined(__i386__)
#define NOP_BYTES "1"
#elif defined(__riscv) || defined(__thumb__)
#define NOP_BYTES "2"
#else
#define NOP_BYTES "4"
#endif

/* 2 KB of instructions, ten times. */
ALONE void long_code(void)
{
    for (unsigned long rounds = 10; rounds > 0; rounds--) {
        __asm__ volatile(".rept 2048 / " NOP_BYTES "\n nop\n .endr");
        OPAQUE(rounds);
    }
}

static void empty_the_caches(void)
{
    evict_loop(large, sizeof large, LINE, 1);
}

void guest_main(unsigned long cpu)
{
    qperf_workload_start();
    empty_the_caches();
    fits_first_level_loop(small, KB / 2, 8, 10);
    empty_the_caches();
    fits_last_level_loop(small, 4UL * KB, 8, 10);
    evict_loop(small, sizeof small, LINE, 1);
    fits_nowhere_loop(large, sizeof large, 8, 10);
    fills_a_set_loop(small, KB, KB / 2, 100);
    empty_the_caches();
    overfills_a_set_loop(small, 3 * KB / 2, KB / 2, 100);
    empty_the_caches();
    stores_loop(small, KB / 4, 8, 1);
    loads_what_was_stored_loop(small, KB / 4, 8, 1);
#ifdef __x86_64__
    loads_through_an_alias_loop(small + map_alias(), KB / 4, 8, 1);
    empty_the_caches();
    straddles_loop(small + LINE - 4, KB / 2, 2UL * LINE, 1);
#endif
    long_code();
    qperf_workload_stop();
    OPAQUE(cpu);
}
