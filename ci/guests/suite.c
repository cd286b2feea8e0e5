/* A suite of benchmarks whose cost can be counted from this source. `bench_small` runs three times, with
 * 100, 200 and 300 rounds. Each call is also a benchmark by HOOKS or by LINES, if one of those is set.
 *
 * SHELL     runs the benchmark whose first letter is typed, in place of the suite.
 * MANY      is how many more functions `many_N` there are, each of which runs MANY_ROUNDS rounds.
 * SCALE     multiplies the rounds and the bytes of `large`, and MORE adds to the rounds of `medium`.
 * BOOT      is the rounds before the suite, which with TICKS runs under a timer.
 * EXTRA     is a statement to run after the suite, such as one of the faults below. */

#include "exactly.h"

#ifndef SCALE
#define SCALE 1
#endif
#ifndef MORE
#define MORE 0
#endif
#ifndef BOOT
#define BOOT 1
#endif
#ifndef EXTRA
#define EXTRA
#endif
#ifndef MANY_ROUNDS
#define MANY_ROUNDS 10
#endif
#define TEXT_(value) #value
#define TEXT(value) TEXT_(value)

WORKER(bench_small);
WORKER(bench_medium);
WORKER(bench_large);
WORKER(bench_extra);

void on_tick(void)
{
    spin(100);
}

/* Its second argument is the bytes that it handles. */
OUT_OF_LINE void send(void (*work)(unsigned long), unsigned long bytes, unsigned long rounds)
{
    OPAQUE(bytes);
    work(rounds);
    NO_TAIL_CALL();
}

OUT_OF_LINE void run(const char *name, void (*work)(unsigned long), unsigned long rounds, unsigned long bytes)
{
#if defined(HOOKS)
    qperf_bench_start(name);
    send(work, bytes, rounds);
    qperf_bench_stop(bytes, "byte");
#elif defined(LINES)
    print("START ");
    print(name);
    put_byte(' ');
    print_metric("bytes", bytes);
    send(work, bytes, rounds);
    print("STOP\n");
#else
    OPAQUE(name);
    send(work, bytes, rounds);
    print_metric("bytes", bytes);
#endif
    NO_TAIL_CALL();
}

/* NOLINTNEXTLINE(misc-no-recursion) */
OUT_OF_LINE void odd_recursion(unsigned long depth)
{
    if (depth > 0) {
        odd_recursion(depth - 1);
    }
    bench_extra(10);
    NO_TAIL_CALL();
}

/* The second call is a tail call, so no call instruction lies between the two entries. */
OUT_OF_LINE void odd_twice(void)
{
    bench_extra(10);
    bench_extra(20);
}

OUT_OF_LINE void odd_endless(void)
{
    power_off();
}

#ifdef MANY
extern void (*const many[])(unsigned long);
__asm__(".macro one\n.text\n.balign 4\n.type many_\\@, %function\nmany_\\@:\n1:" COUNT_DOWN("1b") RETURN
        ".size many_\\@, . - many_\\@\n.section .rodata.many\n.dc.a many_\\@\n.endm\n"
        ".section .rodata.many\n.balign 8\nmany:\n.rept " TEXT(MANY) "\none\n.endr\n.text\n");

OUT_OF_LINE void run_many(void)
{
    for (unsigned index = 0; index < MANY; index++) {
        char name[] = "n0000";
        for (unsigned rest = index, digit = 4; rest > 0; rest /= 10) {
            name[digit--] = (char)('0' + rest % 10);
        }
        run(name, many[index], MANY_ROUNDS, 1);
    }
}
#endif

#ifdef SHELL
static char get_key(void)
{
#if defined(__riscv)
    volatile unsigned char *uart = (volatile unsigned char *)0x10000000;
    while ((uart[5] & 1U) == 0) {
        spin(100);
    }
    return (char)uart[0];
#elif defined(__x86_64__)
    unsigned char byte = 0;
    for (; (byte & 1U) == 0; spin(100)) {
        __asm__ volatile("inb %1, %0" : "=a"(byte) : "d"((unsigned short)0x3fd));
    }
    __asm__ volatile("inb %1, %0" : "=a"(byte) : "d"((unsigned short)0x3f8));
    return (char)byte;
#else
    /* A PL011, whose flags have a bit for an empty receiver. */
    volatile unsigned *uart = (volatile unsigned *)(sizeof(long) == 8 ? 0x9000000 : 0x4000c000);
    while ((uart[6] & 0x10U) != 0) {
        spin(100);
    }
    return (char)uart[0];
#endif
}

static void serve(void)
{
    static const struct {
        void (*work)(unsigned long);
        unsigned long rounds;
    } commands[] = {['l' - 'a'] = {bench_large, 500000}, ['m' - 'a'] = {bench_medium, 10000 + MORE}, ['s' - 'a'] = {bench_small, 600}};
    for (;;) {
        print("sh> ");
        char first = get_key();
        for (char key = first; key != '\r'; key = get_key()) {
            put_byte(key);
        }
        print("\r\n");
        if (first == 'e') {
            print("qperf 0\r\n");
        } else {
            run("", commands[first - 'a'].work, commands[first - 'a'].rounds, 64);
        }
    }
}
#endif

void guest_main(unsigned long cpu)
{
#ifdef SHELL
    serve();
#endif
#ifdef TICKS
    start_timer();
#endif
    spin(BOOT);
    print("booted\n");
    for (unsigned long rounds = 100; rounds <= 300; rounds += 100) {
        run("small", bench_small, rounds, 8);
    }
    run("medium", bench_medium, 10000 + MORE, 100);
    run("large", bench_large, 500000UL * SCALE, 4096UL * SCALE);
#ifdef MANY
    run_many();
#endif
    EXTRA;
    OPAQUE(cpu);
}
