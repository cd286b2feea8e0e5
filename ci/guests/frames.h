/*
 * Frames, stack pointers and system calls under one name on every architecture. A macro with a number
 * in its comment is that many instructions everywhere. T and U are scratch registers, and R is one that
 * calls preserve.
 */
/* clang-format off */
#include "portable.h"

/*
 * enter (2) and exit (2) make and drop a frame with the return address, which is LINK_AT bytes into it.
 * address (2) loads a symbol's address, and constant (2) a number. get_sp (1) and set_sp (1) copy the
 * stack pointer to and from U. get (1) and put (1) load and store U at T plus an offset. jump_to_t (1)
 * jumps to T, and return_to_t (2) returns there. trap_return (4) ends a system call.
 */
#if defined(__riscv)
#define T t1
#define U t2
#define R s1
#if __riscv_xlen == 64
#define WORD(stem) stem##d
#else
#define WORD(stem) stem##w
#endif
#define LINK_AT 8
.macro enter; addi sp, sp, -16; WORD(s) ra, 8(sp); .endm
.macro exit; WORD(l) ra, 8(sp); addi sp, sp, 16; .endm
.macro address register, symbol; lla \register, \symbol; .endm
.macro constant register, value; lui \register, %hi(\value); addi \register, \register, %lo(\value); .endm
.macro get_sp; mv U, sp; .endm
.macro set_sp; mv sp, U; .endm
.macro get offset=0, register=U; WORD(l) \register, \offset(T); .endm
.macro put offset=0; WORD(s) U, \offset(T); .endm
.macro jump_to_t; jr T; .endm
.macro return_to_t; mv ra, T; ret; .endm
.macro repeat_for_r label; addi R, R, -1; bnez R, \label; .endm
.macro system_call; ecall; .endm
.macro trap_return; csrr T, mepc; addi T, T, 4; csrw mepc, T; mret; .endm
.macro before_vector; .balign 4; .endm
.macro install_vector; address T, system_entry; csrw mtvec, T; .endm
#define ARGUMENT a0

#elif defined(__aarch64__)
#define T x9
#define U x10
#define R x19
#define LINK_AT 8
.macro enter; sub sp, sp, 16; str x30, [sp, 8]; .endm
.macro exit; ldr x30, [sp, 8]; add sp, sp, 16; .endm
.macro address register, symbol; adrp \register, \symbol; add \register, \register, :lo12:\symbol; .endm
.macro constant register, value; movz \register, #(\value & 0xffff); movk \register, #(\value >> 16), lsl #16; .endm
.macro get_sp; mov U, sp; .endm
.macro set_sp; mov sp, U; .endm
.macro get offset=0, register=U; ldr \register, [T, \offset]; .endm
.macro put offset=0; str U, [T, \offset]; .endm
.macro jump_to_t; br T; .endm
.macro return_to_t; mov x30, T; ret; .endm
.macro repeat_for_r label; subs R, R, 1; b.ne \label; .endm
.macro system_call; svc 0; .endm
.macro trap_return; nop; nop; nop; eret; .endm
.macro before_vector; .balign 2048; .Lvectors: .zero 0x200; .endm
.macro install_vector; address T, .Lvectors; msr vbar_el1, T; .endm
#define ARGUMENT x0

#elif defined(__x86_64__) || defined(__i386__)
#ifdef __x86_64__
#define WIDE(register) %r##register
#define GATE_SIZE 16
#define LINK_AT 8
#define IRET iretq
#else
#define WIDE(register) %e##register
#define GATE_SIZE 8
#define LINK_AT 4
#define IRET iret
#endif
#define T WIDE(ax)
#define U WIDE(cx)
#define R WIDE(bx)
.macro enter; push WIDE(si); nop; .endm
.macro exit; nop; pop WIDE(si); .endm
.macro address register, symbol; lea \symbol, \register; nop; .endm
.macro constant register, value; mov $(\value), \register; nop; .endm
.macro get_sp; mov WIDE(sp), U; .endm
.macro set_sp; mov U, WIDE(sp); .endm
.macro get offset=0, register=U; mov \offset(T), \register; .endm
.macro put offset=0; mov U, \offset(T); .endm
.macro jump_to_t; jmp *T; .endm
.macro return_to_t; push T; ret; .endm
.macro repeat_for_r label; dec R; jnz \label; .endm
.macro system_call; int $48; .endm
.macro trap_return; nop; nop; nop; IRET; .endm
.macro before_vector
    .pushsection .data
