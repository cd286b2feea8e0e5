/*
 * Functions that are not one symbol for one stretch of code. `handle` is called 50,000 times, and
 * every other call passes through a piece that GCC can move out as `handle.cold`. `inner` exists only
 * inside `outer`, which has a second name.
 */

#include "board.h"

static volatile unsigned sink;

#ifdef BULKY_DWARF
/* About three megabytes of names. */
#define NAMES_1(stem) stem##0, stem##1, stem##2, stem##3, stem##4, stem##5, stem##6, stem##7
#define NAMES_2(stem) NAMES_1(stem##0), NAMES_1(stem##1), NAMES_1(stem##2), NAMES_1(stem##3)
#define NAMES_3(stem) NAMES_2(stem##0), NAMES_2(stem##1), NAMES_2(stem##2), NAMES_2(stem##3)
#define NAMES_4(stem) NAMES_3(stem##0), NAMES_3(stem##1), NAMES_3(stem##2), NAMES_3(stem##3)
#define NAMES_5(stem) NAMES_4(stem##0), NAMES_4(stem##1), NAMES_4(stem##2), NAMES_4(stem##3)
#define NAMES_6(stem) NAMES_5(stem##0), NAMES_5(stem##1), NAMES_5(stem##2), NAMES_5(stem##3)
#define LONG_NAMES(stem) NAMES_6(stem##_is_one_of_very_many_names_that_take_up_room_in_the_debug_strings_)
enum { LONG_NAMES(a), LONG_NAMES(b), LONG_NAMES(c), LONG_NAMES(d), LONG_NAMES(e) } bulk;
#endif

OUT_OF_LINE __attribute__((cold)) void rare(unsigned value)
{
    sink = value;
}

OUT_OF_LINE unsigned handle(unsigned value)
{
    if (value % 2 != 0) {
        rare(value);
        rare(value + 1);
        sink = 3;
    }
    return sink + value;
}

__attribute__((always_inline)) static inline void inner(void)
{
    spin(2000000);
}

OUT_OF_LINE void outer(void)
{
    inner();
    sink = 1;
}

void outer_by_another_name(void) __attribute__((alias("outer")));

void guest_main(unsigned long cpu)
{
    for (unsigned value = 0; value < 50000; value++) {
        sink = handle(value);
    }
    outer();
    OPAQUE(cpu);
}
