/* These regions fit every Cortex-M board of the matrix. */
MEMORY
{
    FLASH (rx) : ORIGIN = 0, LENGTH = 256K
    RAM (rw) : ORIGIN = 0x20000000, LENGTH = 16K
}

ENTRY(reset)
stack_top = ORIGIN(RAM) + LENGTH(RAM);

SECTIONS
{
    .text : { KEEP(*(.vectors)) *(.text*) *(.rodata*) } > FLASH
    /* QEMU loads the data into RAM and clears the rest, so the start-up code does neither. */
    .data : { *(.data*) *(.bss*) *(COMMON) } > RAM
}
