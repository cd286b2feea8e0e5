/* Loops that only wait, and loops that look much the same but do work. Each function has one, and
 * runs it for about five ticks of the timer. */

#include "board.h"

enum { TICKS = 5, ROUNDS = 20000, NODES = 64, LONG_TIMEOUT = 1000000000 };

#if defined(__riscv)
#define PAUSE() __asm__ volatile(".insn i 0x0f, 0, x0, x0, 0x010" ::: "memory")
#elif defined(__x86_64__) || defined(__i386__)
#define PAUSE() __asm__ volatile("pause" ::: "memory")
#elif defined(__loongarch__)
#define PAUSE() __asm__ volatile("" ::: "memory")
#else
#define PAUSE() __asm__ volatile("yield" ::: "memory")
#endif

struct node {
    struct node *next;
};

static volatile unsigned ticks, is_due, deadline, sink, depth, jobs;
static unsigned lock;
static struct node nodes[NODES];
static volatile unsigned char marks[NODES];

void on_tick(void)
{
    ticks = ticks + 1;
    jobs = 1;
    if (ticks == deadline) {
        is_due = 1;
        __atomic_store_n(&lock, 0, __ATOMIC_RELEASE);
    }
}

static void set_deadline(void)
{
    is_due = 0;
    __atomic_store_n(&lock, 1, __ATOMIC_RELEASE);
    deadline = ticks + TICKS;
}

OUT_OF_LINE unsigned now(void)
{
    return ticks;
}

OUT_OF_LINE void enter(void)
{
    depth = depth + 1;
}

OUT_OF_LINE void leave(void)
{
    depth = depth - 1;
}

OUT_OF_LINE void wait_for_flag(void)
{
    while (!is_due) {
    }
}

OUT_OF_LINE void wait_for_lock(void)
{
    while (__atomic_exchange_n(&lock, 1, __ATOMIC_ACQUIRE) != 0) {
    }
}

OUT_OF_LINE void wait_for_clock(unsigned start)
{
    while (now() - start < TICKS) {
    }
}

OUT_OF_LINE void wait_with_timeout(void)
{
    for (unsigned left = LONG_TIMEOUT; left > 0 && !is_due; left--) {
        OPAQUE(left);
    }
}

OUT_OF_LINE void wait_with_pause(void)
{
    unsigned spins = 0;
    while (!is_due) {
        PAUSE();
        spins++;
    }
    sink = spins;
}

OUT_OF_LINE void wait_in_section(void)
{
    for (unsigned is_over = 0; !is_over;) {
        enter();
        is_over = is_due;
        leave();
    }
}

OUT_OF_LINE void work_on_job(void)
{
    jobs = 0;
    spin(100);
}

OUT_OF_LINE void wait_for_jobs(void)
{
    while (!is_due) {
        if (jobs) {
            work_on_job();
        }
    }
}

OUT_OF_LINE void work_in_register(void)
{
    spin(ROUNDS);
}

OUT_OF_LINE void work_on_stack(void)
{
    for (volatile unsigned round = 0; round < ROUNDS; round = round + 1) {
    }
}

OUT_OF_LINE void work_in_memory(void)
{
    while (!is_due) {
        sink = sink + 1;
    }
}

OUT_OF_LINE void work_through_list(const struct node *node)
{
    while (!is_due) {
        node = node->next;
        OPAQUE(node);
    }
}

OUT_OF_LINE void work_on_hash(unsigned hash)
{
    while (!is_due) {
        hash = (hash * 33) ^ (hash >> 7);
    }
    sink = hash;
}

OUT_OF_LINE unsigned work_a_step(unsigned number)
{
    return number * 5 + 1;
}

OUT_OF_LINE void work_through_calls(unsigned number)
{
    while (!is_due) {
        number = work_a_step(number);
    }
    sink = number;
}

OUT_OF_LINE void work_beneath(void)
{
    while (!is_due) {
        work_in_register();
    }
}

/* Each round only stores a constant, but to another place than the last round did. */
OUT_OF_LINE void work_on_marks(void)
{
    for (;;) {
        unsigned index = 0;
        while (index < NODES && marks[index]) {
            index++;
        }
        if (index == NODES) {
            return;
        }
        marks[index] = 1;
    }
}

/* On AArch64, the only use of the pointer is by an instruction that names no result. */
OUT_OF_LINE void work_on_cache_lines(unsigned long line)
{
    for (unsigned long end = line + ROUNDS; line != end; line++) {
#ifdef __aarch64__
        __asm__ volatile("dc cvac, %0" : : "r"(line));
#endif
        OPAQUE(line);
    }
}

/* A delay of a fixed number of rounds polls nothing, so its spin hint does not make it a wait. */
OUT_OF_LINE void work_with_pause(void)
{
    for (unsigned round = 0; round < ROUNDS; round++) {
        PAUSE();
        OPAQUE(round);
    }
}

/* The limit is read again in each round, but it is the count that ends the loop. */
OUT_OF_LINE void work_to_limit(void)
{
    sink = ROUNDS;
    for (unsigned round = 0; round < sink; round++) {
    }
}

/* Two rounds, which are told apart by a constant and not by a count. */
OUT_OF_LINE void work_in_two_steps(void)
{
    for (unsigned is_second = 0;; is_second = 1) {
        OPAQUE(is_second);
        (void)ticks;
        if (is_second) {
            return;
        }
    }
}

void guest_main(unsigned long cpu)
{
    for (unsigned index = 0; index < NODES; index++) {
        nodes[index].next = &nodes[(index + 1) % NODES];
    }
    start_timer();
    qperf_workload_start();
#define UNTIL_DEADLINE(call) (set_deadline(), call)
    UNTIL_DEADLINE(wait_for_flag());
    UNTIL_DEADLINE(wait_for_lock());
    UNTIL_DEADLINE(wait_for_clock(ticks));
    UNTIL_DEADLINE(wait_with_timeout());
    UNTIL_DEADLINE(wait_with_pause());
    UNTIL_DEADLINE(wait_in_section());
    UNTIL_DEADLINE(wait_for_jobs());
    UNTIL_DEADLINE(work_in_memory());
    UNTIL_DEADLINE(work_through_list(&nodes[sink % NODES]));
    UNTIL_DEADLINE(work_on_hash(sink));
    UNTIL_DEADLINE(work_through_calls(sink));
    UNTIL_DEADLINE(work_beneath());
    work_on_stack();
    work_on_marks();
    work_with_pause();
    work_to_limit();
    work_on_cache_lines((unsigned long)nodes);
    for (unsigned call = 0; call < NODES; call++) {
        work_in_two_steps();
    }
    qperf_workload_stop();
    OPAQUE(cpu);
}
