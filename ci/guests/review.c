/* A small kernel for a pull request to edit. Each line of `checksum` costs its rounds. */

#include "board.h"

OUT_OF_LINE void checksum(unsigned long rounds)
{
    spin(rounds);
    spin(rounds / 4);
    spin(rounds / 8);
    qperf_count("checked", rounds);
}

OUT_OF_LINE void receive(void)
{
    checksum(400000);
    spin(100000);
}

OUT_OF_LINE void reply(void)
{
    spin(3000000);
}

void guest_main(unsigned long cpu)
{
    qperf_workload_start();
    receive();
    reply();
    qperf_workload_stop();
    OPAQUE(cpu);
}
