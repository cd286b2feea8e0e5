/*
 * Functions whose first instruction heads a loop, each with another way back to it. guest_main
 * enters each of them three times, for 20,000 rounds in all. The timer's handler enters one too.
 */
#include "portable.h"

.text
function tests_last
1:  LOOP
    RETURN
end tests_last

function tests_first
1:  IF_ZERO(2f)
    DECREMENT
    JUMP 1b
2:  RETURN
end tests_first

function tests_twice
1:  IF_ZERO(2f)
    LOOP
2:  RETURN
end tests_twice

.macro enter name, arguments:vararg
    .irp argument, \arguments
        load \argument
        CALL \name
    .endr
.endm

function guest_main
#ifdef WITH_TIMER
    CALL start_timer
#endif
    CALL qperf_workload_start
    enter tests_last, 1, 9999, 10000
    enter tests_first, 0, 10000, 10000
    enter tests_twice, 0, 1, 19999
    CALL qperf_workload_stop
    CALL power_off
end guest_main

function on_tick
    load 5
    JUMP tests_last
end on_tick
