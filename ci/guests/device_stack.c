/* Points its stack pointer and a hook's name at a device, first without and then with an MMU. In
 * between it runs on its own stack through the window that next shows the device. It reads the device
 * once. */

#include "board.h"
#include "device.h"
#include "stack_pointer.h"
#include "swap.h"
#include "window.h"

enum { SHORT = 200, LONG = 20000, LARGEST_FRAME = 64 };

static volatile unsigned calls;

OUT_OF_LINE static void count_call(void)
{
    calls++;
}

/* With zero it runs on a view of its own stack. The call gives it a frame for the unwinder to read. */
OUT_OF_LINE void with_stack(unsigned long stack, unsigned long rounds)
{
    count_call();
    if (stack == 0) {
        __asm__ volatile(READ_SP : "=r"(stack));
        stack = view(stack);
    }
    __asm__ volatile(SWAP_STACK COUNT_DOWN SWAP_STACK : "+r"(stack), "+m"(calls), "+r"(rounds) : : "cc");
    calls++;
}

OUT_OF_LINE void at_device(unsigned long device)
{
    qperf_count_bytes((const char *)device, 1, 1); /* NOLINT(performance-no-int-to-ptr) */
    for (unsigned long below = 0; below <= LARGEST_FRAME; below += sizeof below) {
        with_stack(device - below, SHORT);
    }
}

OUT_OF_LINE void in_memory(void)
{
    with_stack(0, LONG);
    calls++;
}

void guest_main(unsigned long cpu)
{
    at_device(DEVICE);
    start_paging();
    in_memory();
    unsigned long device = view(DEVICE);
    at_device(device);
    cpu += *(volatile unsigned char *)device; /* NOLINT(performance-no-int-to-ptr) */
    print("done\n");
    OPAQUE(cpu);
}
