/* Assembly that runs a loop with other values in the stack and frame pointers. */

#ifndef SWAP_H
#define SWAP_H

/* The stack pointer is swapped with the first operand, the frame pointer with the second, and the
 * third is counted down. */
#define SWAP_BOTH SWAP_STACK SWAP_FRAME
#if defined(__riscv)
#define SWAP(a, b) "xor " a "," a "," b "\n xor " b "," a "," b "\n xor " a "," a "," b "\n"
#define SWAP_STACK SWAP("sp", "%0")
#define SWAP_FRAME SWAP("s0", "%1")
#define COUNT_DOWN "1: addi %2, %2, -1\n bnez %2, 1b\n"
#elif defined(__aarch64__)
#define SWAP(a, b) "mov x17, " a "\n mov " a "," b "\n mov " b ", x17\n"
#define SWAP_STACK SWAP("sp", "%0")
#define SWAP_FRAME SWAP("x29", "%1")
#define COUNT_DOWN "1: sub %2, %2, 1\n cbnz %2, 1b\n"
#elif defined(__x86_64__)
#define SWAP_STACK "xchg %%rsp, %0\n"
#define SWAP_FRAME "xchg %%rbp, %1\n"
#define COUNT_DOWN "1: dec %2\n jnz 1b\n"
#elif defined(__i386__)
#define SWAP_STACK "xchg %%esp, %0\n"
#define SWAP_FRAME "xchg %%ebp, %1\n"
#define COUNT_DOWN "1: dec %2\n jnz 1b\n"
#elif defined(__loongarch__)
#define SWAP(a, b) "xor " a "," a "," b "\n xor " b "," a "," b "\n xor " a "," a "," b "\n"
#define SWAP_STACK SWAP("$sp", "%0")
#define SWAP_FRAME SWAP("$fp", "%1")
#define COUNT_DOWN "1: addi.d %2, %2, -1\n bnez %2, 1b\n"
#else
#define SWAP(a, b) "mov ip, " a "\n mov " a "," b "\n mov " b ", ip\n"
#define SWAP_STACK SWAP("sp", "%0")
#define SWAP_FRAME SWAP("r7", "%1")
#define COUNT_DOWN "1: subs %2, 1\n bne 1b\n"
#endif

#endif
