/*
 * Each of HARTS vCPUs takes two locks TURNS times, and holds them for a known number of instructions.
 * It holds the first inside two nested calls of a pair that takes no argument.
 */

#include "exactly.h"

enum { TURNS = 200, LONG = 5000, SHORT = 1000, LONGEST = 30000, REST = 700 };

struct lock {
    unsigned is_taken;
    unsigned padding[3];
};

struct lock big_lock, small_locks[4];
static unsigned arrived, has_begun, finished;

WORKER(work);

void mask(void);
void unmask(void);
FUNCTION(mask, "nop\n" RETURN);
FUNCTION(unmask, "nop\n" RETURN);

OUT_OF_LINE void acquire(struct lock *lock)
{
    while (__atomic_exchange_n(&lock->is_taken, 1, __ATOMIC_ACQUIRE) != 0) {
        spin(50);
    }
}

OUT_OF_LINE void release(struct lock *lock)
{
    __atomic_store_n(&lock->is_taken, 0, __ATOMIC_RELEASE);
}

OUT_OF_LINE void hog(void)
{
    acquire(&small_locks[2]);
    work(LONGEST);
    release(&small_locks[2]);
    NO_TAIL_CALL();
}

static void await_count(const unsigned *count, unsigned wanted)
{
    while (__atomic_load_n(count, __ATOMIC_ACQUIRE) < wanted) {
        spin(20);
    }
}

void guest_main(unsigned long cpu)
{
    __atomic_add_fetch(&arrived, 1, __ATOMIC_SEQ_CST);
    if (cpu == 0) {
        for (unsigned long other = 1; other < HARTS; other++) {
            start_cpu(other);
        }
        await_count(&arrived, HARTS);
        qperf_workload_start();
        __atomic_store_n(&has_begun, 1, __ATOMIC_RELEASE);
    }
    await_count(&has_begun, 1);
    for (int turn = 0; turn < TURNS; turn++) {
        acquire(&big_lock);
        mask();
        mask();
        unmask();
        work(LONG);
        unmask();
        release(&big_lock);
        work(REST);
        acquire(&small_locks[2]);
        work(SHORT);
        release(&small_locks[2]);
    }
    if (cpu == HARTS - 1) {
        hog();
    }
    __atomic_add_fetch(&finished, 1, __ATOMIC_SEQ_CST);
    await_count(&finished, cpu == 0 ? HARTS : HARTS + 1);
    qperf_workload_stop();
}
