/*
 * Statements of every kind, of which some never run, to be counted by qperf and by gcov. LENGTH is
 * the number of rounds. A test finds a line by its text, so those lines occur once.
 */
#include "board.h"

static volatile unsigned long sink, rounds = LENGTH;

/* Nothing refers to this. It is long, so that its addresses from zero lie over code that runs. */
void discarded(void)
{
#define FOUR_TIMES(statement) statement, statement, statement, statement
    FOUR_TIMES(FOUR_TIMES(sink += 11));
    FOUR_TIMES(sink += 12);
    FOUR_TIMES(sink += 13);
    FOUR_TIMES(sink += 14);
    FOUR_TIMES(sink += 15);
    FOUR_TIMES(FOUR_TIMES(sink += 16));
}

static inline void inlined(unsigned long value)
{
    sink = value + 21;
    if (value == 1000) {
        sink = 22;
    }
}

static inline void inlined_in_vain(void)
{
    sink *= 23;
}

OUT_OF_LINE void after_many_rounds(void)
{
    sink = 31;
}

OUT_OF_LINE unsigned long sign(unsigned long value)
{
    if (value > 1000) {
        return 2;
    }
    if (value == 0) {
        return 0;
    }
    return 1;
}

OUT_OF_LINE void choose(unsigned long value)
{
    switch (value % 4) {
    case 0:
        sink = 41;
        break;
    case 1:
        sink += 42;
        return;
    case 7:
        sink -= 43;
        break;
    default:
        sink ^= 44;
    }
    sink |= 45;
}

OUT_OF_LINE unsigned long factorial(unsigned long value) /* NOLINT(misc-no-recursion) */
{
    return value < 2 ? 1 : value * factorial(value - 1);
}

OUT_OF_LINE void loop(unsigned long left)
{
    unsigned long sum = 0;
    while (left > 0) {
        left--;
        if (left % 2 == 0) {
            continue;
        }
        if (left > 1000) {
            break;
        }
        sum += left;
    }
    do {
        sum /= 2;
    } while (sum > 0);
    if (sum == 0) {
        goto done;
    }
    sink = 51;
done:
    sink = sum;
}

void guest_main(unsigned long cpu)
{
    for (unsigned long round = 0; round < rounds; round++) {
        inlined(round);
        choose(round);
        sink = sign(round);
    }
    inlined(cpu);
    loop(rounds);
    sink = factorial(rounds);
    if (rounds > 1000) {
        inlined_in_vain();
    } else if (rounds > 10) {
        after_many_rounds();
    } else {
        sink = 61;
    }
}
