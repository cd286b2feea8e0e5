/* Walks LENGTH random paths, 40 calls deep, through 256 functions. Hardly two samples share a stack. */

#include "board.h"

enum { DEPTH = 40, ROOMS = 256, DOORS = 4, LINES = 200, ROUNDS = 2000 };

typedef void room(unsigned long depth, unsigned long number);
static room *const rooms[ROOMS];
static unsigned long seed = 1;

/* Each room has a few doors, as a function has a few callees. */
__attribute__((always_inline)) static inline void go_on(unsigned long depth, unsigned long number)
{
    if (depth == DEPTH) {
        spin(ROUNDS);
        return;
    }
    seed = seed * 6364136223846793005UL + 1442695040888963407UL;
    unsigned long next = (number * 37 + (seed >> 40) % DOORS * 11 + 1) % ROOMS;
    rooms[next](depth + 1, next);
    OPAQUE(depth);
}

/* clang-format off */
#define FOUR(each, name) each(name##0) each(name##1) each(name##2) each(name##3)
#define SIXTEEN(each, name) FOUR(each, name##0) FOUR(each, name##1) FOUR(each, name##2) FOUR(each, name##3)
#define SIXTY_FOUR(each, name) SIXTEEN(each, name##0) SIXTEEN(each, name##1) SIXTEEN(each, name##2) SIXTEEN(each, name##3)
#define ALL(each) SIXTY_FOUR(each, room_0) SIXTY_FOUR(each, room_1) SIXTY_FOUR(each, room_2) SIXTY_FOUR(each, room_3)
#define DEFINED(name) static void name(unsigned long depth, unsigned long number) { go_on(depth, number); }
#define LISTED(name) name,
/* clang-format on */

ALL(DEFINED)
static room *const rooms[ROOMS] = {ALL(LISTED)};

void guest_main(unsigned long cpu)
{
    for (unsigned long walk = 0; walk < LENGTH; walk++) {
        go_on(0, 0);
        if (walk % (LENGTH / LINES + 1) == 0) {
            print("walked\n");
        }
    }
    OPAQUE(cpu);
}
