/* SPDX-License-Identifier: MIT OR Apache-2.0 */

/*
 * Lets a kernel or firmware tell qperf where its workload starts and stops, to the instruction.
 *
 *   qperf_workload_start();        starts the workload; what ran before is the boot phase
 *   qperf_mark("name");            names this moment of the run
 *   qperf_workload_stop();         stops the workload; what runs afterwards is the post phase
 *   qperf_task_switch(7, "name");  says which task this CPU runs from now on
 *   qperf_count("name", 1);        adds to a counter, whose total goes into the report
 *   qperf_bench_start("name");     starts a run of a benchmark
 *   qperf_bench_stop(64, "byte");  stops it, with the amount that it handled, or with 0 and ""
 *
 * Each hook is a function with just a no-op and a return. qperf recognizes the no-op, so it
 * needs no symbols, and the same build runs unchanged on hardware, at any privilege level.
 *
 * Include this header from any number of C or C++ files; there is nothing to link. The hooks work
 * with GCC and clang on ELF targets for RISC-V, Arm, x86 and LoongArch64, and are empty
 * elsewhere. Their code is in sections named .text.qperf_*.
 */

#ifndef QPERF_H
#define QPERF_H

/* The no-op ends in the hook's number. */
#if !defined(__GNUC__) || defined(__APPLE__) || defined(_WIN32) || defined(__CYGWIN__)
/* Not ELF. Testing __ELF__ would fail on bare-metal ELF targets that do not define it. */
#elif defined(__riscv)
#define QPERF_BODY_(number) "slti x0, x0, 0x710 + " #number "\nret\n"
#elif defined(__aarch64__)
#define QPERF_BODY_(number) "movz xzr, #(0x7710 + " #number ")\nret\n"
#elif defined(__x86_64__) || defined(__i386__)
/* A seven-byte nopl. */
#define QPERF_BODY_(number) ".byte 0x0f, 0x1f, 0x80, 0x71, 0x70, 0x66, " #number "\nret\n"
#elif defined(__loongarch64)
#define QPERF_BODY_(number) "andi $r0, $r0, 0x710 + " #number "\njr $ra\n"
#elif defined(__thumb__)
/* mov r11, r11; then mov rN, rN in the high-register encoding, which leaves the flags alone. */
#define QPERF_BODY_(number) ".inst.n 0x46db\n.inst.n 0x4600 + 9 * " #number "\nbx lr\n"
#elif defined(__arm__)
/* add r11, r11, #0, with the hook's number as the rotation of the zero. */
#define QPERF_BODY_(number) ".inst 0xe28bb000 + 256 * " #number "\nbx lr\n"
#endif

#ifdef __cplusplus
extern "C" {
#endif

#ifdef QPERF_BODY_

#ifdef __thumb__
#define QPERF_MODE_ ".thumb\n.thumb_func\n"
#else
#define QPERF_MODE_ ""
#endif

/* On i386 the arguments must be on the stack, whatever -mregparm says. */
#ifdef __i386__
#define QPERF_HOOK_ __attribute__((visibility("hidden"), regparm(0)))
#else
#define QPERF_HOOK_ __attribute__((visibility("hidden")))
#endif

/*
 * In assembly, so that nothing precedes the no-op, and the compiler can neither inline a hook nor
 * move memory accesses across a call. The linker keeps one copy of each COMDAT group; .ifndef is
 * for link-time optimization, which joins the assembly of all files.
 */
/* clang-format off */
#define QPERF_DEFINE_(name, number)                                             \
    __asm__(".ifndef " #name "\n"                                               \
            ".pushsection .text." #name ",\"axG\",%progbits," #name ",comdat\n" \
            ".weak " #name "\n"                                                 \
            ".hidden " #name "\n"                                               \
            ".type " #name ",%function\n"                                       \
            ".balign 8\n"                                                       \
            QPERF_MODE_                                                         \
            #name ":\n"                                                         \
            ".cfi_startproc\n"                                                  \
            QPERF_BODY_(number)                                                 \
            ".cfi_endproc\n"                                                    \
            ".size " #name ", . - " #name "\n"                                  \
            ".popsection\n"                                                     \
            ".endif\n")
/* clang-format on */

QPERF_DEFINE_(qperf_workload_start, 1);
QPERF_DEFINE_(qperf_workload_stop, 2);
QPERF_DEFINE_(qperf_mark_bytes, 3);
QPERF_DEFINE_(qperf_task_switch_bytes, 4);
QPERF_DEFINE_(qperf_count_bytes, 5);
QPERF_DEFINE_(qperf_bench_start_bytes, 6);
QPERF_DEFINE_(qperf_bench_stop_bytes, 7);

QPERF_HOOK_ void qperf_workload_start(void);
QPERF_HOOK_ void qperf_workload_stop(void);
/* The forms that end in _bytes are for a name that need not end in a zero byte. */
QPERF_HOOK_ void qperf_mark_bytes(const char *name, unsigned long length);
QPERF_HOOK_ void qperf_task_switch_bytes(unsigned long task, const char *name, unsigned long length);
QPERF_HOOK_ void qperf_count_bytes(const char *name, unsigned long length, unsigned long amount);
QPERF_HOOK_ void qperf_bench_start_bytes(const char *name, unsigned long length);
QPERF_HOOK_ void qperf_bench_stop_bytes(const char *unit, unsigned long length, unsigned long amount);

#undef QPERF_BODY_
#undef QPERF_MODE_
#undef QPERF_HOOK_
#undef QPERF_DEFINE_

#else

static inline void qperf_workload_start(void) {}
static inline void qperf_workload_stop(void) {}
static inline void qperf_mark_bytes(const char *name, unsigned long length)
{
    (void)name;
    (void)length;
}
static inline void qperf_task_switch_bytes(unsigned long task, const char *name, unsigned long length)
{
    (void)task;
    qperf_mark_bytes(name, length);
}
static inline void qperf_count_bytes(const char *name, unsigned long length, unsigned long amount)
{
    (void)amount;
    qperf_mark_bytes(name, length);
}
static inline void qperf_bench_start_bytes(const char *name, unsigned long length)
{
    qperf_mark_bytes(name, length);
}
static inline void qperf_bench_stop_bytes(const char *unit, unsigned long length, unsigned long amount)
{
    qperf_count_bytes(unit, length, amount);
}

#endif

static inline unsigned long qperf_length_(const char *name)
{
    unsigned long length = 0;
    while (name[length] != '\0') {
        length++;
    }
    return length;
}

static inline void qperf_mark(const char *name)
{
    qperf_mark_bytes(name, qperf_length_(name));
}

static inline void qperf_task_switch(unsigned long task, const char *name)
{
    qperf_task_switch_bytes(task, name, qperf_length_(name));
}

static inline void qperf_count(const char *name, unsigned long amount)
{
    qperf_count_bytes(name, qperf_length_(name), amount);
}

static inline void qperf_bench_start(const char *name)
{
    qperf_bench_start_bytes(name, qperf_length_(name));
}

/* This runs inside the benchmark, so the compiler works out the length of a literal unit. */
static inline void qperf_bench_stop(unsigned long amount, const char *unit)
{
#ifdef __GNUC__
    if (__builtin_constant_p(__builtin_strlen(unit))) {
        qperf_bench_stop_bytes(unit, __builtin_strlen(unit), amount);
        return;
    }
#endif
    qperf_bench_stop_bytes(unit, qperf_length_(unit), amount);
}

#ifdef __cplusplus
}
#endif

#endif
