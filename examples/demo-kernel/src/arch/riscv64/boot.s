# OpenSBI enters here in supervisor mode, at the physical address, with paging off.
.section .text.boot, "ax"
.global _start
.type _start, @function
_start:
    .cfi_startproc
    .cfi_undefined ra
    li fp, 0
    lla sp, boot_stack_top
    call clear_bss

    lla t0, root_page_table
    srli t0, t0, 12
    li t1, 8 << 60                      # Sv39
    or t0, t0, t1
    csrw satp, t0
    sfence.vma

    li t1, {DIRECT_MAP}
    add sp, sp, t1
    lla t2, 1f
    add t2, t2, t1
    jr t2
1:  lla t0, trap_entry
    csrw stvec, t0
    call {kernel_main}
    unimp
    .cfi_endproc
.size _start, . - _start

.type clear_bss, @function
clear_bss:
    .cfi_startproc
    lla t0, bss_start
    lla t1, bss_end
1:  sd zero, (t0)
    addi t0, t0, 8
    bltu t0, t1, 1b
    ret
    .cfi_endproc
.size clear_bss, . - clear_bss

# Gigabyte pages: RAM where it is, then the devices and RAM in the direct map.
.section .data.root_page_table, "aw"
.balign 4096
.global root_page_table
root_page_table:
    .zero 8 * 2
    .quad (0x80000000 >> 2) | 0xcf
    .zero 8 * 253
    .quad 0xc7, 0, (0x80000000 >> 2) | 0xcf
    .zero 8 * 253
