/* Three vCPUs write blocks through a cache and a shared log, for riscv64 and aarch64. They spin on
 * locks and idle in a scheduler's loop. How many blocks each commit takes along, and which blocks are
 * still cached, follows the schedule, so even the work varies between runs by several percent.
 *
 * Each macro below stands for one kind of commit. PLACE picks one of the numbered places in the code,
 * and gives it a loop of LOOP rounds, or else a call of `scan`. */

#include "board.h"

#ifndef BOOT
#define BOOT 0
#endif
#ifndef DEAD_CODE
#define DEAD_CODE 0
#endif
#ifndef CACHED_BLOCKS
#define CACHED_BLOCKS 24
#endif
#ifndef BLOCK_ROUNDS
#define BLOCK_ROUNDS 400
#endif
#ifndef PLACE
#define PLACE 0
#endif
#ifdef LOOP
#define PLANTED() spin(LOOP)
#else
#define PLANTED() scan()
#endif
#define AT(place) ((place) == PLACE ? PLANTED() : (void)0)
#ifdef INLINED_COMMIT
#define COMMIT_FUNCTION __attribute__((always_inline)) static inline
#else
#define COMMIT_FUNCTION OUT_OF_LINE
#endif
#ifdef __riscv
#define JUMP "j"
#else
#define JUMP "b"
#endif

enum { CPUS = 3, OPERATIONS = 60, WRITES = 3, BLOCKS = 32, LOG_SIZE = 12, TASKS = 32 };

static unsigned cache_lock, log_lock, idle_locks[TASKS];
static unsigned cached[BLOCKS], next_victim, logged[LOG_SIZE + CPUS * WRITES], log_length, writers;
static unsigned started, finished;
static volatile unsigned ticks, is_runnable[TASKS];

void on_tick(void)
{
    ticks = ticks + 1;
}

OUT_OF_LINE void acquire(unsigned *lock)
{
    while (__atomic_exchange_n(lock, 1, __ATOMIC_ACQUIRE) != 0) {
    }
#ifdef SLOW_LOCK
    __asm__ volatile(".rept 8\n nop\n .endr");
#endif
}

OUT_OF_LINE void release(unsigned *lock)
{
    __atomic_store_n(lock, 0, __ATOMIC_RELEASE);
}

OUT_OF_LINE void await(const unsigned *counter, unsigned value)
{
    while (__atomic_load_n(counter, __ATOMIC_ACQUIRE) != value) {
    }
}

OUT_OF_LINE void scan(void)
{
    spin(150);
}

OUT_OF_LINE void transfer(void)
{
    AT(1);
    spin(BLOCK_ROUNDS);
    scan();
    __asm__ volatile("");
}

OUT_OF_LINE void read_block(unsigned block)
{
    acquire(&cache_lock);
    unsigned slot = 0;
    while (slot < CACHED_BLOCKS && cached[slot] != block + 1) {
        slot++;
    }
    AT(2);
    if (slot == CACHED_BLOCKS) {
        cached[next_victim++ % CACHED_BLOCKS] = block + 1;
        transfer();
        AT(3);
    }
    release(&cache_lock);
}

OUT_OF_LINE void write_block(void)
{
    transfer();
    AT(4);
    __asm__ volatile("");
}

COMMIT_FUNCTION void commit(void)
{
    for (; log_length > 0; log_length--) {
        write_block();
#ifdef WRITES_TWICE
        write_block(); /* The second write. */
#endif
        AT(5);
    }
    scan();
}

OUT_OF_LINE void log_write(unsigned block)
{
    acquire(&log_lock);
    unsigned index = 0;
    while (index < log_length && logged[index] != block) {
        index++;
    }
    if (index == log_length) {
        logged[log_length++] = block;
        AT(6);
    }
    AT(7);
    release(&log_lock);
}

OUT_OF_LINE void begin_operation(void)
{
    acquire(&log_lock);
    writers++;
    AT(8);
    release(&log_lock);
}

OUT_OF_LINE void end_operation(void)
{
    acquire(&log_lock);
    if (--writers == 0 || log_length >= LOG_SIZE) {
        commit();
        AT(9);
    }
    release(&log_lock);
}

OUT_OF_LINE void checksum(void)
{
    spin(1000);
    AT(10);
}

OUT_OF_LINE void run_task(unsigned task)
{
    is_runnable[task] = 0;
    spin(10);
}

__attribute__((noreturn)) OUT_OF_LINE void scheduler(void)
{
    for (;;) {
#pragma clang loop unroll(disable)
        for (unsigned task = 0; task < TASKS; task++) {
            acquire(&idle_locks[task]);
            if (is_runnable[task]) {
                run_task(task);
            }
            release(&idle_locks[task]);
        }
    }
}

OUT_OF_LINE void boot(void)
{
    start_timer();
    spin(1000 + BOOT);
    __asm__ volatile(JUMP " 1f\n .fill %0, 4, 0\n 1:" : : "i"(DEAD_CODE));
    for (unsigned long other = 1; other < CPUS; other++) {
        start_cpu(other);
    }
}

void guest_main(unsigned long cpu)
{
    if (cpu == 0) {
        boot();
        qperf_workload_start();
        __atomic_store_n(&started, 1, __ATOMIC_RELEASE);
    }
    await(&started, 1);
    unsigned random = (unsigned)cpu + 1;
    for (int operation = 0; operation < OPERATIONS; operation++) {
        begin_operation();
        for (int write = 0; write < WRITES; write++) {
            random = random * 1103515245 + 12345;
            /* Low blocks are far more popular than high ones. */
            unsigned block = (random >> 16) % (1 + (random >> 24) % BLOCKS);
            read_block(block);
            checksum();
            log_write(block);
        }
        end_operation();
    }
    __atomic_add_fetch(&finished, 1, __ATOMIC_RELEASE);
    if (cpu != 0) {
        scheduler();
    }
    await(&finished, CPUS);
    spin(20000);
    qperf_workload_stop();
}
