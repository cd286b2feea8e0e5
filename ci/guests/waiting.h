/* Waits for a device on RISC-V's virt board, under a timer tick. The guest polls, or with
 * -DBY_INTERRUPT sleeps in wfi. -DTICKLESS leaves only the device to wake it. Other boards poll. */

#ifndef WAITING_H
#define WAITING_H

#include "board.h"
#include "witness.h"

/* Takes what the device has to give. It is called from the polling loop, or from the interrupt. */
static void serve_device(void);

#ifdef __riscv

enum { INTERRUPTS_ON = 8, TIMER_INTERRUPT = 0x80, DEVICE_INTERRUPT = 0x800 };

#define MTIME (*(volatile unsigned long *)0x200bff8)
#define PLIC_PRIORITIES ((volatile unsigned *)0xc000000)
#define PLIC_ENABLED ((volatile unsigned *)0xc002000)
#define PLIC_CLAIM (*(volatile unsigned *)0xc200004)

static inline unsigned long now(void)
{
    return MTIME;
}

/* The board calls this for every interrupt. */
void on_tick(void) /* NOLINT(misc-definitions-in-headers): a guest is one source file. */
{
    unsigned source = PLIC_CLAIM;
    if (source != 0) {
        serve_device();
        PLIC_CLAIM = source;
    }
}

static inline void start_interrupts(unsigned source)
{
    start_timer();
#ifdef BY_INTERRUPT
    PLIC_PRIORITIES[source] = 1;
    PLIC_ENABLED[source / 32] = 1U << source % 32;
    __asm__ volatile("csrs mie, %0" : : "r"(DEVICE_INTERRUPT));
#endif
#ifdef TICKLESS
    __asm__ volatile("csrc mie, %0" : : "r"(TIMER_INTERRUPT));
#endif
    OPAQUE(source);
}

#else

static inline unsigned long now(void)
{
    return __builtin_readcyclecounter();
}

static inline void start_interrupts(unsigned source)
{
    OPAQUE(source);
}

#endif

/* Returns once serve_device has raised the count this far. */
OUT_OF_LINE static void await_count(const volatile unsigned *count, unsigned wanted)
{
    while (*count < wanted) {
#ifdef BY_INTERRUPT
        /* An interrupt that came between the test and the wfi would be slept through. */
        __asm__ volatile("csrc mstatus, %0" : : "r"(INTERRUPTS_ON) : "memory");
        if (*count < wanted) {
            __asm__ volatile("wfi");
        }
        __asm__ volatile("csrs mstatus, %0" : : "r"(INTERRUPTS_ON) : "memory");
#else
        serve_device();
        spin(50);
#endif
    }
    witness(now());
}

#endif
