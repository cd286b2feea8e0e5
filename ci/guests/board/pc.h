/* The devices of QEMU's q35 board, for x86 of both widths. */
/* clang-format off */
#define UART 0x3f8
#define ACPI_CONTROL 0x604
#define TIMER_VECTOR 32
#define APIC_COMMAND 0xfee00300
#define APIC_INIT 0x4500
#define APIC_STARTUP 0x4600
/* A vCPU starts in real mode, so its first code must lie in the first megabyte. */
#define TRAMPOLINE 0x8000

.macro send port, bytes:vararg
    .irp byte, \bytes
        mov $\byte, %al
        out %al, $\port
    .endr
.endm

.macro arm_timer
    send 0x43, 0x30
    send 0x40, 24, 0
.endm

.macro switch_off
    mov $0x2000, %eax
    mov $ACPI_CONTROL, %edx
    out %ax, %dx
    cli
1:  hlt
    jmp 1b
.endm

.macro start_ticks
    mov $trap_entry, %eax
    mov %ax, timer_gate
    shr $16, %eax
    mov %ax, timer_gate + 6
    lidt idt_pointer
    send 0x20, 0x11
    send 0x21, TIMER_VECTOR, 4, 1, 0xfe
    arm_timer
    sti
.endm

.macro next_tick
    arm_timer
    send 0x20, 0x20
.endm

/* Starts the vCPU whose number is in edx. `pointer` is the first register, at its full width. */
.macro wake_vcpu pointer
    mov $trampoline, %esi
    mov $TRAMPOLINE, %edi
    mov $(trampoline_end - trampoline), %ecx
    rep movsb
    mov $APIC_COMMAND, %eax
    shl $24, %edx
    mov %edx, 0x10(\pointer)
    movl $APIC_INIT, (\pointer)
    movl $(APIC_STARTUP | TRAMPOLINE >> 12), (\pointer)
.endm
