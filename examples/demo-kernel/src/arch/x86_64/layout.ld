/* The compiler's kernel code model wants the top two gigabytes. */
LOAD_ADDRESS = 0x200000;
DIRECT_MAP = 0xffffffff80000000;
