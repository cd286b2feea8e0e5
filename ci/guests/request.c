/* Serves one request in a million rounds, and MORE. BOOT rounds come before it. */

#include "board.h"

#ifndef MORE
#define MORE 0
#endif
#ifndef BOOT
#define BOOT 0
#endif

/* These are data, so that the code is the same whatever they are. */
static const volatile unsigned long more = MORE;
static const volatile unsigned long boot = BOOT;

OUT_OF_LINE void checksum(void)
{
    spin(100000 + more);
}

OUT_OF_LINE void parse(void)
{
    checksum();
    spin(100000);
}

OUT_OF_LINE void reply(void)
{
    spin(800000);
}

void guest_main(unsigned long cpu)
{
    spin(boot);
    qperf_workload_start();
    parse();
    reply();
    qperf_workload_stop();
    OPAQUE(cpu);
}
