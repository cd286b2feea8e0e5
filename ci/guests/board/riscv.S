/* QEMU's virt board, in machine mode. */
#include "function.h"

#if __riscv_xlen == 64
#define SAVE sd
#define LOAD ld
#else
#define SAVE sw
#define LOAD lw
#endif

#define UART 0x10000000
#define FINISHER 0x100000
#define MTIMECMP 0x2004000
#define MTIME 0x200bff8

.section .text.start, "ax"
function _start
    csrr a0, mhartid
    la sp, stack_top
    slli t0, a0, 12
    sub sp, sp, t0
    li s0, 0
    call guest_main
    call power_off
end _start

.text
function put_byte
    li t0, UART
    sb a0, 0(t0)
    ret
end put_byte

function power_off
    li t0, FINISHER
    li t1, 0x5555
    sw t1, 0(t0)
1:  wfi
    j 1b
end power_off

.macro arm_timer
    li t0, MTIME
    lw t1, 0(t0)
    addi t1, t1, 200
    li t0, MTIMECMP
    sw t1, 0(t0)
    sw zero, 4(t0)
.endm

function start_timer
    la t0, trap_entry
    csrw mtvec, t0
    arm_timer
    li t0, 0x80
    csrs mie, t0
    csrsi mstatus, 8
    ret
end start_timer

.macro each_scratch_register instruction
    .set .Loffset, 0
    .irp register, ra,t0,t1,t2,t3,t4,t5,t6,a0,a1,a2,a3,a4,a5,a6,a7
        \instruction \register, .Loffset(sp)
        .set .Loffset, .Loffset + 8
    .endr
.endm

/* The interrupted address stays in mepc. */
.balign 4
function trap_entry
    addi sp, sp, -128
    each_scratch_register SAVE
    call on_tick
    arm_timer
    each_scratch_register LOAD
    addi sp, sp, 128
    mret
end trap_entry

/* Every hart starts by itself. */
.section .text.start_cpu, "ax"
function start_cpu
    ret
end start_cpu
