/*
 * Two tasks under a kernel whose traps cannot be followed back from their way out. A trap from user
 * mode saves registers in a frame, changes page tables, and jumps to C, which leaves by another
 * function. A trap from the kernel keeps its address in a local variable, and may switch tasks.
 *
 * What one task alone runs has its name, so a stack with both names is wrong. With SHARED_TABLES
 * the kernel keeps the program's page tables, but may not read its pages. For RISC-V and AArch64.
 */

#include "board.h"

/* With ONLY_CALLS it does little but system calls, and the timer is slow enough for the host's time. */
#ifdef ONLY_CALLS
#define spin(rounds) spin((rounds) / 100)
enum { CALLS = ONLY_CALLS, TICK_MICROSECONDS = 10000 };
#else
enum { CALLS = 600, TICK_MICROSECONDS = 7 };
#endif

#ifdef __riscv
#include "traps_riscv.h"
#else
#include "traps_aarch64.h"
#endif

enum { TASKS = 2, PAGE = 4096, ENTRIES = PAGE / sizeof(long), TABLES = 16 };
enum { USER_STACK = 0x20000000, PROGRAM = RAM + 0x1000000 };

#ifdef AS_PROGRAM

/* The kernel finds this one page into the program. */
__asm__(".section .text.start, \"ax\"\n.balign 4096\n.type user_start, %function\n"
        "user_start:\n" CALL " user_main\n.size user_start, . - user_start\n.text\n");

OUT_OF_LINE void user_asks(unsigned long task)
{
    spin(300);
    system_call(task);
}

OUT_OF_LINE void user_alpha(void)
{
    user_asks(0);
    spin(100);
}

OUT_OF_LINE void user_beta(void)
{
    user_asks(1);
    spin(200);
}

void user_main(unsigned long task)
{
    for (;;) {
        task == 0 ? user_alpha() : user_beta();
    }
}

void guest_main(unsigned long cpu)
{
    OPAQUE(cpu);
}

#else

typedef unsigned long Page[ENTRIES] __attribute__((aligned(PAGE)));

static Page tables[TABLES], user_stacks[TASKS], kernel_stacks[TASKS];
static struct Frame frames[TASKS];
static struct Context contexts[TASKS + 1];
static unsigned long tables_used, calls, running;
struct Frame *current_frame;

/* Level 0 maps a page, and each further one a whole table of the level below. */
static void map(unsigned long *table, unsigned long from, unsigned long to, int level, unsigned long kind)
{
    const int bits = __builtin_ctz(ENTRIES);
    for (int above = LEVELS - 1; above > level; above--) {
        unsigned long *entry = &table[(from >> (12 + bits * above)) % ENTRIES];
        if (*entry == 0) {
            *entry = table_entry((unsigned long)tables[tables_used++]);
        }
        table = tables[(entry_target(*entry) - (unsigned long)tables) / PAGE];
    }
    table[(from >> (12 + bits * level)) % ENTRIES] = leaf_entry(to, level, kind);
}

static unsigned long *kernel_tables(void)
{
    unsigned long *root = tables[tables_used++];
    map(root, RAM, RAM, 1, KERNEL_PAGE);
    map(root, RAM + 0x200000, RAM + 0x200000, 1, KERNEL_PAGE);
    map(root, RAM + 0x400000, RAM + 0x400000, 1, KERNEL_PAGE);
    map(root, DEVICES, DEVICES, 1, DEVICE_PAGE);
    return root;
}

OUT_OF_LINE void tick_alpha(void)
{
    spin(700);
}

OUT_OF_LINE void tick_beta(void)
{
    spin(900);
}

/* The work after the switch must stand on what the trap of the resumed task interrupted. */
OUT_OF_LINE void preempt(void)
{
    arm_timer();
    running = 1 - running;
    switch_context(&contexts[1 - running], &contexts[running]);
    running == 0 ? tick_alpha() : tick_beta();
    spin(10);
}

void on_kernel_trap(void)
{
    const unsigned long address = trap_address();
    const unsigned long status = trap_status();
    preempt();
    set_trap_state(address, status);
}

OUT_OF_LINE void serve_alpha(void)
{
    spin(500);
}

OUT_OF_LINE void serve_beta(void)
{
    spin(800);
}

OUT_OF_LINE void resume_user(void)
{
    allow_interrupts(0);
    current_frame = &frames[running];
    aim_traps_at(user_vector);
    set_trap_state(current_frame->address, USER_STATUS);
    void (*leave)(void) = leave_to_user;
    OPAQUE(leave);
    leave();
    OPAQUE(leave);
}

void on_user_trap(void)
{
    struct Frame *frame = current_frame;
    aim_traps_at(kernel_vector);
    frame->address = trap_address();
    if (is_system_call(frame)) {
        frame->address += SYSTEM_CALL_SKIP;
        allow_interrupts(1);
        frame->registers[ARGUMENT] == 0 ? serve_alpha() : serve_beta();
    } else {
        preempt();
    }
    if (++calls == CALLS) {
        qperf_workload_stop();
        power_off();
    }
    resume_user();
    OPAQUE(frame);
}

void task_entry(void)
{
    unsigned long rounds = 1000;
    if (calls == 0) {
        qperf_workload_start();
    }
    spin(rounds);
    resume_user();
    OPAQUE(rounds);
}

void kernel_main(void)
{
    unsigned long *own = kernel_tables();
    for (unsigned long task = 0; task < TASKS; task++) {
        unsigned long *user = kernel_tables();
        map(user, PROGRAM, PROGRAM, 1, USER_CODE);
        map(user, USER_STACK, (unsigned long)user_stacks[task], 0, USER_DATA);
        struct Frame *frame = &frames[task];
        frame->user_tables = root_register(user);
#ifdef SHARED_TABLES
        frame->kernel_tables = frame->user_tables;
#else
        frame->kernel_tables = root_register(own);
#endif
        frame->kernel_stack = (unsigned long)(kernel_stacks[task] + ENTRIES);
        frame->address = PROGRAM + PAGE;
        frame->registers[STACK_POINTER] = USER_STACK + PAGE;
        frame->registers[ARGUMENT] = task;
        contexts[task].link = (unsigned long)task_entry;
        contexts[task].stack = frame->kernel_stack;
    }
    start_paging(root_register(own));
    arm_timer();
    switch_context(&contexts[TASKS], &contexts[0]);
    power_off();
}

void guest_main(unsigned long cpu)
{
    OPAQUE(cpu);
    enter_kernel(kernel_main);
}

#endif
