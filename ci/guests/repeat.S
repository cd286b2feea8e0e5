/* For x86: 7 million rounds of `rep`, short and long, beside 2 million plain instructions. */
#include "board/function.h"

#define BUFFER 0x800000
#define LINE_STATUS 0x3fd

.text
function fill_long
    mov $BUFFER, %edi
    mov $1000000, %ecx
    rep stosb
    ret
end fill_long

function copy_short
    mov $2000, %edx
1:  mov $BUFFER, %esi
    mov $(BUFFER + 8192), %edi
    mov $1000, %ecx
    rep movsq
    dec %edx
    jnz 1b
    ret
end copy_short

/* QEMU makes two accesses for each round of these. */
function compare
    mov $BUFFER, %esi
    mov $BUFFER, %edi
    mov $700000, %ecx
    repe cmpsb
    ret
end compare

function read_port
    mov $BUFFER, %edi
    mov $LINE_STATUS, %edx
    mov $300000, %ecx
    rep insb
    ret
end read_port

function plain
    mov $1000000, %ecx
1:  dec %ecx
    jnz 1b
    ret
end plain

function guest_main
#ifdef WITH_TIMER
    call start_timer
#endif
    call qperf_workload_start
    .rept 4
        call fill_long
    .endr
    call copy_short
    call compare
    call read_port
    call plain
    call qperf_workload_stop
    ret
end guest_main

function on_tick
    ret
end on_tick
