.macro address_of register, symbol
    adrp \register, \symbol
    add \register, \register, :lo12:\symbol
.endm

// QEMU enters here at EL1, at the physical address, with the MMU off.
.section .text.boot, "ax"
.global _start
.type _start, @function
_start:
    .cfi_startproc
    .cfi_undefined x30
    mov x29, #0
    address_of x0, boot_stack_top
    mov sp, x0
    bl clear_bss

    mov x0, #(3 << 20)                  // the compiler uses the SIMD registers
    msr cpacr_el1, x0
    mov x0, #0xff00                     // attribute 0 is device memory, 1 is cached RAM
    msr mair_el1, x0
    mov x0, #0x3519                     // both halves: 39 bits, 4 KiB pages, cached walks
    movk x0, #0xb519, lsl #16
    msr tcr_el1, x0
    address_of x0, root_page_table
    msr ttbr0_el1, x0
    msr ttbr1_el1, x0
    isb
    mrs x0, sctlr_el1
    mov x1, #0x1005                     // the MMU and both caches
    orr x0, x0, x1
    msr sctlr_el1, x0
    isb

    mov x1, #{DIRECT_MAP}
    add sp, sp, x1
    adr x0, 1f
    add x0, x0, x1
    br x0
1:  address_of x0, trap_vectors
    msr vbar_el1, x0
    bl {kernel_main}
    udf #0
    .cfi_endproc
.size _start, . - _start

.type clear_bss, @function
clear_bss:
    .cfi_startproc
    address_of x0, bss_start
    address_of x1, bss_end
1:  str xzr, [x0], #8
    cmp x0, x1
    b.lo 1b
    ret
    .cfi_endproc
.size clear_bss, . - clear_bss

// Gigabyte blocks for the devices and for RAM. One table serves both halves of the address space.
.section .data.root_page_table, "aw"
.balign 4096
.global root_page_table
root_page_table:
    .quad 0x0060000000000401, 0x40000705
    .zero 8 * 510
