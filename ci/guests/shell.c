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
 * TTY          echoes keys as they arrive, also while a command waits, as a terminal driver does.
 * DIALECT      how it refuses a command, and tells a status.
 * PROMPT       its prompt.
 * LOG          a text that follows the prompt after the command `do`.
 * SCRIPT       what `do` does when it is given no script.
 * LACKS_DO     has no such command.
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

#ifndef TTY
#define TTY 0
#endif
#ifndef DIALECT
#define DIALECT BARE
#endif
#ifndef PROMPT
#define PROMPT "me@sh> "
#endif
#ifndef LOG
#define LOG ""
#endif
#ifndef SCRIPT
#define SCRIPT ""
#endif
#ifndef LACKS_DO
#define LACKS_DO 0
#endif

enum { BARE, SH, XV6, ZEPHYR, OWN_WORDS };
/* The characters that are actions in a script. Any other is printed. */
enum { WORK = '~', NEWLINE = '|', PROMPTS = '*', AWAIT_KEY = '?', SWALLOW_KEY = '%', FAIL = '!', HANG = '^', OFF = '.' };

#define PLIC_PRIORITIES ((volatile unsigned *)0xc000000)
#define PLIC_ENABLED (*(volatile unsigned *)0xc002000)
#define PLIC_CLAIM (*(volatile unsigned *)0xc200004)
enum { UART_SOURCE = 10, INTERRUPT_ENABLE = 1, DEVICE_INTERRUPT = 0x800 };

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
/* Only a key wakes the guest. */
static int is_tickless;
static int status;
static int last_status;
static const char *pending_log = "";
/* What a terminal driver has taken while a command ran. */
static char typed_ahead[LONGEST_LINE + 1];
static unsigned typed_count;
static unsigned taken_count;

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
        if ((HALTS || is_tickless) && !has_key()) {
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
    if (is_tickless) {
        unsigned source = PLIC_CLAIM;
        PLIC_CLAIM = source;
    }
    return ring[tail++ % RING];
}

static char get_echoed_key(void)
{
    char key = get_key();
    put_byte(key);
    if (key == '\r') {
        put_byte('\n');
    }
    return key;
}

static char next_key(void)
{
    if (taken_count < typed_count) {
        return typed_ahead[taken_count++];
    }
    return TTY ? get_echoed_key() : get_key();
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
    for (char key = next_key(); key != '\r'; key = next_key()) {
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

/* Goes on only once qperf has taken earlier output for the prompt. */
OUT_OF_LINE static void await_key(void)
{
    if (TTY) {
        do {
            typed_ahead[typed_count] = get_echoed_key();
        } while (typed_ahead[typed_count++] != '\r');
    }
    while (!TTY && !has_key()) {
        spin(POLL_ROUNDS);
    }
}

OUT_OF_LINE static void follow(const char *script)
{
    for (; *script != '\0'; script++) {
        switch (*script) {
        case WORK: work(); break;
        case NEWLINE: print("\r\n"); break;
        case AWAIT_KEY: await_key(); break;
        case SWALLOW_KEY: get_key(); break;
        case FAIL: status = 3; break;
        case OFF: power_off();
        case HANG:
            for (;;) {
                spin(POLL_ROUNDS);
            }
        case PROMPTS:
            for (int count = 0; count < 300; count++) {
                print("sh> line\r\n");
            }
            break;
        default: put_byte(*script);
        }
    }
    pending_log = LOG;
}

/* It takes long enough for a sample to fall in it. */
OUT_OF_LINE void echo(const char *words)
{
    spin(10000);
    for (; *words != '\0'; words++) {
        if (DIALECT == SH && starts_with(words, "$?")) {
            put_byte('0' + last_status);
            words++;
        } else if (!starts_with(words, "  ")) {
            put_byte(*words);
        }
    }
    print("\r\n");
}

static void refuse(const char *line)
{
    static const char *const words[][2] = {
        [BARE] = {"sh", ": not found"},
        [SH] = {"sh: ", ": not found"},
        [XV6] = {"exec ", " failed"},
        [ZEPHYR] = {"", ": command not found"},
        [OWN_WORDS] = {"ERROR: what is ", "?"},
    };
    print(words[DIALECT][0]);
    const int dialect = DIALECT;
    for (; dialect != BARE && *line != '\0' && *line != ' '; line++) {
        put_byte(*line);
    }
    print(words[DIALECT][1]);
    print("\r\n");
    status = 1;
}

static void stop_ticking(void)
{
    UART[INTERRUPT_ENABLE] = DATA_READY;
    PLIC_PRIORITIES[UART_SOURCE] = 1;
    PLIC_ENABLED = 1U << UART_SOURCE;
    __asm__ volatile("csrw mie, %0" : : "r"(DEVICE_INTERRUPT));
    is_tickless = 1;
}

static void run(const char *line)
{
    last_status = status;
    status = 0;
    if (!LACKS_DO && starts_with(line, "do")) {
        follow(line[2] == '\0' ? SCRIPT : line + sizeof "do");
    } else if ((DIALECT == SH || DIALECT == XV6) && starts_with(line, "echo ")) {
        echo(line + sizeof "echo");
    } else if (DIALECT == ZEPHYR && starts_with(line, "retval")) {
        print(last_status == 0 ? "" : "-");
        put_byte('0' + last_status);
        print("\r\n");
    } else if (starts_with(line, "bench")) {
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
        stop_ticking();
    } else if (starts_with(line, "off")) {
        power_off();
    } else if (*line != '\0') {
        refuse(line);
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
    print(DIALECT == ZEPHYR ? "booted Zephyr OS\r\n" : "booted\r\n");
    if (HALTS) {
        start_timer();
    }
    spin(PADDING);
    if (LOGIN) {
        log_in();
    }
    for (;;) {
        print(PROMPT);
        print(pending_log);
        pending_log = "";
        if (ASKS_CURSOR) {
            ask_cursor();
        }
        run(read_line(SILENT + TTY == 0, REDRAWS));
    }
    OPAQUE(cpu);
}
