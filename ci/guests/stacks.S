/*
 * Each way in which a call stack can change, with the same number of instructions on every
 * architecture. A comment gives a function's own instructions for one call.
 *
 * The workload makes ten system calls, and then runs `cases` ROUNDS times under a timer. With
 * TWO_CPUS, a second vCPU runs `plain_cases` as often. AS_MODULE leaves only the rounds.
 */
#include "frames.h"

#ifndef ROUNDS
#define ROUNDS 20000
#endif

    .bss
    .balign 16
    .zero 1024
task_frame: .zero 64
other_sp: .zero 16
caught_sp: .zero 8
may_start: .zero 8
has_finished: .zero 8

    .text
function leaf /* 23 */
    load 10
1:  LOOP
    RETURN
end leaf

.macro caller name, callees:vararg /* 5, and 1 for each callee */
function \name
    enter
    .irp callee, \callees
    CALL \callee
    .endr
    exit
    RETURN
end \name
.endm

caller middle, leaf

function jumps /* 6 */
    enter
    CALL leaf
    exit
    JUMP lands
end jumps

function lands /* 3 */
    address T, leaf
    jump_to_t
end lands

function recurse /* 10, or 9 where it calls `leaf` */
    enter
    JUMP 2f
1:  CALL recurse
    JUMP 3f
2:  LOOP
    CALL leaf
3:  exit
    RETURN
end recurse

function plain_cases /* 12 */
    enter
    CALL leaf
    CALL middle
    CALL middle
    CALL jumps
    load 3
    CALL recurse
    exit
    RETURN
end plain_cases

/* These are `setjmp` and `longjmp`, which goes back by `way`. */
.macro long_jump name, way
function catches_\name /* 11 */
    enter
    address T, caught_sp
    get_sp
    put
    CALL passes_\name
    nop
.Lcaught_\name:
    CALL leaf
    exit
    RETURN
end catches_\name

caller passes_\name, throws_\name /* 3 */

function throws_\name /* 6, and those of `way` */
    address T, caught_sp
    get
    set_sp
    address T, .Lcaught_\name
    \way
end throws_\name
.endm

long_jump jump, jump_to_t
long_jump return, return_to_t

function swap_stacks /* 13 */
    enter
    address T, other_sp
    get_sp
    put 8
    get
    set_sp
    get 8
    put
    exit
    RETURN
end swap_stacks

caller task_turn, leaf, swap_stacks

function task_entry /* 2 for each turn */
1:  CALL task_turn
    JUMP 1b
end task_entry

caller cases, plain_cases, catches_jump, catches_return, swap_stacks

.macro rounds_of callee
    constant R, ROUNDS
2:  CALL \callee
    repeat_for_r 2b
.endm

.macro start_task
    address T, task_frame
    address U, task_entry
    put LINK_AT
    address U, task_frame
    address T, other_sp
    put
    CALL swap_stacks
.endm

#ifdef AS_MODULE
function module_main
    enter
    start_task
    rounds_of cases
    exit
    RETURN
end module_main
#else

    before_vector
function system_entry /* 9 */
    enter
    CALL leaf
    exit
    trap_return
end system_entry

function asks /* 6 */
    enter
    system_call
    exit
    RETURN
end asks

caller on_tick, leaf

.macro raise flag
    address T, \flag
    constant U, 1
    put
.endm

.macro await flag
3:  address T, \flag
    get 0, ARGUMENT
    IF_ZERO(4f)
    JUMP 5f
4:  JUMP 3b
5:
.endm

function guest_main
#ifdef __i386__
    mov 4(%esp), ARGUMENT
#endif
    enter
    IF_ZERO(1f)
    await may_start
    rounds_of plain_cases
    raise has_finished
6:  JUMP 6b
1:  start_task
    install_vector
#ifdef TWO_CPUS
    load 1
#ifdef __i386__
    push ARGUMENT
    CALL start_cpu
    pop ARGUMENT
#else
    CALL start_cpu
#endif
#endif
    CALL qperf_workload_start
    raise may_start
    .rept 10
    CALL asks
    .endr
    CALL start_timer
    rounds_of cases
#ifdef TWO_CPUS
    await has_finished
#endif
    CALL qperf_workload_stop
    CALL power_off
end guest_main
#endif
