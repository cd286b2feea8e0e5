/* Prints its markers through semihosting, and a line between them through the UART. For RISC-V. */

#include "board.h"
#include "semihost.h"

OUT_OF_LINE static void print_to_host(const char *text)
{
    call_host(HOST_WRITE_TEXT, text);
}

OUT_OF_LINE void work(void)
{
    spin(100000);
}

void guest_main(unsigned long cpu)
{
    work();
    print_to_host("BEGIN\n");
    work();
    print("uart\n");
    work();
    print_to_host("END\n");
#ifdef ASKS_THE_TIME
    call_host(HOST_TIME, 0);
#endif
    OPAQUE(cpu);
}
