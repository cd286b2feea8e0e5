/* Prints its markers through semihosting, and a line between them through the UART. For RISC-V. */

#include "board.h"

enum { WRITE_TEXT = 4 };

OUT_OF_LINE static void print_to_host(const char *text)
{
    register long call __asm__("a0") = WRITE_TEXT;
    register const char *argument __asm__("a1") = text;
    __asm__ volatile(".balign 16\n.option push\n.option norvc\n"
                     "slli x0, x0, 0x1f\n ebreak\n srai x0, x0, 7\n.option pop"
                     : "+r"(call)
                     : "r"(argument)
                     : "memory");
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
    OPAQUE(cpu);
}
