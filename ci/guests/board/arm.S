/* QEMU's virt board with a Cortex-A15, in supervisor mode. This is Arm code, whatever the guest is. */
#include "function.h"

#define UART 0x09000000
#define GIC_DISTRIBUTOR 0x08000000
#define GIC_CPU 0x08010000
#define TIMER_INTERRUPT 27
#define SUPERVISOR 0x13

.syntax unified
.arch_extension virt
.arm

.section .text.start, "ax"
function _start
    ldr sp, =stack_top
    mov r11, #0
    mov r7, #0
    mov r0, #0
    bl guest_main
    bl power_off
end _start
.ltorg

.text
function put_byte
    movw r1, #:lower16:UART
    movt r1, #:upper16:UART
    strb r0, [r1]
    bx lr
end put_byte

function power_off
    mov r0, #0x84000000
    add r0, r0, #8
    hvc #0
1:  wfi
    b 1b
end power_off

.macro arm_timer
    movw r0, #1250
    mcr p15, 0, r0, c14, c3, 0
.endm

function start_timer
    adr r0, vectors
    mcr p15, 0, r0, c12, c0, 0
    mov r1, #GIC_DISTRIBUTOR
    mov r0, #(1 << TIMER_INTERRUPT)
    str r0, [r1, #0x100]
    mov r2, #1
    str r2, [r1]
    ldr r1, =GIC_CPU
    mov r0, #0xff
    str r0, [r1, #4]
    str r2, [r1]
    arm_timer
    mcr p15, 0, r2, c14, c3, 1
    cpsie i
    bx lr
end start_timer

/* The handler runs on the interrupted code's stack. */
.balign 32
vectors:
    .zero 0x18
function trap_entry
    sub lr, lr, #4
    srsdb sp!, #SUPERVISOR
    cps #SUPERVISOR
    push {r0-r5, r12, lr}
    ldr r4, =GIC_CPU
    ldr r5, [r4, #0xc]
    bl on_tick
    arm_timer
    str r5, [r4, #0x10]
    pop {r0-r5, r12, lr}
    rfeia sp!
end trap_entry
.ltorg

/* PSCI's CPU_ON hands its third argument to the new vCPU. */
.section .text.start_cpu, "ax"
function start_cpu
    mov r1, r0
    adr r2, secondary_start
    mov r3, r0
    mov r0, #0x84000000
    add r0, r0, #3
    hvc #0
    bx lr
end start_cpu

function secondary_start
    ldr r1, =stack_top
    sub sp, r1, r0, lsl #12
    mov r11, #0
    mov r7, #0
    bl guest_main
    bl power_off
end secondary_start
