/*
 * Calls that pass through thunks. On x86_64 they are retpolines: the compiler's own, and one inside the
 * caller as GCC makes it. Elsewhere the linker adds a veneer for a function that is far away.
 */

#include "exactly.h"

enum { CALLS = 20000 };

WORKER(on_event);

#ifdef __x86_64__
FUNCTION(call_inline, "mov %rsi, %rax\n jmp 3f\n 1: call 2f\n 4: pause\n lfence\n jmp 4b\n 2: mov %rax, (%rsp)\n ret\n 3: call 1b\n"
                      "call 6f\n 5: pause\n lfence\n jmp 5b\n 6: lea 8(%rsp), %rsp\n ret\n");
void call_inline(unsigned long rounds, void (*function)(unsigned long));
#else
/* This is what a linker names and writes for a call that is out of range. */
FUNCTION(__on_event_veneer, "nop\n nop\n" JUMP "on_event\n");
void __on_event_veneer(unsigned long rounds); /* NOLINT(bugprone-reserved-identifier) */
#endif

OUT_OF_LINE void dispatch(void)
{
#ifdef __x86_64__
    static void (*volatile handler)(unsigned long) = on_event;
    handler(3);
    call_inline(3, on_event);
#else
    __on_event_veneer(3);
    __on_event_veneer(3);
#endif
    NO_TAIL_CALL();
}

void guest_main(unsigned long cpu)
{
    for (int call = 0; call < CALLS; call++) {
        dispatch();
    }
    OPAQUE(cpu);
}
