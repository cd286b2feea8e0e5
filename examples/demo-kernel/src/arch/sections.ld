/* The kernel is loaded at LOAD_ADDRESS and runs DIRECT_MAP above it. Each architecture's layout.ld
 * sets the two. */

_start_physical = ABSOLUTE(_start - DIRECT_MAP);
ENTRY(_start_physical)

SECTIONS {
    . = DIRECT_MAP + LOAD_ADDRESS;

    .text : AT(ADDR(.text) - DIRECT_MAP) {
        KEEP(*(.text.boot))
        *(.text .text.*)
    }

    . = ALIGN(4K);
    .note : AT(ADDR(.note) - DIRECT_MAP) { KEEP(*(.note.Xen)) }
    .rodata : AT(ADDR(.rodata) - DIRECT_MAP) { *(.rodata .rodata.* .srodata .srodata.*) }
    /* The kernel never unwinds, but qperf walks stacks with this and with .debug_frame. */
    .eh_frame_hdr : AT(ADDR(.eh_frame_hdr) - DIRECT_MAP) { *(.eh_frame_hdr) }
    .eh_frame : AT(ADDR(.eh_frame) - DIRECT_MAP) { KEEP(*(.eh_frame)) }

    . = ALIGN(4K);
    .got : AT(ADDR(.got) - DIRECT_MAP) { *(.got .got.*) }
    .data : AT(ADDR(.data) - DIRECT_MAP) { *(.data .data.* .sdata .sdata.*) }

    . = ALIGN(4K);
    .bss : AT(ADDR(.bss) - DIRECT_MAP) {
        bss_start = .;
        *(.bss .bss.* .sbss .sbss.*)
        . = ALIGN(4K) + 64K;
        boot_stack_top = .;
        bss_end = .;
    }
}
