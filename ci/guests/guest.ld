/* CODE and DATA come from the command line. DATA is zero where data follows the code. */
ENTRY(_start)

SECTIONS {
    . = CODE;
    .text : { KEEP(*(.text.start)) *(.text .text.*) }
    .note : { KEEP(*(.note.Xen)) }
    .rodata : { *(.rodata .rodata.* .srodata .srodata.*) }
    .eh_frame : { KEEP(*(.eh_frame)) }
    image_end = .;
    . = DATA != 0 ? DATA : ALIGN(4096);
    .data : { *(.data .data.* .sdata .sdata.* .got) }
    .bss (NOLOAD) : {
        *(.bss .bss.* .sbss .sbss.*)
        . = ALIGN(16) + (DATA != 0 ? 32K : 2M);
        stack_top = .;
    }
    /DISCARD/ : { *(.ARM.exidx .ARM.exidx.*) }
}

PROVIDE(on_tick = power_off);
/* A guest that names this symbol defines `room`. */
PROVIDE(stack_limit = stack_top - room);
/* Only the discarded tables name these. */
PROVIDE(__aeabi_unwind_cpp_pr0 = 0);
PROVIDE(__aeabi_unwind_cpp_pr1 = 0);
