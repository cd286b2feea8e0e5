/* QEMU's lm3s6965evb board. The processor calls on_tick itself. */
#include "function.h"

#define UART 0x4000c000
#define SYSTICK 0xe000e010
#define RESET_CONTROL 0xe000ed0c

.syntax unified
.thumb

.section .text.start, "ax"
    .word stack_top, _start
    .zero 4 * 13
    .word on_tick

function _start
    movs r7, #0
    movs r0, #0
    bl guest_main
    bl power_off
end _start

.text
function put_byte
    movw r1, #:lower16:UART
    movt r1, #:upper16:UART
    str r0, [r1]
    bx lr
end put_byte

/* With -no-reboot, a reset ends QEMU. */
function power_off
    ldr r0, =RESET_CONTROL
    ldr r1, =0x05fa0004
    str r1, [r0]
1:  wfi
    b 1b
end power_off

function start_timer
    ldr r0, =SYSTICK
    movs r1, #250
    str r1, [r0, #4]
    movs r1, #7
    str r1, [r0]
    bx lr
end start_timer
