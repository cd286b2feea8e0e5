/*
 * Three tasks work in turn, 1 : 2 : 3, and then the kernel works as much as the first with no task.
 * The running task is kept as xv6, FreeRTOS or Zephyr keeps it, or in a way of this guest's own.
 */

#include "board.h"

enum { TASKS = 3, ROUNDS = 200000, NAME_BYTES = 16 };

struct task {
    unsigned is_urgent : 1;
    short pid;
    union {
        char name[NAME_BYTES];
        char pcTaskName[NAME_BYTES];
    };
    const char *title;
};

static struct task tasks[TASKS];

#if defined(AS_XV6)
struct {
    long depth;
    struct task *volatile proc;
} cpus[2];
#define CURRENT cpus[0].proc
#elif defined(AS_FREERTOS)
struct task *volatile pxCurrentTCB;
#define CURRENT pxCurrentTCB
#elif defined(AS_ZEPHYR)
struct {
    struct {
        long depth;
        struct task *volatile current;
    } cpus[1];
} _kernel;
#define CURRENT _kernel.cpus[0].current
#else
struct task *volatile running[2][3];
#define CURRENT running[1][2]
#endif

OUT_OF_LINE void work(unsigned long shares)
{
    spin(shares * ROUNDS);
}

OUT_OF_LINE void swtch(struct task *next)
{
    CURRENT = next;
}

#ifdef WITH_DEVICE_POINTER
/* Reading the low word of the riscv64 board's clock is what fills in the high one. */
static void point_at_device(void)
{
    enum { CLOCK = 0x101000 };
    swtch((struct task *)CLOCK);
    work(1);
    print(*(volatile unsigned *)(CLOCK + 4) == 0 ? "untouched\n" : "was read\n");
    (void)*(volatile unsigned *)CLOCK;
    print(*(volatile unsigned *)(CLOCK + 4) == 0 ? "cannot tell\n" : "can tell\n");
}
#endif

void guest_main(unsigned long cpu)
{
    static const char names[TASKS][NAME_BYTES] = {"one", "two", "thr;\nee"};
    static const char *const titles[TASKS] = {"First", "Second", "Third"};
    for (int index = 0; index < TASKS; index++) {
        tasks[index].pid = (short)(11 + index);
        tasks[index].title = titles[index];
        for (int at = 0; at < NAME_BYTES; at++) {
            ((volatile char *)tasks[index].name)[at] = names[index][at];
        }
        swtch(&tasks[index]);
        work(index + 1);
    }
    swtch(0);
    work(1);
#ifdef WITH_DEVICE_POINTER
    point_at_device();
#endif
    OPAQUE(cpu);
}
