/* A program whose entry point is compiled, and starts with a return address into one of its own
 * functions. A kernel that leaves registers alone in exec does that. For RISC-V. */

#include "board.h"

OUT_OF_LINE void program_work(void)
{
    spin(500000);
}

void program_entry(void)
{
    qperf_workload_start();
    program_work();
    qperf_workload_stop();
    power_off();
}

void guest_main(unsigned long cpu)
{
    void (*entry)(void) = program_entry;
    OPAQUE(entry);
    entry();
    OPAQUE(cpu);
}
