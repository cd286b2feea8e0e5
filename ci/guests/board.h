/* What every known-answer guest gets from its board, and must give it. */

#ifndef BOARD_H
#define BOARD_H

#include <qperf.h>

/* The board powers off when this returns. */
void guest_main(unsigned long cpu);
/* Called about once in 20,000 instructions under -icount, after start_timer. */
void on_tick(void);

void put_byte(int byte);
void start_timer(void);
/* Makes another vCPU call guest_main. Cortex-M has no other. */
void start_cpu(unsigned long cpu);
__attribute__((noreturn)) void power_off(void);

#define OUT_OF_LINE __attribute__((noinline))
/* Keeps a call from becoming a jump, and a value from being worked out in advance. */
#define OPAQUE(value) __asm__ volatile("" : "+r"(value))

static inline void print(const char *text)
{
    for (; *text != '\0'; text++) {
        put_byte((unsigned char)*text);
    }
}

__attribute__((always_inline)) static inline void spin(unsigned long rounds)
{
    for (; rounds > 0; rounds--) {
        OPAQUE(rounds);
    }
}

#endif
