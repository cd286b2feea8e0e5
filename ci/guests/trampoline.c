/*
 * A kernel with one page that it also runs at another address. There it is called by foreign code,
 * which lies where the kernel's next page would be if all of it had moved. For RISC-V.
 */

#include "board.h"

enum { PAGE = 4096, DISTANCE = 0x1000000 };

/* The first label marks the page, and is not what the function is called. */
extern const char strampoline[], foreign[], foreign_end[];
void bystander(void (*call)(void));
__asm__(".option push\n.option norvc\n.option norelax\n"
        ".section .text.trampoline, \"ax\"\n.balign 4096\n"
        ".globl strampoline, trampoline\nstrampoline:\ntrampoline:\n"
        "enter_kernel:\n"
        ".irp number, 1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20\n"
        "xori t1, t1, 37 * \\number\n.endr\n"
        "li t0, 500000\n1: addi t0, t0, -1\n bnez t0, 1b\n ret\n"
        ".balign 4096\n.type bystander, @function\nbystander:\n"
        "addi sp, sp, -16\n sd ra, 8(sp)\n jalr a0\n ld ra, 8(sp)\n addi sp, sp, 16\n ret\n"
        ".size bystander, . - bystander\n"
        ".section .rodata\nforeign:\n"
        "mv t6, ra\n mv t5, a0\n jalr t5\n xori t4, t6, 0\n mv t3, t4\n jr t3\n"
        "foreign_end:\n.text\n.option pop\n");

OUT_OF_LINE void copy(const char *start, const char *end, const char *target)
{
    for (; start != end; start++, target++) {
        *(volatile char *)target = *start;
    }
}

void guest_main(unsigned long cpu)
{
    const char *alias = strampoline + DISTANCE;
    copy(strampoline, strampoline + PAGE, alias);
    copy(foreign, foreign_end, alias + PAGE);
    bystander((void (*)(void))strampoline);
    ((void (*)(const char *))(alias + PAGE))(alias);
    OPAQUE(cpu);
}
