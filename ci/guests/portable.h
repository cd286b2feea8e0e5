/* A few instructions under one name on every architecture. They work on the first argument. */
/* clang-format off */
#include "board/function.h"

#if defined(__riscv)
.option norelax
.macro load value
    lui a0, %hi(\value)
    addi a0, a0, %lo(\value)
.endm
#define DECREMENT addi a0, a0, -1
#define LOOP DECREMENT; bnez a0, 1b
#define IF_ZERO(label) beqz a0, label
#define JUMP j
#define CALL jal
#define RETURN ret
#elif defined(__aarch64__)
.macro load value
    movz x0, #(\value & 0xffff)
    movk x0, #(\value >> 16), lsl #16
.endm
#define DECREMENT subs x0, x0, 1
#define LOOP DECREMENT; b.ne 1b
#define IF_ZERO(label) cbz x0, label
#define JUMP b
#define CALL bl
#define RETURN ret
#elif defined(__x86_64__) || defined(__i386__)
.macro load value
    xor %edi, %edi
    add $(\value), %edi
.endm
#define DECREMENT dec %edi
#define LOOP DECREMENT; jnz 1b
#define IF_ZERO(label) test %edi, %edi; jz label
#define JUMP jmp
#define CALL call
#define RETURN ret
#elif defined(__loongarch64)
.macro load value
    lu12i.w $a0, \value >> 12
    ori $a0, $a0, \value & 0xfff
.endm
#define DECREMENT addi.d $a0, $a0, -1
#define LOOP DECREMENT; bnez $a0, 1b
#define IF_ZERO(label) beqz $a0, label
#define JUMP b
#define CALL bl
#define RETURN jr $ra
#else
.syntax unified
#ifdef __thumb__
.thumb
#define IF_ZERO(label) cbz r0, label
#else
#define IF_ZERO(label) cmp r0, 0; beq label
#endif
.macro load value
    movw r0, #(\value & 0xffff)
    movt r0, #(\value >> 16)
.endm
#define DECREMENT subs r0, 1
#define LOOP DECREMENT; bne 1b
#define JUMP b
#define CALL bl
#define RETURN bx lr
#endif
