/*
 * A small RTOS that switches tasks as it returns from a trap. Each call of `transfer` takes a lock and
 * then lets the worker run. With NAMED it stores its tasks as ThreadX does, and idles on the caller's
 * stack before the worker starts. For RISC-V, Arm of every profile, and x86_64.
 */

#include "exactly.h"
#include "rtos_ports.h"

enum { ROUNDS = 20, BEFORE = 3000, AFTER = 2000, MEANWHILE = 50000, IDLE = 10000, STACK_WORDS = 256 };

struct task {
    unsigned long *frame;
    const char *tx_thread_name;
};

#ifdef NAMED
#define CURRENT _tx_thread_current_ptr /* NOLINT(bugprone-reserved-identifier) */
#else
#define CURRENT on_the_processor
#endif

WORKER(work);
WORKER(idle);

static struct task boot = {0, "boot"}, caller = {0, "caller"}, worker = {0, "worker"};
static _Alignas(16) unsigned long stacks[2][STACK_WORDS];
static struct task *volatile next;
struct task *volatile CURRENT;

unsigned long *pick(unsigned long cause, unsigned long *frame)
{
    CURRENT->frame = frame;
#ifdef NAMED
    CURRENT = 0;
    if (next == &worker) {
        idle(IDLE);
    }
#endif
    CURRENT = next;
    OPAQUE(cause);
    return next->frame;
}

void on_resume(void)
{
    spin(5);
}

/* The task is interrupted while it has no frame, and goes on working without one. */
OUT_OF_LINE void yield_to(struct task *task)
{
    next = task;
    RESCHEDULE();
    spin(20);
}

OUT_OF_LINE void acquire(volatile unsigned long *lock)
{
    *lock = 1;
}

OUT_OF_LINE void release(volatile unsigned long *lock)
{
    *lock = 0;
}

OUT_OF_LINE void transfer(void)
{
    /* No variable holds this lock. */
    volatile unsigned long *const lock = (volatile unsigned long *)(stack_top - 8192);
    acquire(lock);
    work(BEFORE);
    yield_to(&worker);
    work(AFTER);
    release(lock);
    NO_TAIL_CALL();
}

OUT_OF_LINE void run_caller(void)
{
    for (int round = 0; round < ROUNDS; round++) {
        transfer();
    }
    STOP();
}

OUT_OF_LINE void run_worker(void)
{
    for (;;) {
        work(MEANWHILE);
        yield_to(&caller);
    }
}

static void prepare(struct task *task, unsigned long *stack, void (*entry)(void))
{
    task->frame = stack + STACK_WORDS - FRAME_WORDS;
    start_at(task->frame, (unsigned long)entry);
}

void guest_main(unsigned long cpu)
{
    prepare(&caller, stacks[0], run_caller);
    prepare(&worker, stacks[1], run_worker);
    CURRENT = &boot;
    start_port();
    yield_to(&caller);
    OPAQUE(cpu);
}
