/* Firmware whose workload lasts for a fixed number of the timer's ticks, however fast its code is.
 * With EXECUTOR, a task runs once a tick, and the rest of the time goes to polling for it. Otherwise
 * packets are sent without a pause until the time is up, with INLINED all in one function.
 * With AUDITS, the task also runs a rare job, and the boot lasts for BOOT_TICKS more ticks. */

#include "board.h"

#ifndef BOOT
#define BOOT 0
#endif
#ifndef ROUNDS
#define ROUNDS 1000
#endif

#ifndef BOOT_TICKS
#define BOOT_TICKS 0
#endif

enum { TICKS = 300, AUDIT_PERIOD = 70 };

#if defined(__aarch64__) || defined(__arm__)
#define WAIT_FOR_EVENT() __asm__ volatile("wfe" ::: "memory")
#else
#define WAIT_FOR_EVENT() __asm__ volatile("" ::: "memory")
#endif
#ifdef INLINED
#define STEP __attribute__((always_inline)) static inline
#else
#define STEP OUT_OF_LINE
#endif

static volatile unsigned ticks;
static void (*volatile ready)(void);

STEP void encode(void)
{
    spin(ROUNDS);
}

STEP void send_packet(void)
{
    encode();
    spin(500);
}

OUT_OF_LINE void audit(void)
{
    spin(10000);
}

OUT_OF_LINE void task(void)
{
    encode();
#ifdef AUDITS
    if (ticks % AUDIT_PERIOD == 0) {
        audit();
    }
#endif
    __asm__ volatile("");
}

void on_tick(void)
{
    ticks = ticks + 1;
    ready = task;
}

OUT_OF_LINE void poll_tasks(void)
{
    void (*next)(void) = ready;
    if (next) {
        ready = 0;
        next();
    }
    __asm__ volatile("");
}

OUT_OF_LINE void run_executor(unsigned end)
{
    while (ticks < end) {
        poll_tasks();
        WAIT_FOR_EVENT();
    }
}

OUT_OF_LINE void upload(unsigned end)
{
    while (ticks < end) {
        send_packet();
    }
}

#ifdef AUDITS
OUT_OF_LINE void await_boot(void)
{
    static volatile unsigned boot_ticks = 1 + BOOT_TICKS;
    while (ticks < boot_ticks) {
    }
}
#endif

void guest_main(unsigned long cpu)
{
    start_timer();
    spin(1000 + BOOT);
#ifdef AUDITS
    await_boot();
#endif
    qperf_workload_start();
#ifdef EXECUTOR
    run_executor(ticks + TICKS);
#else
    upload(ticks + TICKS);
#endif
    qperf_workload_stop();
    OPAQUE(cpu);
}
