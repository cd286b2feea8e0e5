/* Entries as small kernels write them: naked functions, and jumps into C. For riscv64. */

#include "board.h"

enum { ROUNDS = 1000, ECALL_BYTES = 4 };

OUT_OF_LINE void work(void)
{
    spin(ROUNDS);
}

OUT_OF_LINE void skip_the_ecall(void)
{
    unsigned long next = 0;
    __asm__ volatile("csrr %0, mepc" : "=r"(next));
    work();
    __asm__ volatile("csrw mepc, %0" : : "r"(next + ECALL_BYTES));
}

/* The compiler's unwind table says that these have no frame. */
__attribute__((naked)) void with_a_hidden_frame(void)
{
    __asm__("addi sp, sp, -16\n sd ra, 8(sp)\n call work\n ld ra, 8(sp)\n addi sp, sp, 16\n ret");
}

__attribute__((naked, aligned(4))) void calling_vector(void)
{
    __asm__("addi sp, sp, -16\n sd ra, 8(sp)\n call skip_the_ecall\n"
            "ld ra, 8(sp)\n addi sp, sp, 16\n mret");
}

OUT_OF_LINE void last_handler(void)
{
    unsigned long interrupted = 0;
    __asm__ volatile("csrr %0, mepc" : "=r"(interrupted));
    work();
    power_off();
}

/* The return address that each jump leaves is no one's. */
__attribute__((naked, aligned(4))) void jumping_vector(void)
{
    __asm__("li ra, 0x1234\n la t1, last_handler\n jr t1");
}

static inline void trap_to(void (*vector)(void))
{
    __asm__ volatile("csrw mtvec, %0\n ecall" : : "r"(vector) : "a0", "a1", "a2", "memory");
}

OUT_OF_LINE void kernel_main(void)
{
    with_a_hidden_frame();
    trap_to(calling_vector);
    trap_to(jumping_vector);
    power_off();
}

void guest_main(unsigned long cpu)
{
    OPAQUE(cpu);
    __asm__ volatile("li ra, 0x1234\n j kernel_main");
}
