/* QEMU puts its boot information in the first two megabytes. */
LOAD_ADDRESS = 0x200000;
DIRECT_MAP = 0x9000000000000000;
