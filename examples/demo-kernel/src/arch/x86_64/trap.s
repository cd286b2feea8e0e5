.section .text.trap, "ax"
.global trap_entry
.type trap_entry, @function
trap_entry:
    .irp register, rax,rbx,rcx,rdx,rsi,rdi,rbp,r8,r9,r10,r11,r12,r13,r14,r15
        push %\register
    .endr
    cld
    mov %rsp, %rdi
    call {handle_trap}
    mov %rax, %rsp                      # the frame to resume, which may be another task's
    .irp register, r15,r14,r13,r12,r11,r10,r9,r8,rbp,rdi,rsi,rdx,rcx,rbx,rax
        pop %\register
    .endr
    iretq
.size trap_entry, . - trap_entry

.global spurious_entry
.type spurious_entry, @function
spurious_entry:
    iretq
.size spurious_entry, . - spurious_entry

.global fault_entry
.type fault_entry, @function
fault_entry:
    mov %rsp, %rdi
    and $-16, %rsp
    call {handle_fault}
    ud2
.size fault_entry, . - fault_entry

.global task_entry
.type task_entry, @function
task_entry:
    .cfi_startproc
    .cfi_undefined rip
    call {run_task}
    ud2
    .cfi_endproc
.size task_entry, . - task_entry
