/* Three phases of known length, which markers, hooks or functions can cut. The workload prints
 * nothing but its stop marker. With SEMIHOSTED, each text is sent in one call. */

#include "board.h"

#ifdef SEMIHOSTED
#include "semihost.h"
#define print(text) call_host(HOST_WRITE_TEXT, text)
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
PHASE(measured_work, 200000)
PHASE(late_work, 100000)

void guest_main(unsigned long cpu)
{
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
