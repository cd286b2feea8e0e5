/*
 * Functions whose instructions can be counted from this source. `work NAME, ROUNDS, LENGTH` runs
 * 2 + ROUNDS * LENGTH + 1 of them, and put_byte stores to a device in the middle of a block.
 */
#include "portable.h"

.macro nops count
    .rept \count
        nop
    .endr
.endm

.macro work name, rounds, length
    function \name
        load \rounds
    1: .Lloop_\name:
        nops (\length-2)
        LOOP
        RETURN
    end \name
.endm

.macro say bytes:vararg
    .irp byte, \bytes
        load \byte
#ifdef __i386__
        push %edi
        CALL put_byte
        pop %edi
#else
        CALL put_byte
#endif
    .endr
.endm

.text
work boot_long, 600000, 10
work boot_short, 1000000, 2
work hot, 200000, 30
work warm, 400000, 5
work cold, 100000, 7
work post_only, 500000, 8
work everywhere, 100000, 10

/* One loop of 100 instructions in two halves, which are one block to QEMU. */
function first_half
    load 60000
1:  nops 50
end first_half
function second_half
    nops 48
    LOOP
    RETURN
end second_half

function guest_main
    CALL boot_long
    CALL everywhere
    CALL boot_short
    say 'G', 'O'
    CALL qperf_workload_start
    CALL hot
    CALL everywhere
    CALL first_half
    CALL warm
    CALL cold
    CALL cold
    say 'E', 'N', 'D'
    CALL qperf_workload_stop
    CALL post_only
    CALL everywhere
    CALL power_off
end guest_main
