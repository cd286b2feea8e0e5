/* Three routines with many data misses, as a guest or, with ON_HOST, as a Linux program. With
 * BY_COLUMNS, sum_matrix runs the same instructions in a worse order. */

#include "board.h"

enum { SIDE = 256, BLOCK = 96, SLOTS = 1 << 17 };

/* Equal addresses in the sets of any level, wherever the program is loaded. */
#define ALIGNED __attribute__((aligned(1 << 16)))
static unsigned matrix[SIDE * SIDE] ALIGNED, product[SIDE * SIDE] ALIGNED, table[SLOTS] ALIGNED;

#ifdef BY_COLUMNS
static volatile unsigned long strides[2] = {1, SIDE};
#else
static volatile unsigned long strides[2] = {SIDE, 1};
#endif

OUT_OF_LINE unsigned sum_matrix(unsigned long outer_stride, unsigned long inner_stride)
{
    unsigned sum = 0;
    for (unsigned long outer = 0; outer < SIDE; outer++) {
        for (unsigned long inner = 0; inner < SIDE; inner++) {
            sum += matrix[outer * outer_stride + inner * inner_stride];
            OPAQUE(sum);
        }
    }
    return sum;
}

OUT_OF_LINE void multiply(void)
{
    for (unsigned long row = 0; row < BLOCK; row++) {
        for (unsigned long column = 0; column < BLOCK; column++) {
            unsigned sum = 0;
            for (unsigned long step = 0; step < BLOCK; step++) {
                sum += matrix[row * (SIDE + 8) + step] * table[step * (SIDE / 2) + column];
                OPAQUE(sum);
            }
            product[row * SIDE + column] = sum;
        }
    }
}

OUT_OF_LINE void count_hashes(void)
{
    unsigned state = 1;
    for (unsigned long round = 0; round < 200000; round++) {
        state = state * 1664525 + 1013904223;
        table[(state >> 12) % SLOTS]++;
    }
}

static void run(void)
{
    __asm__ volatile("" : : "r"(matrix), "r"(product), "r"(table) : "memory");
    for (int round = 0; round < 8; round++) {
        sum_matrix(strides[0], strides[1]);
    }
    multiply();
    count_hashes();
}

void guest_main(unsigned long cpu)
{
    OPAQUE(cpu);
#ifndef ON_HOST
    qperf_workload_start();
    run();
    qperf_workload_stop();
#elif defined(__x86_64__)
    run();
    __asm__ volatile("syscall" : : "a"(60), "D"(0));
#else
    run();
    __asm__ volatile("mov x8, 93\n mov x0, 0\n svc 0");
#endif
}
