/* OpenSBI has the first two megabytes of RAM. */
LOAD_ADDRESS = 0x80200000;
DIRECT_MAP = 0xffffffc000000000;
