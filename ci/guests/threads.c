/*
 * Two tasks of an RTOS, which are named as in ThreadX, with the ports of `rtos.c`. The deepest moment of
 * `deep` is in a frame of its own, and that of `shallow` is while it is switched out. Each prints its depth,
 * and leaks. `deep` is switched out in the middle of an allocation.
 */

#define SAVES_LAST_ALONE

#include "depth.h"
#include "rtos_ports.h"

enum { STACK_WORDS = 512, ROUNDS = 5 };

struct task {
    unsigned long *frame;
    const char *tx_thread_name;
#ifdef WITH_BOUNDS
    unsigned long *tx_thread_stack_start;
    unsigned long tx_thread_stack_size;
#endif
    volatile unsigned long lowest;
};

static struct task boot, deep, shallow, *volatile next;
static _Alignas(16) unsigned long stacks[2][STACK_WORDS];
static volatile unsigned long lowest_of_handler, last_block;
struct task *volatile _tx_thread_current_ptr; /* NOLINT(bugprone-reserved-identifier) */

FRAME_OF(parses, 1200)
FRAME_OF(schedules, 400)

unsigned long *pick(unsigned long cause, unsigned long *frame)
{
    struct task *const task = _tx_thread_current_ptr;
    task->frame = frame;
    if (task == &shallow && (task->lowest == 0 || (unsigned long)frame < task->lowest)) {
        task->lowest = (unsigned long)frame;
    }
    schedules(&lowest_of_handler);
    _tx_thread_current_ptr = next;
    OPAQUE(cause);
    return next->frame;
}

void on_resume(void) {}

OUT_OF_LINE void yield_to(struct task *task)
{
    next = task;
#ifdef TRAP
    TRAP();
#else
    RESCHEDULE();
#endif
    spin(20);
}

/* No block is ever used, so a count stands for its address. */
OUT_OF_LINE void *pvPortMalloc(unsigned long bytes)
{
    if (_tx_thread_current_ptr == &deep) {
        yield_to(&shallow);
    }
    last_block += bytes;
    return (void *)last_block;
}

OUT_OF_LINE void vPortFree(void *block)
{
    OPAQUE(block);
}

OUT_OF_LINE void run_deep(void)
{
    for (int round = 0; round < ROUNDS; round++) {
        parses(&deep.lowest);
        vPortFree(pvPortMalloc(500));
        (void)pvPortMalloc(10);
    }
    print_metric("deep", (unsigned long)(stacks[0] + STACK_WORDS) - deep.lowest);
    print_metric("shallow", (unsigned long)(stacks[1] + STACK_WORDS) - shallow.lowest);
    print_metric("handler", lowest_of_handler);
    print_metric("top", (unsigned long)stack_top);
    STOP();
}

OUT_OF_LINE void run_shallow(void)
{
    for (;;) {
        (void)pvPortMalloc(3);
        yield_to(&deep);
    }
}

static void prepare(struct task *task, const char *name, unsigned long *stack, void (*entry)(void))
{
    task->tx_thread_name = name;
#ifdef WITH_BOUNDS
    task->tx_thread_stack_size = WITH_BOUNDS;
    task->tx_thread_stack_start = stack + STACK_WORDS - WITH_BOUNDS / sizeof *stack;
#endif
    task->frame = stack + STACK_WORDS - FRAME_WORDS;
    start_at(task->frame, (unsigned long)entry);
}

void guest_main(unsigned long cpu)
{
    prepare(&deep, "deep", stacks[0], run_deep);
    prepare(&shallow, "shallow", stacks[1], run_shallow);
    _tx_thread_current_ptr = &boot;
    start_port();
    yield_to(&deep);
    OPAQUE(cpu);
}
