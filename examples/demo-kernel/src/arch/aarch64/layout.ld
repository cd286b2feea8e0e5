/* QEMU puts the device tree at the start of RAM. */
LOAD_ADDRESS = 0x40200000;
DIRECT_MAP = 0xffffff8000000000;
