/* Known numbers of device accesses, calls and allocated bytes, in two tasks. */

#include "board.h"

OUT_OF_LINE unsigned long allocate(unsigned long alignment, unsigned long size)
{
    OPAQUE(size);
    qperf_count("allocated", size);
    return alignment + size;
}

static inline __attribute__((always_inline)) void only_inlined(void)
{
    spin(10);
}

/* 1,000 calls for 24,000 bytes. */
OUT_OF_LINE void small_objects(void)
{
    for (int index = 0; index < 1000; index++) {
        allocate(8, 24);
    }
    only_inlined();
}

/* 100 calls for 4,096 × 5,050 bytes. */
OUT_OF_LINE void growing_buffers(void)
{
    for (unsigned long pages = 1; pages <= 100; pages++) {
        allocate(4096, 4096 * pages);
    }
    spin(1);
}

/* 300 stores to the UART. */
OUT_OF_LINE void chatter(void)
{
    for (int index = 0; index < 300; index++) {
        put_byte('.');
    }
    spin(1);
}

#if defined(__x86_64__) || defined(__i386__)
/* 50 reads of the UART's status in one instruction, then 20 of the HPET's counter. */
OUT_OF_LINE void read_devices(void)
{
    static char bytes[50];
    char *next = bytes;
    unsigned long count = sizeof bytes;
    __asm__ volatile("rep insb" : "+D"(next), "+c"(count) : "d"(0x3fd) : "memory");
    for (int index = 0; index < 20; index++) {
        (void)*(volatile unsigned *)0xfed000f0;
    }
}
#endif

void guest_main(unsigned long cpu)
{
    qperf_workload_start();
    qperf_task_switch(7, "small; 1");
    small_objects();
    qperf_task_switch(8, "large");
    growing_buffers();
    chatter();
#if defined(__x86_64__) || defined(__i386__)
    read_devices();
#endif
    qperf_workload_stop();
    print("\nQPERF_METRIC blk reads=1 kicks=2\n[ 1.5] \033[32mQPERF_METRIC blk reads=" READS "\033[0m\r\n");
    OPAQUE(cpu);
}
