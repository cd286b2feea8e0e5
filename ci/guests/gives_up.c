/* Works for LENGTH rounds and exits with STATUS, which alone says whether it did all. For RISC-V. */

#include "board.h"
#include "semihost.h"

#ifndef STATUS
#define STATUS 0
#endif

enum { APPLICATION_EXIT = 0x20026 };

OUT_OF_LINE void work(void)
{
    spin(LENGTH);
}

void guest_main(unsigned long cpu)
{
    static const long reason[] = {APPLICATION_EXIT, STATUS};
    work();
    call_host(HOST_EXIT, reason);
    OPAQUE(cpu);
}
