/* Two callers share `copy`, and `walk_tree` recurses. Each macro makes one edit, which a comparison must blame on its line. */
#include "board.h"

#ifndef READS_IN_ALL
#define READS_IN_ALL 100
#endif

#ifndef DEPTH
#define DEPTH 6
#endif

static volatile unsigned long sink;

OUT_OF_LINE void walk_tree(unsigned long depth) /* NOLINT(misc-no-recursion) */
{
    for (int child = 0; depth > 0 && child < 2; child++) {
        OPAQUE(child);
        walk_tree(depth - 1);
    }
}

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
    walk_tree(DEPTH);
    qperf_workload_stop();
    OPAQUE(cpu);
}
