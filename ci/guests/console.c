/* Prints SCRIPT, in which some characters are actions. For RISC-V. */

#include "board.h"

enum { WORK = '~', HANG = '^', FLOOD = '*', SHELL = '$', START = '{', STOP = '}', MARK = '!', RESET = '%' };
enum { FAIL = '@', COUNT = '|' };
enum { LINE_STATUS = 5, DATA_READY = 1, COLUMNS = 16 };

OUT_OF_LINE void work(void)
{
    spin(1000000);
}

OUT_OF_LINE void hang(void)
{
    for (;;) {
        spin(1000);
    }
}

OUT_OF_LINE static char get_byte(void)
{
    volatile unsigned char *uart = (unsigned char *)0x10000000;
    while ((uart[LINE_STATUS] & DATA_READY) == 0) {
        spin(1000);
    }
    return (char)uart[0];
}

/* Echoes as a line editor does: at the margin it breaks the line and draws a character again. */
static void read_line(char *line)
{
    int length = 0;
    for (char key = get_byte(); key != '\r'; key = get_byte()) {
        line[length++] = key;
        put_byte(key);
        if (length % COLUMNS == 0) {
            print("\r\n\033[K");
            put_byte(key);
        }
    }
    line[length] = '\0';
    print("\r\n");
}

/* Knows `echo TEXT`, `work` and `off`, separated by "; ". */
static void run_line(const char *line)
{
    while (*line != '\0') {
        char command = *line;
        const char *text = line + sizeof "echo";
        for (; *line != '\0' && *line != ';'; line++) {
            if (command == 'e' && line >= text) {
                put_byte(*line);
            }
        }
        line += *line == ';' ? 2 : 0;
        if (command == 'w') {
            work();
        } else if (command == 'o') {
            power_off();
        } else {
            print("\r\n");
        }
    }
}

static void shell(void)
{
    static char line[256];
    for (;;) {
        print("sh> \033[6n");
        read_line(line);
        run_line(line);
    }
}

static void reset(void)
{
    *(volatile unsigned *)0x100000 = 0x7777;
    hang();
}

/* Ends QEMU with status 7. */
static void fail(void)
{
    *(volatile unsigned *)0x100000 = 0x73333;
    hang();
}

static void flood(void)
{
    for (;;) {
        put_byte(0xfe);
    }
}

void guest_main(unsigned long cpu)
{
    for (const char *step = SCRIPT; *step != '\0'; step++) {
        switch (*step) {
        case WORK: work(); break;
        case HANG: hang(); break;
        case FLOOD: flood(); break;
        case SHELL: shell(); break;
        case RESET: reset(); break;
        case FAIL: fail(); break;
        case COUNT: qperf_count("kicks", 1); break;
        case START: qperf_workload_start(); break;
        case STOP: qperf_workload_stop(); break;
        case MARK: qperf_mark("=half <way>"); break;
        default: put_byte((unsigned char)*step);
        }
    }
    OPAQUE(cpu);
}
