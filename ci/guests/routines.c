/*
 * Three routines with deep and uneven call graphs, to be counted by qperf and by Callgrind. With
 * ON_HOST this is a Linux program.
 */
#include "board.h"

enum { COUNT = 2000 };

struct node {
    struct node *children[2];
    unsigned key;
};

typedef int (*comparison)(unsigned, unsigned);

static unsigned keys[COUNT], spare[COUNT], seed = 1;
static struct node nodes[COUNT];
static volatile unsigned long sink;

OUT_OF_LINE unsigned next_random(void)
{
    seed = seed * 1103515245U + 12345U;
    return seed >> 8U;
}

OUT_OF_LINE int is_less(unsigned one, unsigned other)
{
    return one < other;
}

OUT_OF_LINE void merge(unsigned from, unsigned middle, unsigned to, comparison precedes)
{
    for (unsigned left = from, right = middle, at = from; at < to; at++) {
        const int takes_left = right == to || (left < middle && precedes(keys[left], keys[right]));
        spare[at] = takes_left ? keys[left++] : keys[right++];
    }
    for (; from < to; from++) {
        OPAQUE(from);
        keys[from] = spare[from];
    }
}

/* It calls itself from two lines, and ends in a tail call. */
OUT_OF_LINE void merge_sort(unsigned from, unsigned to, comparison precedes) /* NOLINT(misc-no-recursion) */
{
    if (to - from > 1) {
        const unsigned middle = (from + to) / 2;
        merge_sort(from, middle, precedes);
        merge_sort(middle, to, precedes);
        merge(from, middle, to, precedes);
    }
}

OUT_OF_LINE void sort_keys(void)
{
    for (unsigned index = 0; index < COUNT; index++) {
        keys[index] = next_random();
    }
    comparison precedes = is_less;
    OPAQUE(precedes);
    merge_sort(0, COUNT, precedes);
}

OUT_OF_LINE struct node **find(struct node **link, unsigned key)
{
    while (*link != 0) {
        link = &(*link)->children[is_less((*link)->key, key)];
    }
    return link;
}

OUT_OF_LINE void build_tree(void)
{
    struct node *root = 0;
    for (unsigned index = 0; index < COUNT; index++) {
        nodes[index].key = next_random();
        *find(&root, nodes[index].key) = &nodes[index];
    }
}

OUT_OF_LINE unsigned long after_odd(unsigned long value)
{
    return 3 * value + 1;
}

OUT_OF_LINE unsigned long after_even(unsigned long value)
{
    return value / 2;
}

OUT_OF_LINE unsigned long step(unsigned long value)
{
    return value % 2 == 1 ? after_odd(value) : after_even(value);
}

OUT_OF_LINE void count_steps(void)
{
    for (unsigned long start = 1; start < COUNT / 4; start++) {
        for (unsigned long value = start; value != 1; value = step(value)) {
            sink = value;
        }
    }
}

void guest_main(unsigned long cpu)
{
    sort_keys();
    build_tree();
    count_steps();
    OPAQUE(cpu);
#if defined(ON_HOST) && defined(__x86_64__)
    __asm__ volatile("syscall" : : "a"(60), "D"(0));
#elif defined(ON_HOST)
    __asm__ volatile("mov x0, 0\n mov x8, 93\n svc 0");
#endif
}
