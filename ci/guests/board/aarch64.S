/* QEMU's virt board, at EL1. */
#include "function.h"

#define UART 0x09000000
#define GIC_DISTRIBUTOR 0x08000000
#define GIC_CPU 0x08010000
#define TIMER_INTERRUPT 27

.section .text.start, "ax"
function _start
    mov x0, #(3 << 20)
    msr cpacr_el1, x0
    adrp x0, stack_top
    mov sp, x0
    mov x29, xzr
    mov x0, xzr
    bl guest_main
    bl power_off
end _start

.text
function put_byte
    mov x1, #UART
    strb w0, [x1]
    ret
end put_byte

function power_off
    mov w0, #0x84000000
    add w0, w0, #8
    hvc #0
1:  wfi
    b 1b
end power_off

.macro arm_timer
    mov x0, #1250
    msr cntv_tval_el0, x0
.endm

function start_timer
    adr x0, vectors
    msr vbar_el1, x0
    mov x1, #GIC_DISTRIBUTOR
    mov w0, #(1 << TIMER_INTERRUPT)
    str w0, [x1, #0x100]
    mov w2, #1
    str w2, [x1]
    mov x1, #GIC_CPU
    mov w0, #0xff
    str w0, [x1, #4]
    str w2, [x1]
    arm_timer
    msr cntv_ctl_el0, x2
    msr daifclr, #2
    ret
end start_timer

.macro each_scratch_pair instruction
    \instruction x0, x1, [sp, #0]
    \instruction x2, x3, [sp, #16]
    \instruction x4, x5, [sp, #32]
    \instruction x6, x7, [sp, #48]
    \instruction x8, x9, [sp, #64]
    \instruction x10, x11, [sp, #80]
    \instruction x12, x13, [sp, #96]
    \instruction x14, x15, [sp, #112]
    \instruction x16, x17, [sp, #128]
    \instruction x18, x30, [sp, #144]
.endm

.balign 2048
vectors:
    .zero 0x280
function trap_entry
    sub sp, sp, #176
    each_scratch_pair stp
    mrs x0, elr_el1
    mov x1, #GIC_CPU
    ldr w1, [x1, #0xc]
    stp x0, x1, [sp, #160]
    bl on_tick
    arm_timer
    ldp x0, x2, [sp, #160]
    mov x1, #GIC_CPU
    str w2, [x1, #0x10]
    msr elr_el1, x0
    each_scratch_pair ldp
    add sp, sp, #176
    eret
end trap_entry

/* PSCI's CPU_ON hands its third argument to the new vCPU. */
.section .text.start_cpu, "ax"
function start_cpu
    mov x1, x0
    adr x2, secondary_start
    mov x3, x0
    mov w0, #0xc4000000
    add w0, w0, #3
    hvc #0
    ret
end start_cpu

function secondary_start
    adrp x1, stack_top
    sub x1, x1, x0, lsl #12
    mov sp, x1
    mov x29, xzr
    bl guest_main
    bl power_off
end secondary_start
