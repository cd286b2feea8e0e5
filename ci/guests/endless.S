/*
 * `guest_main` and `main_loop` never return, and do not save their return addresses, as a compiler may
 * leave them. Their CFI says that they have no frame, and so does that of the entry point `reset`.
 */
#include "portable.h"

.cfi_sections .debug_frame
.text
function reset
    .cfi_startproc
    CALL guest_main
    .cfi_endproc
end reset

function guest_main
    .cfi_startproc
    CALL main_loop
    .cfi_endproc
end guest_main

function main_loop
    .cfi_startproc
    load 100000
    CALL work
    CALL power_off
    .cfi_endproc
end main_loop

function work
1:  LOOP
    RETURN
end work
