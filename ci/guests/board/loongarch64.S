/* QEMU's virt board, with translation off. */
#include "function.h"

#define UART 0x1fe001e0
#define ACPI_SLEEP_CONTROL 0x100e001c
#define IPI_SEND 0x1040
#define MAIL_SEND 0x1048
#define CRMD 0x0
#define ECFG 0x4
#define ERA 0x6
#define EENTRY 0xc
#define CPUID 0x20
#define TCFG 0x41
#define TICLR 0x44

.section .text.start, "ax"
function _start
    la.pcrel $sp, stack_top
    move $fp, $zero
    move $a0, $zero
    bl guest_main
    bl power_off
end _start

.text
function put_byte
    li.w $t0, UART
    st.b $a0, $t0, 0
    jr $ra
end put_byte

function power_off
    li.w $t0, ACPI_SLEEP_CONTROL
    li.w $t1, 0x34
    st.b $t1, $t0, 0
1:  idle 0
    b 1b
end power_off

.macro arm_timer
    li.w $t0, 2000 | 1
    csrwr $t0, TCFG
.endm

function start_timer
    la.pcrel $t0, trap_entry
    csrwr $t0, EENTRY
    li.w $t0, 1 << 11
    csrwr $t0, ECFG
    arm_timer
    li.w $t0, 4
    csrxchg $t0, $t0, CRMD
    jr $ra
end start_timer

.macro each_scratch_register instruction
    .irp n, 1,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20
        \instruction $r\n, $sp, 8 * \n
    .endr
.endm

.section .text.trap, "ax"
.balign 4096
function trap_entry
    addi.d $sp, $sp, -176
    each_scratch_register st.d
    csrrd $t0, ERA
    st.d $t0, $sp, 0
    bl on_tick
    li.w $t0, 1
    csrwr $t0, TICLR
    arm_timer
    ld.d $t0, $sp, 0
    csrwr $t0, ERA
    each_scratch_register ld.d
    addi.d $sp, $sp, 176
    ertn
end trap_entry

/* QEMU's boot code clears a vCPU's mailbox, waits for an IPI, and jumps to the address in the
 * mailbox. Nothing shows when it is ready, so this pauses and sends until the vCPU answers. */
.section .text.start_cpu, "ax"
function start_cpu
    slli.d $t0, $a0, 16
    la.pcrel $t1, secondary_start
    slli.d $t1, $t1, 32
    or $t1, $t1, $t0
    la.pcrel $t2, last_started
1:  li.w $t3, 250000
2:  addi.d $t3, $t3, -1
    bnez $t3, 2b
    ld.d $t3, $t2, 0
    beq $t3, $a0, 3f
    li.w $t3, MAIL_SEND
    iocsrwr.d $t1, $t3
    li.w $t3, IPI_SEND
    iocsrwr.w $t0, $t3
    b 1b
3:  jr $ra
end start_cpu

function secondary_start
    csrrd $a0, CPUID
    la.pcrel $t0, last_started
    st.d $a0, $t0, 0
    la.pcrel $sp, stack_top
    slli.d $t0, $a0, 12
    sub.d $sp, $sp, $t0
    move $fp, $zero
    bl guest_main
    bl power_off
end secondary_start

.section .bss.last_started, "aw", @nobits
.balign 8
last_started:
    .zero 8
