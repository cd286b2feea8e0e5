/* Two overlays share the addresses at `window`. First `decode` runs there, and then `render`. */

#include "exactly.h"

enum { ROUNDS = 5000, DECODES = 10, RENDERS = 30 };

#define IN_OVERLAY(name, function, before)                                                                  \
    __asm__(".section " name ", \"ax\"\n.global " #function "\n.type " #function ", %function\n" #function ":\n" \
            before "1:" COUNT_DOWN("1b") RETURN ".size " #function ", . - " #function "\n.text\n");          \
    void function(unsigned long rounds)

IN_OVERLAY(".first", decode, "nop\n nop\n");
IN_OVERLAY(".second", render, "");

extern const char first_copy[], second_copy[], end_of_copies[];
extern volatile char window[];

OUT_OF_LINE void load(const char *from, const char *end)
{
    for (volatile char *to = window; from < end;) {
        *to++ = *from++;
    }
}

OUT_OF_LINE void run(void (*volatile function)(unsigned long), int times)
{
    for (int time = 0; time < times; time++) {
        function(ROUNDS);
    }
}

void guest_main(unsigned long cpu)
{
    load(first_copy, second_copy);
    run(decode, DECODES);
    load(second_copy, end_of_copies);
    run(render, RENDERS);
    OPAQUE(cpu);
}
