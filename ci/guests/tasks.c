/*
 * Three tasks work in turn, 1 : 2 : 3, and then the kernel works as much as the first with no task.
 * The running task is kept as a known kernel keeps it, or in a way of this guest's own.
 */

#include "board.h"

#ifdef AS_LK
#define task thread
#endif

enum { TASKS = 3, ROUNDS = 200000, NAME_BYTES = 16 };

struct task {
    unsigned is_urgent : 1;
    short pid;
    union {
        char name[NAME_BYTES];
        char pcTaskName[NAME_BYTES];
        char comm[NAME_BYTES];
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
#elif defined(AS_FREERTOS_SMP)
struct task *volatile pxCurrentTCB[2];
#define CURRENT pxCurrentTCB[0]
#elif defined(AS_NUTTX)
struct task *volatile g_running_tasks[1];
#define CURRENT g_running_tasks[0]
#elif defined(AS_LK) || defined(AS_LINUX)
/* A register leads to the task, or to this. */
struct riscv_percpu {
    struct task *volatile curr_thread;
} percpu;
struct thread_info {
    struct task *volatile task;
} info;
struct task *volatile _current_thread;
#ifdef AS_LINUX
#define CURRENT info.task
#elif defined(__riscv)
#define CURRENT percpu.curr_thread
#else
#define CURRENT _current_thread
#endif
#elif defined(AS_ZEPHYR)
struct {
    struct {
        long depth;
        struct task *volatile current;
    } cpus[1];
} _kernel;
#define CURRENT _kernel.cpus[0].current
#elif defined(AS_OTHER)
struct {
    struct task *idle_task;
    struct task *volatile current_task;
} harts[2];
#define CURRENT harts[0].current_task
#else
struct task *volatile running[2][3];
#define CURRENT running[1][2]
#endif

OUT_OF_LINE void work(unsigned long shares)
{
    spin(shares * ROUNDS);
}

/* A known kernel is recognized by a symbol. */
#if defined(AS_LK)
#define swtch lk_main
#elif defined(AS_LINUX)
#define swtch linux_banner
#elif !defined(AS_XV6)
#define swtch set_task
#endif

OUT_OF_LINE void swtch(struct task *next)
{
    CURRENT = next;
#if defined(AS_LINUX)
    __asm__ volatile("move $tp, %0" ::"r"(&info));
#elif defined(AS_LK) && defined(__riscv)
    __asm__ volatile("mv tp, %0" ::"r"(&percpu), "r"(&_current_thread));
#elif defined(AS_LK) && defined(__aarch64__)
    __asm__ volatile("msr tpidr_el1, %0" ::"r"(next));
#elif defined(AS_LK) && !defined(__thumb__)
    __asm__ volatile("mcr p15, 0, %0, c13, c0, 4" ::"r"(next));
#endif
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
