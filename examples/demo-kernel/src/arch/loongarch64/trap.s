# Applies a load or a store to every register but zero and sp, at its place in a TrapFrame.
.macro each_register instruction
    .irp n, 1,2,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31
        \instruction $r\n, $sp, 8 * \n
    .endr
.endm

.section .text.trap, "ax"
.balign 4096
.global trap_entry
.type trap_entry, @function
trap_entry:
    addi.d $sp, $sp, -256
    each_register st.d
    csrrd $t0, 0x6                      # ERA
    st.d $t0, $sp, 0
    move $a0, $sp
    bl {handle_trap}
    move $sp, $a0                       # the frame to resume, which may be another task's
    ld.d $t0, $sp, 0
    csrwr $t0, 0x6
    each_register ld.d
    addi.d $sp, $sp, 256
    ertn
.size trap_entry, . - trap_entry

.global task_entry
.type task_entry, @function
task_entry:
    .cfi_startproc
    .cfi_undefined 1
    bl {run_task}
    break 0
    .cfi_endproc
.size task_entry, . - task_entry

# The CPU leaves walking the page table to software, which runs with translation off.
.balign 4096
.global refill_tlb
.type refill_tlb, @function
refill_tlb:
    csrwr $t0, 0x8b                     # TLBRSAVE
    csrrd $t0, 0x1b                     # PGD
    lddir $t0, $t0, 3
    lddir $t0, $t0, 1
    ldpte $t0, 0
    ldpte $t0, 1
    tlbfill
    csrrd $t0, 0x8b
    ertn
.size refill_tlb, . - refill_tlb
