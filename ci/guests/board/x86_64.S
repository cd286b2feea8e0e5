/* QEMU's q35 board, entered through PVH. */
#include "function.h"
#include "pc.h"

.section .note.Xen, "a", @note
.balign 4
    .long 4, 8, 18
    .asciz "Xen"
    .quad _start32

.macro enable_long_mode
    mov $page_tables, %eax
    mov %eax, %cr3
    mov $0x20, %eax
    mov %eax, %cr4
    mov $0xc0000080, %ecx
    rdmsr
    or $0x100, %eax
    wrmsr
    mov $0x80000011, %eax
    mov %eax, %cr0
.endm

.section .text.start, "ax"
.code32
function _start32
    enable_long_mode
    lgdt gdt_pointer
    ljmp $8, $_start
end _start32

.code64
function _start
    xor %ebp, %ebp
    mov %ebp, %ss
    mov $stack_top, %esp
    xor %edi, %edi
    call guest_main
    call power_off
end _start

.text
function put_byte
    mov %edi, %eax
    mov $UART, %edx
    out %al, %dx
    ret
end put_byte

function power_off
    switch_off
end power_off

function start_timer
    start_ticks
    ret
end start_timer

function trap_entry
    .irp register, rax,rcx,rdx,rsi,rdi,r8,r9,r10,r11
        push %\register
    .endr
    call on_tick
    next_tick
    .irp register, r11,r10,r9,r8,rdi,rsi,rdx,rcx,rax
        pop %\register
    .endr
    iretq
end trap_entry

.section .text.start_cpu, "ax"
function start_cpu
    mov %edi, %edx
    wake_vcpu %rax
    ret
end start_cpu

.code16
trampoline:
    lgdtl %cs:(trampoline_gdt_pointer - trampoline)
    enable_long_mode
    ljmpl $8, $secondary_start
trampoline_gdt_pointer:
    .word 15
    .long gdt
trampoline_end:

.code64
function secondary_start
    xor %ebp, %ebp
    mov %ebp, %ss
    mov $1, %eax
    cpuid
    shr $24, %ebx
    mov %ebx, %edi
    shl $12, %ebx
    mov $stack_top, %esp
    sub %ebx, %esp
    call guest_main
    call power_off
end secondary_start

.data
.balign 4096
page_tables:
    .quad page_tables + 4096 + 3
    .balign 4096
    .quad page_tables + 8192 + 3, 0, 0, page_tables + 12288 + 3
    .balign 4096
    .irp page, 0,1,2,3,4,5,6,7
        .quad \page << 21 | 0x83
    .endr
    .balign 4096
    /* The devices at 0xfec00000, and the local APIC. */
    .zero 8 * 502
    .quad 0xfec00000 | 0x83, 0xfee00000 | 0x83
    .balign 4096
gdt:
    .quad 0, 0x00af9b000000ffff
gdt_pointer:
    .word 15
    .long gdt
idt:
    .zero 16 * TIMER_VECTOR
timer_gate:
    .word 0, 8, 0x8e00, 0
    .quad 0
idt_pointer:
    .word idt_pointer - idt - 1
    .quad idt
