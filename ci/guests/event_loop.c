/* A shell for RISC-V whose one loop never halts. As in a scheduler, the same rounds only idle at
 * the prompt, and are a part of the work of a command. */

#include "exactly.h"

WORKER(job);

static volatile unsigned jobs;

OUT_OF_LINE void take_key(char key)
{
    static char first;
    if (key != '\r') {
        first = first ? first : key;
        put_byte(key);
        return;
    }
    print(first == 'e' ? "\r\nqperf 0\r\nsh> " : "\r\n");
    jobs = first == 'e' ? 0 : 40000;
    first = 0;
}

OUT_OF_LINE void run_job(void)
{
    job(50);
    jobs = jobs - 1;
    if (jobs == 0) {
        print("sh> ");
    }
}

void guest_main(unsigned long cpu)
{
    volatile unsigned char *uart = (volatile unsigned char *)0x10000000;
    OPAQUE(cpu);
    print("sh> ");
    for (;;) {
        __asm__ volatile(".rept 40\nnop\n.endr");
        if (jobs != 0) {
            run_job();
        } else if ((uart[5] & 1U) != 0) {
            take_key((char)uart[0]);
        }
    }
}
