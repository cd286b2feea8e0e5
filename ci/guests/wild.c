/* Runs with junk in its stack and frame pointers, and hands the same junk to the hooks. */

#include "board.h"
#include "swap.h"

enum { PAGE = 4096, WINDOW = 0x10000, MEGABYTE = 0x100000, ROUNDS = 40, RANDOM_POINTERS = 10000 };

/* The xorshift64 generator. */
OUT_OF_LINE static unsigned long junk(void)
{
    static unsigned long long state;
    state += state == 0 ? 1 : 0;
    state ^= state << 13U;
    state ^= state >> 7U;
    state ^= state << 17U;
    return (unsigned long)state;
}

/* The call gives it a frame, which the unwinder then looks for in the wrong place. */
OUT_OF_LINE unsigned long with_pointers(unsigned long stack, unsigned long frame, unsigned long rounds)
{
    __asm__ volatile(SWAP_BOTH COUNT_DOWN SWAP_BOTH : "+r"(stack), "+r"(frame), "+r"(rounds) : : "cc");
    return junk() + 1;
}

OUT_OF_LINE void with_pointers_near(unsigned long page)
{
    unsigned long stack = page + (junk() % PAGE & ~7UL);
    unsigned long frame = (junk() & 1U) != 0 ? junk() : stack + 16;
    const char *name = (const char *)stack; /* NOLINT(performance-no-int-to-ptr) */
    qperf_task_switch_bytes(junk(), name, junk());
    qperf_count_bytes(name, junk() % PAGE, 1);
    with_pointers(stack, frame, ROUNDS);
}

/* The boards have their devices in these ranges. */
static const unsigned long RANGES[][2] = {
    {0, 0x20100000}, {0x40000000, 0x40100000}, {0xe0000000, 0xe0100000}, {0xfec00000, 0xff000000},
};

/* The first range is mostly holes. Its devices start a window, or lie in a megabyte's first window. */
static int may_have_a_device(unsigned long page)
{
    return page >= RANGES[0][1] || page % WINDOW == 0 || page % MEGABYTE < WINDOW;
}

void guest_main(unsigned long cpu)
{
    OPAQUE(cpu);
    for (unsigned range = 0; range < sizeof RANGES / sizeof RANGES[0]; range++) {
        for (unsigned long page = RANGES[range][0]; page < RANGES[range][1]; page += PAGE) {
            if (may_have_a_device(page)) {
                with_pointers_near(page);
            }
        }
    }
    for (int count = 0; count < RANDOM_POINTERS; count++) {
        with_pointers_near(junk());
    }
    with_pointers_near(-(unsigned long)PAGE);
    print("survived\n");
}
