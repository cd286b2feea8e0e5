/*
 * A task blocks in the middle of each call of `transfer`, and is resumed by the next of HARTS vCPUs.
 * Meanwhile that vCPU works, or with WITH_HALTS sleeps. At the end, two short-lived tasks take turns
 * on one stack, and exit inside a call. For riscv64, aarch64 and x86_64.
 */

#include "exactly.h"

enum { ROUNDS = 20, BEFORE = 3000, AFTER = 2000, MEANWHILE = 150000, TICKS = 25, STACK_WORDS = 512 };

#if defined(__riscv)
#define EACH(instruction) \
    ".set .Lat, 0\n.irp register, ra,s0,s1,s2,s3,s4,s5,s6,s7,s8,s9,s10,s11,zero\n" instruction " \\register, .Lat(sp)\n.set .Lat, .Lat + 8\n.endr\n"
/* With HIDDEN, nothing shows that it returns. */
#ifdef HIDDEN
#define LEAVE "mv t1, ra\n jr t1\n"
#else
#define LEAVE "ret\n"
#endif
FUNCTION(switch_stacks, "addi sp, sp, -112\n" EACH("sd") "sd sp, (a0)\n ld sp, (a1)\n" EACH("ld") "addi sp, sp, 112\n" LEAVE);
enum { SAVED_WORDS = 14, LINK = 0 };
#define HALT "wfi"
static unsigned long nanoseconds(void)
{
    return *(volatile unsigned long *)0x200bff8 * 100;
}
#elif defined(__aarch64__)
#define EACH(pair) \
    pair " x29, x30, [sp]\n" pair " x19, x20, [sp, 16]\n" pair " x21, x22, [sp, 32]\n" pair " x23, x24, [sp, 48]\n" pair \
         " x25, x26, [sp, 64]\n" pair " x27, x28, [sp, 80]\n"
FUNCTION(switch_stacks, "sub sp, sp, 96\n" EACH("stp") "mov x9, sp\n str x9, [x0]\n ldr x9, [x1]\n mov sp, x9\n" EACH("ldp") "add sp, sp, 96\n ret\n");
enum { SAVED_WORDS = 12, LINK = 1 };
#define HALT "wfi"
static unsigned long nanoseconds(void)
{
    unsigned long ticks = 0;
    unsigned long hertz = 0;
    __asm__ volatile("mrs %0, cntvct_el0\n mrs %1, cntfrq_el0" : "=r"(ticks), "=r"(hertz));
    return ticks * (1000000000 / hertz);
}
#else
FUNCTION(switch_stacks, ".irp register, rbp,rbx,r12,r13,r14,r15\n push %\\register\n.endr\n mov %rsp, (%rdi)\n mov (%rsi), %rsp\n"
                        ".irp register, r15,r14,r13,r12,rbx,rbp\n pop %\\register\n.endr\n ret\n");
enum { SAVED_WORDS = 8, LINK = 6 };
#define HALT "hlt"
/* Under -icount, the counter is the guest's clock. */
static unsigned long nanoseconds(void)
{
    return __builtin_ia32_rdtsc();
}
#endif

struct task {
    unsigned long *sp;
    char pcTaskName[8];
};

void switch_stacks(unsigned long **from, unsigned long *const *to);
WORKER(work);

static struct task mover = {0, "mover"}, visitor = {0, "visitor"}, loops[3] = {{0, "loop"}, {0, "loop"}, {0, "loop"}};
static _Alignas(16) unsigned long stacks[2][STACK_WORDS];
static struct task *loop;
static unsigned long round_due, slept;
static volatile unsigned long ticks;

#ifdef AS_FREERTOS
struct task *pxCurrentTCB = loops;

OUT_OF_LINE void vTaskSwitchContext(struct task *next)
{
    pxCurrentTCB = next;
}
#endif

#ifdef AS_XV6
/* The loop points at the next task long before it switches, and clears the pointer once it is back. */
struct {
    struct process {
        int pid;
        char name[8];
    } *volatile proc;
} cpus[1];
struct process swtch = {7, "mover"};
#define POINT_AT(process) cpus[0].proc = (process)
#else
#define POINT_AT(process)
#endif

static inline void state(const struct task *task)
{
    qperf_task_switch(task == &mover ? 1 : task == &visitor ? 2 : 0, task->pcTaskName);
}

OUT_OF_LINE void hand_over(struct task *from, struct task *to)
{
#ifdef WITH_HOOK
    state(to);
#elif defined(AS_FREERTOS)
    vTaskSwitchContext(to);
#endif
    switch_stacks(&from->sp, &to->sp);
#ifdef WITH_LATE_HOOK
    state(from);
#endif
    NO_TAIL_CALL();
}

OUT_OF_LINE void block(void)
{
#ifdef WITH_HALTS
    const unsigned long start = nanoseconds();
#endif
    hand_over(&mover, loop);
#ifdef WITH_HALTS
    slept += nanoseconds() - start;
#endif
    NO_TAIL_CALL();
}

OUT_OF_LINE void transfer(void)
{
    work(BEFORE);
    block();
    work(AFTER);
    NO_TAIL_CALL();
}

OUT_OF_LINE void run_mover(void)
{
#ifdef WITH_LATE_HOOK
    state(&mover);
#endif
    for (;;) {
        transfer();
    }
}

OUT_OF_LINE void exit_current(void)
{
    hand_over(&visitor, loop);
    NO_TAIL_CALL();
}

OUT_OF_LINE void run_visitor(void)
{
    exit_current();
    power_off();
}

void on_tick(void)
{
    ticks++;
}

static void prepare(struct task *task, unsigned long *stack, void (*entry)(void))
{
    task->sp = stack + STACK_WORDS - SAVED_WORDS;
    task->sp[LINK] = (unsigned long)entry;
}

static void wait_a_while(void)
{
#ifdef WITH_HALTS
    for (const unsigned long end = ticks + TICKS; ticks < end;) {
        __asm__ volatile(HALT);
    }
#else
    work(MEANWHILE);
#endif
}

void guest_main(unsigned long cpu)
{
    if (cpu == 0) {
        prepare(&mover, stacks[0], run_mover);
#ifdef WITH_HOOK
        state(loops);
#endif
#ifdef WITH_HALTS
        start_timer();
#endif
        for (unsigned long other = 1; other < HARTS; other++) {
            start_cpu(other);
        }
    }
    /* The first round starts a call, and each other ends one and starts the next. */
    for (unsigned long round = cpu; round <= ROUNDS; round += HARTS) {
        while (__atomic_load_n(&round_due, __ATOMIC_ACQUIRE) != round) {
            spin(20);
        }
        POINT_AT(round == 0 ? 0 : &swtch);
        wait_a_while();
        loop = &loops[cpu];
        POINT_AT(&swtch);
        hand_over(loop, &mover);
        POINT_AT(0);
        __atomic_store_n(&round_due, round + 1, __ATOMIC_RELEASE);
    }
    if (cpu != ROUNDS % HARTS) {
        for (;;) {
            spin(20);
        }
    }
    for (int visit = 0; visit < 2; visit++) {
        prepare(&visitor, stacks[1], run_visitor);
        hand_over(loop, &visitor);
    }
    wait_a_while();
    print_metric("slept", slept);
    OPAQUE(cpu);
    (void)nanoseconds;
    (void)state;
}
