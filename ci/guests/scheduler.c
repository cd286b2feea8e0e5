/*
 * HARTS harts share a few tasks and a spin lock. Each hart's scheduler switches to a task, which
 * takes a turn and switches back. All of them call `note`. For riscv64.
 */

#include "board.h"

enum { TASKS = 4, TURNS = 50, STACK_WORDS = 128, SAVED_WORDS = 14, LINK = 0, STACK = 1 };

struct task {
    unsigned long saved[SAVED_WORDS];
    unsigned long *scheduler;
    unsigned is_taken;
};

static struct task tasks[TASKS];
static _Alignas(16) unsigned long stacks[TASKS][STACK_WORDS];
static unsigned lock, finished_tasks, finished_harts, is_ready;

/* Saves the running registers in `from`, and goes on with those in `to`, which is its argument. */
void switch_to(unsigned long *from, const unsigned long *to);
__asm__(".text\n.type switch_to, @function\nswitch_to:\n"
        ".macro each instruction, base\n"
        ".set .Loffset, 0\n"
        ".irp register, ra,sp,s0,s1,s2,s3,s4,s5,s6,s7,s8,s9,s10,s11\n"
        "\\instruction \\register, .Loffset(\\base)\n"
        ".set .Loffset, .Loffset + 8\n"
        ".endr\n.endm\n"
        "each sd, a0\n each ld, a1\n mv a0, a1\n ret\n"
        ".size switch_to, . - switch_to\n");

OUT_OF_LINE void note(unsigned long rounds)
{
    spin(rounds);
}

OUT_OF_LINE void acquire(void)
{
    do {
        note(3);
    } while (__atomic_exchange_n(&lock, 1, __ATOMIC_ACQUIRE) != 0);
}

OUT_OF_LINE void release(void)
{
    note(LENGTH);
    __atomic_store_n(&lock, 0, __ATOMIC_RELEASE);
}

OUT_OF_LINE __attribute__((noreturn)) void run_task(struct task *task)
{
    for (int turn = 0;; turn++) {
        if (turn < TURNS) {
            acquire();
            release();
        } else if (turn == TURNS) {
            __atomic_add_fetch(&finished_tasks, 1, __ATOMIC_SEQ_CST);
        }
        switch_to(task->saved, task->scheduler);
    }
}

OUT_OF_LINE void scheduler(void)
{
    unsigned long saved[SAVED_WORDS];
    for (unsigned next = 0; __atomic_load_n(&finished_tasks, __ATOMIC_SEQ_CST) < TASKS; next++) {
        struct task *task = &tasks[next % TASKS];
        acquire();
        release();
        if (__atomic_exchange_n(&task->is_taken, 1, __ATOMIC_ACQUIRE) == 0) {
            task->scheduler = saved;
            switch_to(saved, task->saved);
            __atomic_store_n(&task->is_taken, 0, __ATOMIC_RELEASE);
        }
    }
}

void guest_main(unsigned long cpu)
{
    if (cpu == 0) {
        for (int index = 0; index < TASKS; index++) {
            tasks[index].saved[LINK] = (unsigned long)run_task;
            tasks[index].saved[STACK] = (unsigned long)&stacks[index][STACK_WORDS];
        }
        __atomic_store_n(&is_ready, 1, __ATOMIC_RELEASE);
    }
    while (__atomic_load_n(&is_ready, __ATOMIC_ACQUIRE) == 0) {
    }
    scheduler();
    if (__atomic_add_fetch(&finished_harts, 1, __ATOMIC_SEQ_CST) == HARTS) {
        return;
    }
    for (;;) {
        __asm__ volatile("wfi");
    }
}
