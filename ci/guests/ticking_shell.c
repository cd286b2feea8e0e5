/* A shell that notes when each key arrives, and never powers off. Each `w` in a command runs `work`
 * once, for 2 * LENGTH instructions. For riscv64; waiting.h has the ways to wait for a key. */

#include "waiting.h"

enum { UART_SOURCE = 10, INTERRUPT_ENABLE = 1, LINE_STATUS = 5, DATA_READY = 1, RING = 64 };

#define UART ((volatile unsigned char *)0x10000000)

static volatile char ring[RING];
static volatile unsigned received;

static void serve_device(void)
{
    while ((UART[LINE_STATUS] & DATA_READY) != 0) {
        ring[received % RING] = (char)UART[0];
        received++;
    }
}

static char next_key(void)
{
    static unsigned taken;
    await_count(&received, taken + 1);
    return ring[taken++ % RING];
}

OUT_OF_LINE void work(void)
{
    spin(LENGTH);
}

void guest_main(unsigned long cpu)
{
    UART[INTERRUPT_ENABLE] = DATA_READY;
    start_interrupts(UART_SOURCE);
    OPAQUE(cpu);
    for (;;) {
        print("sh> ");
        unsigned times = 0;
        for (char key = next_key(); key != '\r' && key != '\n'; key = next_key()) {
            put_byte(key);
            times += key == 'w';
        }
        print("\r\n");
        spin(CUT_MARGIN);
        for (; times > 0; times--) {
            work();
        }
        testify();
    }
}
