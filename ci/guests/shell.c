/* A shell with the habits of real ones, each switched on by a macro. For RISC-V.
 *
 * REDRAWS      paints the prompt and the line again, in colour, at each key and at Enter.
 * SILENT       echoes nothing, not even Enter.
 * BARE_RETURN  echoes Enter as a carriage return alone.
 * ASKS_CURSOR  asks where the cursor is after each prompt, and powers off at a wrong answer.
 * SMALL_RING   takes keys in bursts through a ring of 8 bytes, and drops what does not fit.
 * LOSES        the character that it drops.
 * LOGIN        has a boot menu and a login.
 * HALTS        sleeps between timer ticks while it waits for a key.
 * PADDING      rounds of two instructions that boot takes longer.
 */

#include "board.h"

#ifndef REDRAWS
#define REDRAWS 0
#endif
#ifndef SILENT
#define SILENT 0
#endif
#ifndef BARE_RETURN
#define BARE_RETURN 0
#endif
#ifndef ASKS_CURSOR
#define ASKS_CURSOR 0
#endif
#ifndef SMALL_RING
#define SMALL_RING 0
#endif
#ifndef LOSES
#define LOSES 0
#endif
#ifndef LOGIN
#define LOGIN 0
#endif
#ifndef HALTS
#define HALTS 0
#endif
#ifndef PADDING
#define PADDING 0
#endif

#define UART ((volatile unsigned char *)0x10000000)
enum { LINE_STATUS = 5, DATA_READY = 1, RING = 8, BURST_GAP = 2000, LONGEST_LINE = 255, HOT_CALLS = 200000 };
/* Each look at the UART costs the host as much as hundreds of instructions. */
enum { POLL_ROUNDS = 100 };

/* Runs 200,000 instructions and a few. */
OUT_OF_LINE void work(void)
{
    spin(100000);
}

/* Boot and the wait for a key both call this all the time. */
OUT_OF_LINE void hot(void)
{
    __asm__ volatile("");
}

/* Prints a text that is not empty. Its loop begins at its first instruction. */
void say(const char *text);
__asm__(".text\n.globl say\n.type say, @function\n"
        "say: lbu t0, 0(a0)\n li t1, 0x10000000\n sb t0, 0(t1)\n addi a0, a0, 1\n lbu t0, 0(a0)\n bnez t0, say\n ret\n"
        ".size say, . - say\n");

static volatile unsigned ticks;

void on_tick(void)
{
    ticks++;
}

static int has_key(void)
{
    return UART[LINE_STATUS] & DATA_READY;
}

OUT_OF_LINE static char get_key(void)
{
    static char ring[RING];
    static unsigned head;
    static unsigned tail;
    while (head == tail) {
        hot();
        spin(POLL_ROUNDS);
        if (HALTS && !has_key()) {
            __asm__ volatile("wfi");
        }
        for (int gap = 0; gap < (SMALL_RING ? BURST_GAP : 1); gap++) {
            if (has_key()) {
                char key = (char)UART[0];
                if (head - tail < RING) {
                    ring[head++ % RING] = key;
                }
                gap = 0;
            }
        }
    }
    return ring[tail++ % RING];
}

static int starts_with(const char *text, const char *start)
{
    for (; *start != '\0' && *text == *start; text++) {
        start++;
    }
    return *start == '\0';
}

static void redraw(const char *line)
{
    print("\r\033[K\033[32mme@sh> \033[m");
    print(line);
}

static const char *read_line(int echoes, int redraws)
{
    static char line[LONGEST_LINE + 1];
    int length = 0;
    line[0] = '\0';
    for (char key = get_key(); key != '\r'; key = get_key()) {
        if (key == LOSES || length == LONGEST_LINE) {
            continue;
        }
        line[length++] = key;
        line[length] = '\0';
        if (redraws) {
            redraw(line);
        } else if (echoes) {
            put_byte(key);
        }
    }
    if (redraws) {
        redraw(line);
    }
    if (echoes) {
        print(BARE_RETURN ? "\r" : "\r\n");
    }
    return line;
}

static void expect(int is_right)
{
    if (!is_right) {
        print("\r\nwrong answer\r\n");
        power_off();
    }
}

static void ask_cursor(void)
{
    print("\033[6n");
    while (get_key() != ';') {
    }
    expect(get_key() == '8');
    expect(get_key() == 'R');
}

static void log_in(void)
{
    print("1) rescue  2) normal\r\nchoice? ");
    expect(get_key() == '2');
    print("\r\nlogin: ");
    expect(starts_with(read_line(1, 0), "root"));
    print("Password: ");
    expect(starts_with(read_line(0, 0), "s3=cret"));
    print("\r\n");
}

/* Works once, and once more for each word after the first. */
OUT_OF_LINE void bench(const char *line)
{
    work();
    for (; *line != '\0'; line++) {
        if (*line == ' ') {
            work();
        }
    }
}

static void run(const char *line)
{
    if (starts_with(line, "bench")) {
        bench(line);
    } else if (starts_with(line, "marked")) {
        say("BEGIN, and so on\r\n");
        bench(line);
        say("END\r\n");
        work();
    } else if (starts_with(line, "hooked")) {
        qperf_workload_start();
        bench(line);
        qperf_workload_stop();
        work();
    } else if (starts_with(line, "prompts")) {
        for (int count = 0; count < 40; count++) {
            print("sh> \r\n");
        }
    } else if (starts_with(line, "phase")) {
        print("until the tick");
        for (unsigned first = ticks; ticks == first; spin(POLL_ROUNDS)) {
            put_byte('.');
        }
        print("\r\n");
    } else if (starts_with(line, "sleep")) {
        work();
        print("sh> ");
        for (;;) {
            __asm__ volatile("wfi");
        }
    } else if (starts_with(line, "off")) {
        power_off();
    } else if (*line != '\0') {
        print("sh: not found\r\n");
    }
}

void guest_main(unsigned long cpu)
{
    work();
    print("booting\r\n");
    for (int count = 0; count < HOT_CALLS; count++) {
        hot();
    }
    work();
    print("booted\r\n");
    if (HALTS) {
        start_timer();
    }
    spin(PADDING);
    if (LOGIN) {
        log_in();
    }
    for (;;) {
        print("me@sh> ");
        if (ASKS_CURSOR) {
            ask_cursor();
        }
        run(read_line(!SILENT, REDRAWS));
    }
    OPAQUE(cpu);
}
