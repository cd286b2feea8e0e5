/* Prints the byte at the physical address COUNTER, and adds one to it. */

#include "board.h"
#include "window.h"

#ifndef COUNTER
#define COUNTER 0x80800000UL
#endif

void guest_main(unsigned long cpu)
{
    start_paging();
    volatile unsigned char *counter = (volatile unsigned char *)view(COUNTER); /* NOLINT(performance-no-int-to-ptr) */
    put_byte('0' + *counter);
    *counter += 1;
    put_byte('0' + *counter);
    OPAQUE(cpu);
}
