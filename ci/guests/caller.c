/* A static program for Linux on AArch64 or x86_64 that makes known system calls, and sleeps. */

#include "board.h"

#ifdef __x86_64__
enum { GETPID = 39, GETPPID = 110, SLEEP = 35, EXIT = 231 };
#else
enum { GETPID = 172, GETPPID = 173, SLEEP = 101, EXIT = 94 };
#endif

static inline __attribute__((always_inline)) void system_call(long number, long first)
{
#ifdef __x86_64__
    __asm__ volatile("syscall" : "+a"(number) : "D"(first), "S"(0) : "rcx", "r11", "memory");
#else
    __asm__ volatile("mov x8, %0\n mov x0, %1\n mov x1, #0\n svc #0" : : "r"(number), "r"(first) : "x0", "x1", "x8", "memory");
#endif
}

OUT_OF_LINE void take_a_nap(void)
{
    static const long time[2] = {0, 150000000};
    system_call(SLEEP, (long)time);
}

void guest_main(unsigned long cpu)
{
    for (int round = 0; round < 3000; round++) {
        system_call(round % 3 == 0 ? GETPPID : GETPID, 0);
        if (round % 1000 == 0) {
            take_a_nap();
        }
    }
    system_call(EXIT, 0);
    OPAQUE(cpu);
}
