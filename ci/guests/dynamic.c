/*
 * Two programs for Linux, linked against its C library. With AS_WORKER, one that sorts, formats,
 * reads the clock, writes to the disk, and starts the other many times. Without, that other.
 */

#include "board.h"

typedef __SIZE_TYPE__ size_t;

int snprintf(char *text, size_t size, const char *format, ...);
void qsort(void *items, size_t count, size_t size, int (*compare)(const void *, const void *));
int clock_gettime(int clock, long time[2]);
int creat(const char *path, unsigned mode);
long write(int file, const void *bytes, size_t count);
int fsync(int file);
int close(int file);
int posix_spawn(int *child, const char *path, const void *actions, const void *attributes,
                char *const *arguments, char *const *environment);
int waitpid(int child, int *status, int options);

#ifdef AS_WORKER
enum { ROUNDS = 300, NUMBERS = 1000, FILES = 200, FILES_A_ROUND = 8, MONOTONIC = 1, PRIVATE = 0600 };

static unsigned numbers[NUMBERS];

static int compare(const void *left, const void *right)
{
    return (*(const unsigned *)left > *(const unsigned *)right) - (*(const unsigned *)left < *(const unsigned *)right);
}

OUT_OF_LINE void sort_numbers(void)
{
    for (unsigned index = 0; index < NUMBERS; index++) {
        numbers[index] = (numbers[index] + index) * 2654435761U;
    }
    qsort(numbers, NUMBERS, sizeof numbers[0], compare);
}

OUT_OF_LINE void watch_clock(void)
{
    long time[2];
    for (int look = 0; look < NUMBERS; look++) {
        clock_gettime(MONOTONIC, time);
    }
}

OUT_OF_LINE int write_file(int number)
{
    char path[32];
    /* NOLINTNEXTLINE(clang-analyzer-security.insecureAPI.DeprecatedOrUnsafeBufferHandling) */
    snprintf(path, sizeof path, "/mnt/file-%d", number);
    int file = creat(path, PRIVATE);
    for (int part = 0; part < 2; part++) {
        write(file, numbers, sizeof numbers);
    }
    return (number == 0 ? fsync(file) : 0) | close(file);
}

OUT_OF_LINE int start_visitor(void)
{
    char *const words[] = {"visitor", 0};
    int child = 0;
    int status = 1;
    if (posix_spawn(&child, "/bin/visitor", 0, 0, words, &words[1]) == 0) {
        waitpid(child, &status, 0);
    }
    return status;
}

int main(void)
{
    int failures = 0;
    for (int round = 0; round < ROUNDS; round++) {
        sort_numbers();
        watch_clock();
        for (int step = 0; step < FILES_A_ROUND; step++) {
            failures |= write_file((round * FILES_A_ROUND + step) % FILES);
        }
        failures |= start_visitor();
    }
    return failures != 0;
}
#else
OUT_OF_LINE void visit(void)
{
    spin(100000);
}

int main(void)
{
    visit();
    return 0;
}
#endif
