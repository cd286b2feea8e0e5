/*
 * Two programs that run in turn: the outer one starts the INNER one at a lower privilege level, or in the
 * Non-secure state, and serves its calls. On RISC-V both run at the same addresses.
 */

#include "exactly.h"

enum { CALLS = 50, INNER_ROUNDS = 3000, OUTER_ROUNDS = 1000 };

#ifdef INNER
WORKER(compute);

OUT_OF_LINE void request(unsigned long gate, unsigned long is_last)
{
#ifdef __riscv
    register unsigned long argument __asm__("a0") = is_last;
    __asm__ volatile("ecall" : "+r"(argument) : "r"(gate) : "memory", "ra", "t0", "t1", "a1", "a2", "a3", "a4", "a5");
#else
    ((void (*)(unsigned long))gate)(is_last);
#endif
    NO_TAIL_CALL();
}

OUT_OF_LINE void guest_main(unsigned long gate)
{
    for (int call = 1; call <= CALLS; call++) {
        compute(INNER_ROUNDS);
        request(gate, call == CALLS);
    }
}

/* The Non-secure program starts here. */
void enter(unsigned long gate)
{
    guest_main(gate);
    NO_TAIL_CALL();
}
#else
WORKER(protect);

OUT_OF_LINE void serve(unsigned long is_last)
{
    protect(OUTER_ROUNDS);
    if (is_last) {
        power_off();
    }
}

#ifdef __riscv
FUNCTION(gate, "csrrw sp, mscratch, sp\n call serve\n csrr t0, mepc\n addi t0, t0, 4\n csrw mepc, t0\n csrrw sp, mscratch, sp\n mret\n");
void gate(void);

/* The inner program is loaded 4 MiB above this one, and mapped where this one is. */
void guest_main(unsigned long entry)
{
    static _Alignas(4096) unsigned long tables[2][512], stack[512];
    const unsigned long code = 0x80000000;
    tables[0][2] = (unsigned long)tables[1] >> 2 | 1;
    tables[1][0] = (code + (4 << 20)) >> 2 | 0xcf;
    tables[1][1] = (code + (6 << 20)) >> 2 | 0xcf;
    /* The board's start-up code begins by reading a register of machine mode. */
    entry = code + 4;
    __asm__ volatile("csrw pmpaddr0, %0\n csrw pmpcfg0, %1" ::"r"(-1L), "r"(0x1f));
    __asm__ volatile("csrw mtvec, %0\n csrw mscratch, %1" ::"r"(gate), "r"(stack + 512));
    __asm__ volatile("csrw satp, %0\n csrw mepc, %1" ::"r"(8UL << 60 | (unsigned long)tables >> 12), "r"(entry));
    __asm__ volatile("csrs mstatus, %0\n li a0, 0\n mret" ::"r"(1 << 11) : "a0");
}
#else
__asm__(".arch armv8-m.main\n.text\n.balign 32\n.thumb_func\n.type gate, %function\n"
        "gate: sg\n push {r4, lr}\n bl serve\n pop {r4, lr}\n bxns lr\n.size gate, . - gate\n.balign 32\n");
void gate(void);

#define REGISTER(address) (*(volatile unsigned long *)(address))

static void set_region(unsigned long number, unsigned long first, unsigned long last)
{
    REGISTER(0xe000edd8) = number;
    REGISTER(0xe000eddc) = first;
    REGISTER(0xe000ede0) = last;
}

/* On mps2-an505, the upper half of the first SSRAM becomes Non-secure, and `gate` may be called from there. */
void guest_main(unsigned long cpu)
{
    const unsigned long controller = 0x58007000;
    const unsigned long words = REGISTER(controller + 0x10) + 1;
    for (unsigned long index = words / 2; index < words; index++) {
        REGISTER(controller + 0x18) = index;
        REGISTER(controller + 0x1c) = ~0UL;
    }
    REGISTER(0x50080014) = 1;
    set_region(0, 0x200000, 0x3fffe1);
    set_region(1, (unsigned long)gate & ~31UL, ((unsigned long)gate & ~31UL) | 3);
    REGISTER(0xe000edd0) = 1;
    __asm__ volatile("dsb\n isb\n msr msp_ns, %0\n mov r0, %1\n blxns %2" ::"r"(0x400000), "r"(gate), "r"(ENTRY & ~1) : "r0", "lr");
    OPAQUE(cpu);
}
#endif
#endif
