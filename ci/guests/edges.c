/* Stacks that end badly, or not for a long time. For riscv64. */

#include "board.h"

enum { DEPTH = 10000, ROUNDS = 200000, LINE_STATUS = 5, DATA_READY = 1, LOOPBACK = 0x10, MODEM_CONTROL = 4 };

OUT_OF_LINE unsigned long recurse(unsigned long depth) /* NOLINT(misc-no-recursion) */
{
    if (depth == 0) {
        spin(ROUNDS);
        return 0;
    }
    depth = recurse(depth - 1);
    OPAQUE(depth);
    return depth;
}

OUT_OF_LINE void under_a_bad_frame(void)
{
    spin(ROUNDS);
}

/*
 * Calls under_a_bad_frame with this frame pointer. It hides the stack pointer in another register
 * meanwhile, so that nothing but the frame pointer leads on. Its label has no type and no size.
 */
void with_frame_pointer(const void *frame_pointer);
__asm__(".text\n"
        "with_frame_pointer:\n"
        "addi sp, sp, -32\n sd ra, 0(sp)\n sd s0, 8(sp)\n sd s1, 16(sp)\n"
        "not s1, sp\n andi sp, sp, -64\n mv s0, a0\n"
        ".Lcall: call under_a_bad_frame\n"
        ".Lafter:\n"
        "not sp, s1\n ld ra, 0(sp)\n ld s0, 8(sp)\n ld s1, 16(sp)\n addi sp, sp, 32\n ret\n"
        ".section .rodata\n.balign 8\nafter_the_bad_call: .dword .Lafter\n.text\n");
extern const void *const after_the_bad_call;

OUT_OF_LINE static void frame_that_points_to_itself(void)
{
    const void *volatile record[2];
    record[0] = (const void *)&record[2];
    record[1] = after_the_bad_call;
    with_frame_pointer((const void *)&record[2]);
}

/* A byte waits in the UART, and any read of its registers would take it. */
OUT_OF_LINE static void frame_in_a_device(void)
{
    volatile unsigned char *uart = (unsigned char *)0x10000000;
    uart[MODEM_CONTROL] = LOOPBACK;
    uart[0] = 'x';
    with_frame_pointer((const void *)0x10000010);
    int is_untouched = (uart[LINE_STATUS] & DATA_READY) != 0 && uart[0] == 'x';
    uart[MODEM_CONTROL] = 0;
    print(is_untouched ? "the device is untouched\n" : "the device was read\n");
}

OUT_OF_LINE __attribute__((noreturn)) void never_returns(void)
{
    spin(ROUNDS);
    power_off();
}

/* Its return address is the first byte of the next function. */
OUT_OF_LINE void ends_in_a_call(void)
{
    never_returns();
}

void guest_main(unsigned long cpu)
{
    OPAQUE(cpu);
    recurse(DEPTH);
    frame_that_points_to_itself();
    frame_in_a_device();
    ends_in_a_call();
}
