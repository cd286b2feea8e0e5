/*
 * Tiny functions of every shape that trips unwinders. Each has one caller, whose name its own
 * extends, so a stack is right exactly when each name is its parent's plus one more word.
 */

#include "board.h"

OUT_OF_LINE unsigned long run_framed_leaf(unsigned long value)
{
    return value * 3 + 1;
}

OUT_OF_LINE unsigned long run_framed(unsigned long value)
{
    value = run_framed_leaf(value);
    OPAQUE(value);
    return value;
}

OUT_OF_LINE unsigned long run_loops_leaf(unsigned long value)
{
    return value ^ (value >> 3);
}

/* The link register is stale throughout the loop. */
OUT_OF_LINE unsigned long run_loops(unsigned long value)
{
    value = run_loops_leaf(value);
    OPAQUE(value);
    spin(4);
    return value;
}

OUT_OF_LINE unsigned long run_early_leaf(unsigned long value)
{
    return value + 7;
}

/* Makes its frame only on the path that calls. */
OUT_OF_LINE unsigned long run_early(unsigned long value, unsigned long round)
{
    if (__builtin_expect(round % 2 == 0, 0)) {
        spin(2);
        return value;
    }
    value += run_early_leaf(value);
    OPAQUE(value);
    return value;
}

OUT_OF_LINE unsigned long run_large_leaf(const volatile unsigned char *bytes)
{
    return bytes[0];
}

/* Its frame is too large for one immediate. */
OUT_OF_LINE unsigned long run_large(unsigned long value)
{
    volatile unsigned char bytes[6000];
    bytes[0] = (unsigned char)value;
    return value + run_large_leaf(bytes);
}

OUT_OF_LINE unsigned long run_dynamic_leaf(const volatile unsigned char *bytes)
{
    return bytes[0] + 1UL;
}

OUT_OF_LINE unsigned long run_dynamic(unsigned long value)
{
    volatile unsigned char bytes[1 + value % 64];
    bytes[0] = (unsigned char)value;
    return value + run_dynamic_leaf(bytes);
}

OUT_OF_LINE unsigned long run_table_leaf(unsigned long value)
{
    return value - 5;
}

/* Jumps through a table. */
OUT_OF_LINE unsigned long run_table(unsigned long value, unsigned long round)
{
    unsigned long other = run_table_leaf(value);
    switch (round % 8) {
    case 0: other += 11; break;
    case 1: other ^= value; break;
    case 2: other = run_table_leaf(other); break;
    case 3: other <<= 1; break;
    case 4: other |= round; break;
    case 5: spin(2); break;
    case 6: other -= round; break;
    default: break;
    }
    OPAQUE(other);
    return other;
}

OUT_OF_LINE unsigned long run_pointer_leaf(unsigned long value)
{
    return ~value;
}

OUT_OF_LINE unsigned long run_pointer(unsigned long value)
{
    unsigned long (*callee)(unsigned long) = run_pointer_leaf;
    OPAQUE(callee);
    return callee(value) + callee(value + 1);
}

OUT_OF_LINE void run(void)
{
    unsigned long value = 1;
    for (unsigned long round = 0; round < LENGTH; round++) {
        value = run_early(run_loops(run_framed(value)), round);
        value = run_pointer(run_table(run_dynamic(run_large(value)), round));
    }
    OPAQUE(value);
}

OUT_OF_LINE void on_tick_leaf(void)
{
    spin(2000);
}

void on_tick(void)
{
    on_tick_leaf();
    spin(500);
#ifdef AFTER_TICK
    AFTER_TICK();
#endif
}

void guest_main(unsigned long cpu)
{
#ifdef SIGNED
    /* Turns pointer signing on. This function's own return address was not signed, so it must not return. */
    __asm__ volatile("mrs x0, sctlr_el1\n orr x0, x0, #(1 << 31)\n msr sctlr_el1, x0\n isb" ::: "x0");
#endif
#ifdef WITH_TIMER
    start_timer();
#endif
    qperf_workload_start();
    run();
    qperf_workload_stop();
    OPAQUE(cpu);
#ifdef SIGNED
    power_off();
#endif
}
