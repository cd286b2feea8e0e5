/* Three benchmarks, each between the two console lines that `qperf.toml` looks for. */

#include <stdint.h>

#include "board.h"

enum { BYTES = 4096, ITEMS = 256 };

static uint8_t buffer[BYTES];
static uint32_t items[ITEMS];

__attribute__((noinline)) uint32_t crc32(const uint8_t *bytes, unsigned length)
{
    uint32_t crc = ~0U;
    for (unsigned index = 0; index < length; index++) {
        crc ^= bytes[index];
        for (unsigned bit = 0; bit < 8; bit++) {
            crc = crc >> 1U ^ (0xedb88320U & -(crc & 1U));
        }
    }
    return ~crc;
}

__attribute__((noinline)) uint32_t adler32(const uint8_t *bytes, unsigned length)
{
    uint32_t low = 1;
    uint32_t high = 0;
    for (unsigned index = 0; index < length; index++) {
        low = (low + bytes[index]) % 65521U;
        high = (high + low) % 65521U;
    }
    return high << 16U | low;
}

__attribute__((noinline)) void insertion_sort(uint32_t *values, unsigned count)
{
    for (unsigned sorted = 1; sorted < count; sorted++) {
        uint32_t value = values[sorted];
        unsigned place = sorted;
        for (; place > 0 && values[place - 1] > value; place--) {
            values[place] = values[place - 1];
        }
        values[place] = value;
    }
}

int run_suite(void)
{
    /* The inputs are made before the first line, so no benchmark pays for them. */
    for (unsigned index = 0; index < BYTES; index++) {
        buffer[index] = (uint8_t)index;
    }
    for (unsigned index = 0; index < ITEMS; index++) {
        items[index] = index * 97U % ITEMS;
    }

    print("start crc32, 4096 bytes\n");
    uint32_t crc = crc32(buffer, BYTES);
    print("done\n");

    print("start adler32, 4096 bytes\n");
    uint32_t adler = adler32(buffer, BYTES);
    print("done\n");

    print("start sort, 256 items\n");
    insertion_sort(items, ITEMS);
    print("done\n");

    /* A wrong result fails the check, however fast it came. */
    int is_sorted = 1;
    for (unsigned index = 0; index < ITEMS; index++) {
        is_sorted = is_sorted && items[index] == index;
    }
    return crc == 0xa2912082U && adler == 0x60aef86aU && is_sorted;
}
