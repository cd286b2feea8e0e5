/*
 * An allocator of slots, under the names of C's library or, with UNKNOWN, under its own. `calloc` and
 * `realloc` call the other two. A slot that was released is the next to be used.
 */

#ifndef HEAP_H
#define HEAP_H

#include "exactly.h"

#ifdef UNKNOWN
#define malloc pool_get
#define free pool_put
#define calloc pool_get_array
#define realloc pool_resize
#endif

#ifdef INLINED
#define ENTRY_OF_HEAP static inline __attribute__((always_inline))
#else
#define ENTRY_OF_HEAP OUT_OF_LINE
#endif

typedef __SIZE_TYPE__ size_t;
#ifndef LARGEST
#define LARGEST 4096
#endif
enum { SLOTS = 256, LARGEST_BLOCK = LARGEST };

/* The blocks are never written, so each needs only an address of its own. */
static char slots[SLOTS];

ENTRY_OF_HEAP void *malloc(size_t bytes)
{
    for (int slot = 0; slot < SLOTS && bytes <= LARGEST_BLOCK; slot++) {
        if (__atomic_exchange_n(&slots[slot], 1, __ATOMIC_ACQUIRE) == 0) {
            return &slots[slot];
        }
    }
    return 0;
}

OUT_OF_LINE void free(void *block)
{
    if (block != 0) {
        __atomic_store_n((char *)block, 0, __ATOMIC_RELEASE);
    }
}

OUT_OF_LINE void *calloc(size_t count, size_t bytes)
{
    return malloc(count * bytes);
}

OUT_OF_LINE void *realloc(void *block, size_t bytes)
{
    void *const next = malloc(bytes);
    if (next != 0) {
        free(block);
    }
    return next;
}

#endif
