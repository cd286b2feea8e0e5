/*
 * A kernel that runs the images FIRST and SECOND, one after the other, at LOAD_AT. It does so STARTS
 * times, each time STEP bytes higher. Either image may be empty.
 */

#include "board.h"

#ifndef LOAD_AT
#define LOAD_AT 0
#define FIRST ""
#define FIRST_ENTRY 0
#endif
#ifndef SECOND
#define SECOND ""
#define SECOND_ENTRY 0
#endif
#ifndef STARTS
#define STARTS 1
#define STEP 0
#endif

static const char first[] = FIRST, second[] = SECOND;

OUT_OF_LINE void kernel_service(void)
{
    spin(500);
}

OUT_OF_LINE void load(const char *image, unsigned long size, unsigned long address)
{
    for (unsigned long index = 0; index < size; index++) {
        *(volatile char *)(address + index) = image[index];
    }
}

__attribute__((always_inline)) static inline void start(const char *image, unsigned long size,
                                                        unsigned long address, unsigned long entry)
{
    if (size > 1) {
        load(image, size, address);
        ((void (*)(void (*)(void)))(address + entry))(kernel_service);
    }
}

void guest_main(unsigned long cpu)
{
    for (unsigned long round = 0; round < STARTS; round++) {
        start(first, sizeof first, LOAD_AT + round * STEP, FIRST_ENTRY);
        start(second, sizeof second, LOAD_AT + round * STEP, SECOND_ENTRY);
    }
    OPAQUE(cpu);
}
