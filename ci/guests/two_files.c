/* Has a function whose first lines are in one file and whose hottest line is in another, as when a
 * macro writes it. */

#include "board.h"

OUT_OF_LINE void work(void)
{
#line 10 "first.h"
    spin(20000);
#line 20 "hottest.c"
    spin(200000);
}

void guest_main(unsigned long cpu)
{
    work();
    OPAQUE(cpu);
}
