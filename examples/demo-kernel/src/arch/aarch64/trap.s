// Applies ldr or str to every register, at its place in a TrapFrame.
.macro each_register instruction
    .irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30
        \instruction x\n, [sp, #8 * \n]
    .endr
    .irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31
        \instruction q\n, [sp, #272 + 16 * \n]
    .endr
.endm

.section .text.trap, "ax"
.balign 2048
.global trap_vectors
.type trap_vectors, @function
trap_vectors:
    .rept 16
        .balign 128
        b trap_entry
    .endr
.size trap_vectors, . - trap_vectors

.type trap_entry, @function
trap_entry:
    sub sp, sp, #{FRAME_SIZE}
    each_register str
    mrs x0, elr_el1
    mrs x1, spsr_el1
    stp x0, x1, [sp, #248]
    mov x0, sp
    bl {handle_trap}
    mov sp, x0                          // the frame to resume, which may be another task's
    ldp x0, x1, [sp, #248]
    msr elr_el1, x0
    msr spsr_el1, x1
    each_register ldr
    add sp, sp, #{FRAME_SIZE}
    eret
.size trap_entry, . - trap_entry

.global task_entry
.type task_entry, @function
task_entry:
    .cfi_startproc
    .cfi_undefined x30
    bl {run_task}
    udf #0
    .cfi_endproc
.size task_entry, . - task_entry
