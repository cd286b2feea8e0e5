# QEMU enters here at the physical address, with translation off.
.section .text.boot, "ax"
.global _start
.type _start, @function
_start:
    .cfi_startproc
    .cfi_undefined 1
    move $fp, $zero
    la.pcrel $sp, boot_stack_top
    bl clear_bss

    # The direct map and the devices are windows, which need no page table.
    li.d $t0, {DIRECT_MAP} | 0x11
    csrwr $t0, 0x180                    # DMW0: cached
    li.d $t0, {DEVICE_MAP} | 0x01
    csrwr $t0, 0x181                    # DMW1: uncached

    la.pcrel $t0, root_page_table
    csrwr $t0, 0x1a                     # PGDH
    li.d $t0, 14 | (11 << 5) | (25 << 10) | (11 << 15)
    csrwr $t0, 0x1c                     # PWCL: two levels of eleven bits
    li.d $t0, 36 | (11 << 6)
    csrwr $t0, 0x1d                     # PWCH: and a third
    li.d $t0, 14
    csrwr $t0, 0x1e                     # STLBPS: 16 KiB pages
    li.d $t0, 14
    csrwr $t0, 0x8e                     # TLBREHI: the same
    la.pcrel $t0, refill_tlb
    csrwr $t0, 0x88                     # TLBRENTRY

    # Until translation is on, the CPU ignores the high bits of an address.
    li.d $t1, {DIRECT_MAP}
    or $sp, $sp, $t1
    la.pcrel $t0, 1f
    or $t0, $t0, $t1
    jr $t0
1:  li.d $t0, 0xb0
    csrwr $t0, 0x0                      # CRMD: paging
    la.pcrel $t0, trap_entry
    csrwr $t0, 0xc                      # EENTRY
    bl {kernel_main}
    break 0
    .cfi_endproc
.size _start, . - _start

.type clear_bss, @function
clear_bss:
    .cfi_startproc
    la.pcrel $t0, bss_start
    la.pcrel $t1, bss_end
1:  st.d $zero, $t0, 0
    addi.d $t0, $t0, 8
    bltu $t0, $t1, 1b
    ret
    .cfi_endproc
.size clear_bss, . - clear_bss

.section .bss.root_page_table, "aw", @nobits
.balign 16384
.global root_page_table
root_page_table:
    .zero 16384
