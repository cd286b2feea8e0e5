ENTRY(_start)

SECTIONS {
    . = 0x80000000;
    .text : { *(.text.start) *(.text .text.*) }
    .rodata : { *(.rodata .rodata.* .srodata .srodata.*) }
    .stack (NOLOAD) : ALIGN(16) { . += 16K; stack_top = .; }
}
