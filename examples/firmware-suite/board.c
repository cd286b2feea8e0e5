/* Starts a Cortex-M under QEMU, and reaches the console and the exit by semihosting. */

#include "board.h"

enum { WRITE_TEXT = 0x04, EXIT = 0x18 };
enum { EXIT_SUCCEEDED = 0x20026, EXIT_FAILED = 0x20023 };

static void call_host(unsigned long operation, unsigned long argument)
{
    register unsigned long first __asm__("r0") = operation;
    register unsigned long second __asm__("r1") = argument;
    __asm__ volatile("bkpt 0xab" : "+r"(first) : "r"(second) : "memory");
}

void print(const char *text)
{
    call_host(WRITE_TEXT, (unsigned long)text);
}

void reset(void)
{
    call_host(EXIT, run_suite() ? EXIT_SUCCEEDED : EXIT_FAILED);
}

extern char stack_top[];

__attribute__((section(".vectors"), used)) static const struct {
    void *stack;
    void (*reset)(void);
} vectors = {stack_top, reset};
