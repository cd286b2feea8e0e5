/* Two callers share `copy`. Each macro makes one edit, which a comparison must blame on its line. */
#include "board.h"

#ifndef READS_IN_ALL
#define READS_IN_ALL 100
#endif

static volatile unsigned long sink;

OUT_OF_LINE void copy(unsigned long words)
{
    spin(words);
#ifdef SLOWER_COPY
    for (int round = 0; round < 20; round++) { sink = 1; }
#endif
}

OUT_OF_LINE void read_file(void)
{
    copy(200);
    sink = 2;
}

OUT_OF_LINE void write_file(void)
{
    copy(10);
#ifdef EXTRA_CALL
    copy(30);
#endif
    sink = 3;
}

void guest_main(unsigned long cpu)
{
    qperf_workload_start();
    for (unsigned long round = 0; round < READS_IN_ALL; round++) {
        OPAQUE(round);
        read_file();
    }
    for (unsigned long round = 0; round < 50; round++) {
        OPAQUE(round);
        write_file();
    }
    qperf_workload_stop();
    OPAQUE(cpu);
}
