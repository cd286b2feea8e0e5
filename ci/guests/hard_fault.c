/* Works, faults and works again. For Cortex-M.
 *
 * FAULT    is the instruction that faults.
 * HANDLER  names the function that handles it.
 * USAGE    enables UsageFault, so that an undefined instruction does not become a HardFault.
 */

#include "board.h"

#ifndef FAULT
#define FAULT "udf 0"
#endif
#ifndef HANDLER
#define HANDLER spins
#endif
#ifndef USAGE
#define USAGE 0
#endif

#define VECTOR_TABLE_OFFSET (*(volatile unsigned long *)0xe000ed08)
#define HANDLER_CONTROL (*(volatile unsigned long *)0xe000ed24)
enum { HARD_FAULT = 3, USAGE_FAULT = 6, USAGE_FAULT_ON = 1 << 18, STACKED_PC = 6, HOST_WRITE_TEXT = 4 };
/* Together, these recoveries take longer than a handler may. */
enum { FAULTS = 3, RECOVERY_ROUNDS = 20000000 };

OUT_OF_LINE void work(void)
{
    spin(100000);
}

void spins(void)
{
    for (;;) {
        __asm__ volatile("");
    }
}

void sleeps(void)
{
    for (;;) {
        __asm__ volatile("wfi");
    }
}

void blinks(void)
{
    for (;;) {
        work();
    }
}

/* The instruction then faults again. */
void returns(void)
{
}

void skip_instruction(unsigned long *frame)
{
    spin(RECOVERY_ROUNDS);
    frame[STACKED_PC] += 2;
}

__attribute__((naked)) void recovers(void)
{
    __asm__ volatile("mov r0, sp\n b skip_instruction");
}

/* Its arguments are those of a semihosting call. */
__attribute__((naked)) OUT_OF_LINE void fault(__attribute__((unused)) long call, __attribute__((unused)) const char *text)
{
    __asm__ volatile(FAULT "\n bx lr");
}

void guest_main(unsigned long cpu)
{
    __attribute__((aligned(512))) static void (*volatile vectors[16])(void);
    vectors[HARD_FAULT] = HANDLER;
    vectors[USAGE_FAULT] = HANDLER;
    VECTOR_TABLE_OFFSET = (unsigned long)vectors;
    HANDLER_CONTROL = USAGE ? USAGE_FAULT_ON : 0;
    work();
    for (int count = 0; count < FAULTS; count++) {
        fault(HOST_WRITE_TEXT, "through the host\n");
        OPAQUE(count);
    }
    work();
    OPAQUE(cpu);
}
