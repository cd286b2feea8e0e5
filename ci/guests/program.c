/* A static program for Linux on AArch64 or RISC-V that computes, and makes system calls. */

#include "board.h"

enum { GETRANDOM = 278, EXIT = 93, ROUNDS = 4000 };

static inline __attribute__((always_inline)) void system_call(long number, long first, long second)
{
#ifdef __aarch64__
    __asm__ volatile("mov x8, %0\n mov x0, %1\n mov x1, %2\n mov x2, #0\n svc #0"
                     :
                     : "r"(number), "r"(first), "r"(second)
                     : "x0", "x1", "x2", "x8", "memory");
#else
    __asm__ volatile("mv a7, %0\n mv a0, %1\n mv a1, %2\n li a2, 0\n ecall"
                     :
                     : "r"(number), "r"(first), "r"(second)
                     : "a0", "a1", "a2", "a7", "memory");
#endif
}

OUT_OF_LINE void compute(void)
{
    spin(5000);
}

OUT_OF_LINE void draw_random_bytes(void)
{
    char bytes[256];
    system_call(GETRANDOM, (long)bytes, sizeof bytes);
}

void guest_main(unsigned long cpu)
{
    for (int round = 0; round < ROUNDS; round++) {
        compute();
        draw_random_bytes();
    }
    system_call(EXIT, 0, 0);
    OPAQUE(cpu);
}
