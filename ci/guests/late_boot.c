/* A shell whose prompt appears while a second vCPU still runs a self-test of SELF_TEST rounds. Any
 * command runs `work`. The first vCPU halts between its looks at the UART. With ALL_BUSY, it halts during
 * the boot, and then polls without a halt until the self-test has ended. With POLLS, it never halts.
 * For riscv64 and aarch64. */

#include "board.h"

#ifndef ALL_BUSY
#define ALL_BUSY 0
#endif
#ifndef POLLS
#define POLLS 0
#endif
#ifndef SELF_TEST
#define SELF_TEST 100000000
#endif

#ifdef __riscv

#define UART ((volatile unsigned char *)0x10000000)
#define HAS_KEY ((UART[5] & 1) != 0)

/* Halts for 2 ms. The timer's interrupt ends the halt, but is masked and so never taken. */
static void halt(void)
{
    __asm__ volatile("csrci mstatus, 8");
    *(volatile unsigned long *)0x2004000 = *(volatile unsigned long *)0x200bff8 + 20000;
    __asm__ volatile("wfi");
}

#else

#define UART ((volatile unsigned *)0x9000000)
#define HAS_KEY ((UART[6] & 0x10) == 0)

static void halt(void)
{
    __asm__ volatile("msr daifset, #2\n msr cntv_tval_el0, %0\n wfi" : : "r"(125000UL));
}

#endif

static volatile int has_tested;

static int next_key(void)
{
    while (!HAS_KEY) {
        if (!POLLS && (!ALL_BUSY || has_tested)) {
            halt();
        }
    }
    return (int)(UART[0] & 0xff);
}

OUT_OF_LINE void self_test(void)
{
    spin(SELF_TEST);
    has_tested = 1;
}

OUT_OF_LINE void work(void)
{
    spin(500000);
}

void guest_main(unsigned long cpu)
{
    if (cpu != 0) {
        self_test();
        for (;;) {
            __asm__ volatile("wfi");
        }
    }
    if (!POLLS) {
        start_timer();
    }
    for (int nap = 0; nap < 40 * ALL_BUSY; nap++) {
        halt();
    }
    start_cpu(1);
    for (;;) {
        print("sh> ");
        for (int key = next_key(); key != '\r'; key = next_key()) {
            put_byte(key);
        }
        print("\r\n");
        work();
    }
}