.Lgates: .zero 48 * GATE_SIZE
.Lgate: .word 0, 8, 0x8e00, 0, 0, 0, 0, 0
.Lgates_pointer: .word 49 * GATE_SIZE - 1; .long .Lgates, 0
    .popsection
.endm
.macro install_vector
    mov $system_entry, %eax; mov %ax, .Lgate; shr $16, %eax; mov %ax, .Lgate + 6; lidt .Lgates_pointer
.endm
#define ARGUMENT WIDE(di)

#elif defined(__loongarch64)
#define T $t1
#define U $t2
#define R $s1
#define LINK_AT 8
.macro enter; addi.d $sp, $sp, -16; st.d $ra, $sp, 8; .endm
.macro exit; ld.d $ra, $sp, 8; addi.d $sp, $sp, 16; .endm
.macro address register, symbol; pcalau12i \register, %pc_hi20(\symbol); addi.d \register, \register, %pc_lo12(\symbol); .endm
.macro constant register, value; lu12i.w \register, \value >> 12; ori \register, \register, \value & 0xfff; .endm
.macro get_sp; move U, $sp; .endm
.macro set_sp; move $sp, U; .endm
.macro get offset=0, register=U; ld.d \register, T, \offset; .endm
.macro put offset=0; st.d U, T, \offset; .endm
.macro jump_to_t; jr T; .endm
.macro return_to_t; move $ra, T; jr $ra; .endm
.macro repeat_for_r label; addi.d R, R, -1; bnez R, \label; .endm
.macro system_call; syscall 0; .endm
.macro trap_return; csrrd T, 6; addi.d T, T, 4; csrwr T, 6; ertn; .endm
.macro before_vector; .balign 4096; .endm
.macro install_vector; address T, system_entry; csrwr T, 12; .endm
#define ARGUMENT $a0

#else
#define T r1
#define U r2
#define R r6
#define LINK_AT 4
.macro enter; push {r4, lr}; nop; .endm
.macro exit; nop; pop {r4, lr}; .endm
.macro address register, symbol; movw \register, #:lower16:\symbol; movt \register, #:upper16:\symbol; .endm
.macro constant register, value; movw \register, #(\value & 0xffff); movt \register, #(\value >> 16); .endm
.macro get_sp; mov U, sp; .endm
.macro set_sp; mov sp, U; .endm
.macro get offset=0, register=U; ldr \register, [T, #\offset]; .endm
.macro put offset=0; str U, [T, #\offset]; .endm
.macro jump_to_t; mov pc, T; .endm
.macro repeat_for_r label; subs R, 1; bne \label; .endm
.macro system_call; svc 0; .endm
#ifdef __thumb__
.macro return_to_t; orr lr, T, #1; bx lr; .endm
.macro trap_return; nop; nop; nop; bx lr; .endm
.macro before_vector; .balign 256; .Lvectors: .zero 4 * 11; .word system_entry, 0, 0, 0, on_tick; .endm
.macro install_vector; constant T, 0xe000ed08; address U, .Lvectors; put; .endm
#else
.macro return_to_t; mov lr, T; bx lr; .endm
.macro trap_return; nop; nop; nop; movs pc, lr; .endm
.macro before_vector; .balign 32; .Lvectors: .zero 8; .endm
.macro install_vector; address T, .Lvectors; mcr p15, 0, T, c12, c0, 0; .endm
#endif
#define ARGUMENT r0
#endif
