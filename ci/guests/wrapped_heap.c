/* A heap in layers as Zephyr's is, whose outermost is inlined and whose next adds a header. It leaks 40 bytes. */

#include "heap.h"

enum { HEADER = 8 };
void *volatile sink;

OUT_OF_LINE void *sys_heap_alloc(void *heap, size_t bytes)
{
    OPAQUE(heap);
    return malloc(bytes);
}

OUT_OF_LINE void *k_aligned_alloc(size_t alignment, size_t bytes)
{
    OPAQUE(alignment);
    return (char *)sys_heap_alloc(slots, bytes + HEADER) + HEADER;
}

OUT_OF_LINE void k_free(void *block)
{
    free((char *)block - HEADER);
}

static inline __attribute__((always_inline)) void *k_malloc(size_t bytes)
{
    return k_aligned_alloc(HEADER, bytes);
}

void guest_main(unsigned long cpu)
{
    OPAQUE(cpu);
    k_free(k_malloc(300));
    sink = k_malloc(40);
}
