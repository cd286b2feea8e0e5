/* QEMU's q35 board, entered through Multiboot, with paging off. */
#include "function.h"
#include "pc.h"

#define MULTIBOOT_MAGIC 0x1badb002

.section .text.start, "ax"
    .long MULTIBOOT_MAGIC, 0, -MULTIBOOT_MAGIC

function _start
    lgdt gdt_pointer
    ljmp $8, $1f
1:  xor %ebp, %ebp
    mov $stack_top, %esp
    push %ebp
    call guest_main
    call power_off
end _start

.text
function put_byte
    mov 4(%esp), %eax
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
    pushal
    call on_tick
    next_tick
    popal
    iret
end trap_entry

.section .text.start_cpu, "ax"
function start_cpu
    push %esi
    push %edi
    mov 12(%esp), %edx
    wake_vcpu %eax
    pop %edi
    pop %esi
    ret
end start_cpu

.code16
trampoline:
    lgdtl %cs:(trampoline_gdt_pointer - trampoline)
    mov $0x11, %eax
    mov %eax, %cr0
    ljmpl $8, $secondary_start
trampoline_gdt_pointer:
    .word 23
    .long gdt
trampoline_end:

.code32
function secondary_start
    mov $16, %eax
    mov %eax, %ds
    mov %eax, %es
    mov %eax, %ss
    xor %ebp, %ebp
    mov $1, %eax
    cpuid
    shr $24, %ebx
    mov %ebx, %eax
    shl $12, %ebx
    mov $stack_top, %esp
    sub %ebx, %esp
    push %eax
    call guest_main
    call power_off
end secondary_start

.data
.balign 8
gdt:
    .quad 0, 0x00cf9b000000ffff, 0x00cf93000000ffff
gdt_pointer:
    .word 23
    .long gdt
idt:
    .zero 8 * TIMER_VECTOR
timer_gate:
    .word 0, 8, 0x8e00, 0
idt_pointer:
    .word idt_pointer - idt - 1
    .long idt
