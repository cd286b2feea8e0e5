/* A dispatcher of system calls, by a table or with AS_SWITCH by a `switch` whose handlers are inlined. */

#include "exactly.h"

WORKER(work);
WORKER(check_caller);

#ifdef AS_SWITCH
#define HANDLER __attribute__((always_inline)) static inline
#else
#define HANDLER OUT_OF_LINE
#endif

HANDLER void sys_read(void)
{
    work(100);
    NO_TAIL_CALL();
}

HANDLER void sys_write(void)
{
    work(200);
    work(1);
    NO_TAIL_CALL();
}

HANDLER void do_sleep(void)
{
    check_caller(2);
    work(300);
    NO_TAIL_CALL();
}

OUT_OF_LINE void system_call(unsigned long number)
{
    check_caller(1);
#ifdef AS_SWITCH
    if (number == 0) {
        sys_read();
    } else if (number == 1) {
        sys_write();
    } else {
        do_sleep();
    }
#else
    static void (*const volatile table[])(void) = {sys_read, sys_write, do_sleep};
    table[number]();
#endif
}

void guest_main(unsigned long cpu)
{
    for (unsigned long call = 0; call < 30; call++) {
        unsigned long number = call % 3;
        OPAQUE(number);
        system_call(number);
        work(number + 1);
    }
    OPAQUE(cpu);
}
