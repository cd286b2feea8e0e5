/* READ_SP is the instruction that copies the stack pointer to an asm statement's first operand. */

#ifndef STACK_POINTER_H
#define STACK_POINTER_H

#if defined(__riscv)
#define READ_SP "mv %0, sp"
#elif defined(__x86_64__)
#define READ_SP "mov %%rsp, %0"
#elif defined(__i386__)
#define READ_SP "mov %%esp, %0"
#elif defined(__loongarch64)
#define READ_SP "move %0, $sp"
#else
#define READ_SP "mov %0, sp"
#endif

#endif
