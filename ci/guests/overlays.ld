/* The layout of `overlays.c`. Both overlays run at `window`, and are stored after the code. */
ENTRY(_start)

SECTIONS {
    . = CODE;
    .text : { KEEP(*(.text.start)) *(.text .text.*) }
    .note : { KEEP(*(.note.Xen)) }
    first_copy = ALIGN(16);
    window = DATA != 0 ? DATA : CODE + 64K;
    OVERLAY window : AT(first_copy) { .first { KEEP(*(.first)) } .second { KEEP(*(.second)) } }
    second_copy = LOADADDR(.second);
    end_of_copies = second_copy + SIZEOF(.second);
    .data window + 4K : AT(window + 4K) { *(.data .data.*) }
    stack_top = window + 32K;
    /DISCARD/ : { *(.ARM.exidx .ARM.exidx.* .eh_frame) }
}

PROVIDE(on_tick = power_off);
PROVIDE(__aeabi_unwind_cpp_pr0 = 0);
