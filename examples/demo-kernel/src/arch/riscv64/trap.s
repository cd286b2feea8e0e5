# Applies a load or a store to every register but zero and sp, at its place in a TrapFrame.
.macro each_register instruction
    .irp n, 1,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31
        \instruction x\n, 8 * \n(sp)
    .endr
.endm

.section .text.trap, "ax"
.balign 4
.global trap_entry
.type trap_entry, @function
trap_entry:
    addi sp, sp, -256
    each_register sd
    csrr t0, sepc
    sd t0, (sp)
    mv a0, sp
    call {handle_trap}
    mv sp, a0                           # the frame to resume, which may be another task's
    ld t0, (sp)
    csrw sepc, t0
    each_register ld
    addi sp, sp, 256
    sret
.size trap_entry, . - trap_entry

.global task_entry
.type task_entry, @function
task_entry:
    .cfi_startproc
    .cfi_undefined ra
    call {run_task}
    unimp
    .cfi_endproc
.size task_entry, . - task_entry
