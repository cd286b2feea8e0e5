# The PVH note, which lets QEMU boot a 64-bit ELF.
.section .note.Xen, "a", @note
.balign 4
    .long 4, 8, 18
    .asciz "Xen"
    .quad _start - {DIRECT_MAP}

# The firmware enters here in 32-bit mode, at the physical address, with paging off.
.section .text.boot, "ax"
.code32
.global _start
.type _start, @function
_start:
    cld
    mov $(bss_start - {DIRECT_MAP}), %edi
    mov $(bss_end - {DIRECT_MAP}), %ecx
    sub %edi, %ecx
    shr $2, %ecx
    xor %eax, %eax
    rep stosl

    mov $(root_page_table - {DIRECT_MAP}), %eax
    mov %eax, %cr3
    mov $0x20, %eax                     # physical address extension
    mov %eax, %cr4
    mov $0xc0000080, %ecx               # EFER
    rdmsr
    or $0x100, %eax                     # long mode
    wrmsr
    mov $0x80000011, %eax               # paging
    mov %eax, %cr0
    lgdt gdt_pointer - {DIRECT_MAP}
    ljmp ${CODE_SEGMENT}, $(start64 - {DIRECT_MAP})
.size _start, . - _start

.code64
.type start64, @function
start64:
    .cfi_startproc
    .cfi_undefined rip
    xor %ebp, %ebp
    mov %ebp, %ss
    movabs $boot_stack_top, %rsp
    movabs $1f, %rax
    jmp *%rax
1:  call {kernel_main}
    ud2
    .cfi_endproc
.size start64, . - start64

.section .data.boot, "aw"
.balign 8
gdt:
    .quad 0, 0x00af9b000000ffff
gdt_pointer:
    .word 15
    .long gdt - {DIRECT_MAP}

# The first gigabyte, in 2 MiB pages: where it is, and in the direct map.
.balign 4096
.global root_page_table
root_page_table:
    .quad boot_gigabytes - {DIRECT_MAP} + 3
    .zero 8 * 510
    .quad boot_gigabytes - {DIRECT_MAP} + 3
boot_gigabytes:
    .quad boot_large_pages - {DIRECT_MAP} + 3
    .zero 8 * 509
    .quad boot_large_pages - {DIRECT_MAP} + 3, 0
boot_large_pages:
    .set .Lpage, 0
    .rept 512
        .quad (.Lpage << 21) | 0x83
        .set .Lpage, .Lpage + 1
    .endr
