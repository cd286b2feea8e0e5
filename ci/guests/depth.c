/*
 * Goes deep in one of several ways, and prints the depth as the metric `depth`. By default the deepest
 * frame is a leaf's, of FRAME bytes that are never written. With ROOM, the symbol `stack_limit` says that
 * the stack has that many bytes. TICK_IN_FRAME says whether an interrupt comes in a large frame or after it.
 */

#include "depth.h"

#ifndef FRAME
#define FRAME 1000
#endif

extern char stack_top[];
static volatile unsigned long lowest, ticks, amount = 700;

#ifdef ROOM
#define TEXT(number) #number
#define DEFINE(room) ".global room\n.set room, " TEXT(room)
__asm__(DEFINE(ROOM));
extern char stack_limit[];
char *const limit = stack_limit;
#endif

FRAME_OF(leaf, FRAME)

OUT_OF_LINE void allocates(void)
{
    char *const space = __builtin_alloca(amount);
    NOTE_SP(&lowest, space);
}

#ifdef DEVICE
OUT_OF_LINE void reads_device(void)
{
    char space[FRAME];
    unsigned long sp = 0;
    __asm__ volatile(READ_SP : "=r"(sp) : "r"(space) : "memory");
    (void)*(volatile unsigned *)DEVICE;
    lowest = sp;
}
#endif

OUT_OF_LINE void aligns(void)
{
    _Alignas(256) char space[512];
    NOTE_SP(&lowest, space);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
OUT_OF_LINE void recurses(unsigned long levels)
{
    levels > 0 ? recurses(levels - 1) : leaf(&lowest);
    NO_TAIL_CALL();
}

static void finish(void)
{
    unsigned long top = (unsigned long)stack_top;
#ifdef __aarch64__
    /* This board starts at the page of that symbol. */
    top &= ~4095UL;
#endif
    print_metric("depth", top - lowest);
    power_off();
}

/* Lets the running handler be interrupted too. A Cortex-M's timer cannot do that, so an NMI does. */
static void allow_nesting(void)
{
#if defined(__ARM_ARCH_7M__)
    static _Alignas(128) void (*volatile vectors[16])(void);
    vectors[2] = on_tick;
    *(volatile unsigned long *)0xe000ed08 = (unsigned long)vectors;
    *(volatile unsigned long *)0xe000ed04 = 1UL << 31;
#else
#if defined(__aarch64__) || defined(__arm__)
    *(volatile unsigned *)0x08010010 = 27;
#elif defined(__loongarch64)
    __asm__ volatile("li.w $t0, 1\n csrwr $t0, 0x44" ::: "$t0");
#endif
    start_timer();
#endif
}

void on_tick(void)
{
    ticks++;
#ifdef NESTED
    if (ticks == 1) {
        allow_nesting();
        for (;;) {
            spin(ticks);
        }
    }
#else
    (void)allow_nesting;
#endif
    leaf(&lowest);
#ifndef TICK_IN_FRAME
    finish();
#endif
}

#ifdef TICK_IN_FRAME
static inline __attribute__((always_inline)) void wait_for_tick(void)
{
    start_timer();
    while (ticks == 0) {
    }
}

OUT_OF_LINE void may_wait(void)
{
    char space[2000];
    __asm__ volatile("" ::"r"(space) : "memory");
    if (TICK_IN_FRAME) {
        wait_for_tick();
    }
    spin(1);
    NO_TAIL_CALL();
}
#endif

OUT_OF_LINE void middle(void)
{
    char space[96];
    __asm__ volatile("" ::"r"(space) : "memory");
#if defined(ALLOCA)
    allocates();
#elif defined(ALIGNED)
    aligns();
#elif defined(DEVICE)
    reads_device();
#elif defined(TICK_IN_FRAME)
    may_wait();
    if (!TICK_IN_FRAME) {
        wait_for_tick();
    }
    finish();
#elif defined(LEVELS)
    recurses(LEVELS);
#elif defined(NESTED)
    start_timer();
    while (ticks < 2) {
        spin(ticks);
    }
#else
    leaf(&lowest);
#endif
    NO_TAIL_CALL();
}

void guest_main(unsigned long cpu)
{
    qperf_workload_start();
    spin(100000);
    middle();
    qperf_workload_stop();
    OPAQUE(cpu);
    finish();
}
