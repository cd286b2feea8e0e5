/*
 * Calls a function on another stack and comes back through the frame pointer, as Linux on AArch64 does for
 * an interrupt. Two callers take turns at that, with the same stack pointer.
 */

#include "exactly.h"

WORKER(worker);
static _Alignas(16) char other_stack[1024];

void on_stack(unsigned long rounds, void (*function)(unsigned long), char *top);
#ifdef __aarch64__
FUNCTION(on_stack, "stp x29, x30, [sp, -16]!\n mov x29, sp\n mov sp, x2\n blr x1\n"
                   "mov sp, x29\n ldp x29, x30, [sp], 16\n ret\n");
#else
FUNCTION(on_stack, "addi sp, sp, -16\n sd ra, 8(sp)\n sd s0, 0(sp)\n addi s0, sp, 16\n mv sp, a2\n jalr a1\n"
                   "addi sp, s0, -16\n ld ra, 8(sp)\n ld s0, 0(sp)\n addi sp, sp, 16\n ret\n");
#endif

OUT_OF_LINE void borrows(unsigned long rounds)
{
    on_stack(1, worker, other_stack + sizeof other_stack);
    worker(rounds);
    NO_TAIL_CALL();
}

OUT_OF_LINE void first(void)
{
    borrows(100);
    NO_TAIL_CALL();
}

OUT_OF_LINE void second(void)
{
    borrows(300);
    NO_TAIL_CALL();
}

void guest_main(unsigned long cpu)
{
    OPAQUE(cpu);
    for (int round = 0; round < 50; round++) {
        first();
        second();
    }
}
