/* Makes system calls whose entry code keeps the caller's stack pointer in a variable. For x86_64. */

#include "board.h"

#define EFER 0xc0000080U
#define STAR 0xc0000081U
#define LSTAR 0xc0000082U

unsigned long caller_stack, kernel_stack[512];

/* The caller is kernel code too, so a jump returns to it. */
void enter_kernel(void);
__asm__(".text\nenter_kernel:\n mov %rsp, caller_stack\n mov $kernel_stack + 1024, %rsp\n"
        "mov %rcx, %rbx\n call serve\n mov caller_stack, %rsp\n jmp *%rbx\n");

static inline void write_model_register(unsigned number, unsigned long value)
{
    __asm__ volatile("wrmsr" : : "c"(number), "a"(value), "d"(value >> 32U));
}

void serve(void)
{
    spin(5000);
}

OUT_OF_LINE void ask(void)
{
    __asm__ volatile("syscall" : : : "rax", "rbx", "rcx", "rdx", "rsi", "rdi", "r11", "memory");
}

void guest_main(unsigned long cpu)
{
    /* Long mode stays on, and the code segment stays the board's. */
    write_model_register(EFER, 0x501);
    write_model_register(STAR, 8UL << 32U);
    write_model_register(LSTAR, (unsigned long)enter_kernel);
    for (int round = 0; round < 100; round++) {
        ask();
    }
    OPAQUE(cpu);
}
