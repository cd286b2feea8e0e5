/* Functions whose instructions can be counted from this source, and a way to print a figure. */

#ifndef EXACTLY_H
#define EXACTLY_H

#include "board.h"

/* Each works on the first argument. JUMP_TO_SECOND jumps to the second. */
#if defined(__riscv)
#define COUNT_DOWN(label) "addi a0, a0, -1\n bnez a0, " label "\n"
#define JUMP "j "
#define JUMP_TO_SECOND "jr a1\n"
#define RETURN "ret\n"
#elif defined(__aarch64__)
#define COUNT_DOWN(label) "subs x0, x0, 1\n b.ne " label "\n"
#define JUMP "b "
#define JUMP_TO_SECOND "br x1\n"
#define RETURN "ret\n"
#elif defined(__x86_64__)
#define COUNT_DOWN(label) "dec %rdi\n jnz " label "\n"
#define JUMP "jmp "
#define JUMP_TO_SECOND "jmp *%rsi\n"
#define RETURN "ret\n"
#elif defined(__i386__)
#define COUNT_DOWN(label) "decl 4(%esp)\n jnz " label "\n"
#define JUMP "jmp "
#define JUMP_TO_SECOND "jmp *8(%esp)\n"
#define RETURN "ret\n"
#elif defined(__loongarch64)
#define COUNT_DOWN(label) "addi.d $a0, $a0, -1\n bnez $a0, " label "\n"
#define JUMP "b "
#define JUMP_TO_SECOND "jr $a1\n"
#define RETURN "jr $ra\n"
#else
#define COUNT_DOWN(label) "subs r0, #1\n bne " label "\n"
#define JUMP "b "
#define JUMP_TO_SECOND "bx r1\n"
#define RETURN "bx lr\n"
#endif

#define FUNCTION(name, body) \
    __asm__(".text\n.balign 4\n.global " #name "\n.type " #name ", %function\n" #name ":\n" body ".size " #name ", . - " #name "\n")

/* It runs 2 * rounds + 1 instructions, in a loop that starts at its first. */
#define WORKER(name)                 \
    void name(unsigned long rounds); \
    FUNCTION(name, "1:" COUNT_DOWN("1b") RETURN)

/* Keeps the call before it from becoming a jump. */
#define NO_TAIL_CALL() __asm__ volatile("")

static inline void print_metric(const char *name, unsigned long value)
{
    print("QPERF_METRIC ");
    print(name);
    put_byte('=');
    /* Not every board can divide. */
    static const unsigned long powers[] = {1000000000, 100000000, 10000000, 1000000, 100000, 10000, 1000, 100, 10, 1};
    for (unsigned index = 0; index < sizeof powers / sizeof *powers; index++) {
        int digit = '0';
        for (; value >= powers[index]; value -= powers[index]) {
            OPAQUE(value);
            digit++;
        }
        put_byte(digit);
    }
    put_byte('\n');
}

#endif
