/* Three phases of known length, which markers, hooks or functions can cut. The workload prints
 * nothing but its stop marker. With SEMIHOSTED, each text is sent in one call. */

#include "board.h"

#ifdef SEMIHOSTED
#include "semihost.h"
#define print(text) call_host(HOST_WRITE_TEXT, text)
#endif

#ifdef LATE_UART
/* That of QEMU's sifive_u board, on which the guest cannot power off. */
#define WORKLOAD_ROUNDS 20000000
#define print print_late
static void print_late(const char *text)
{
    volatile int *transmit = (volatile int *)0x10010000;
    transmit[2] = 1;
    for (; *text != '\0'; text++) {
        while (*transmit < 0) {
        }
        *transmit = (unsigned char)*text;
    }
}
#else
#define WORKLOAD_ROUNDS 200000
#endif

#ifndef BOOT_ROUNDS
#define BOOT_ROUNDS 300000
#endif

#define PHASE(name, rounds)                                                                        \
    OUT_OF_LINE void name(void)                                                                    \
    {                                                                                              \
        spin(rounds);                                                                              \
    }

PHASE(boot_work, BOOT_ROUNDS)
PHASE(measured_work, WORKLOAD_ROUNDS)
PHASE(late_work, 100000)

void guest_main(unsigned long cpu)
{
#ifdef LATE_UART
    while (cpu != 0) {
        __asm__ volatile("wfi");
    }
#endif
    print("G is not it\n");
    boot_work();
#ifdef HOOKED
    qperf_workload_start();
#endif
    print("GO");
    measured_work();
    print("END");
#ifdef HOOKED
    qperf_workload_stop();
#endif
    late_work();
    OPAQUE(cpu);
}
