/* Shows physical memory at another virtual address. `start_paging` maps the guest onto itself, and
 * `view` then moves one window. On 32-bit Arm each view is a new window, on LoongArch all share a
 * direct one, and Cortex-M has no MMU. */

#ifndef WINDOW_H
#define WINDOW_H

#if defined(__riscv)
enum { BLOCK_BITS = __riscv_xlen == 64 ? 30 : 22, WINDOW = __riscv_xlen == 64 ? 4 : 0x300 };
#define ENTRY(physical) ((physical) >> 2U | 0xcfU)
#define FLUSH "sfence.vma"
#elif defined(__aarch64__)
enum { BLOCK_BITS = 30, WINDOW = 4 };
#define BASE 0xffffff8000000000UL
#define ENTRY(physical) ((physical) | 0x401U)
#define FLUSH "dsb sy\n tlbi vmalle1\n dsb sy\n isb"
#elif defined(__x86_64__)
enum { BLOCK_BITS = 21, WINDOW = 0 };
#define BASE 0x40000000UL
#define ENTRY(physical) ((physical) | 0x83U)
#define FLUSH "mov %%cr3, %0\n mov %0, %%cr3"
#elif defined(__i386__)
enum { BLOCK_BITS = 22, WINDOW = 0x300 };
#define ENTRY(physical) ((physical) | 0x83U)
#define FLUSH "mov %%cr3, %0\n mov %0, %%cr3"
#elif defined(__ARM_ARCH_7A__)
enum { BLOCK_BITS = 20 };
static unsigned long windows;
#define WINDOW (0xc00 + windows++)
#define ENTRY(physical) ((physical) | 0xc02U)
#define FLUSH "mcr p15, 0, %0, c8, c7, 0\n isb"
#endif

#ifdef ENTRY

#ifndef BASE
#define BASE 0UL
#endif

enum { ENTRIES = 4096 };
static _Alignas(16384) volatile unsigned long table[ENTRIES];

static inline void start_paging(void)
{
    for (unsigned long index = 0; index < ENTRIES; index++) {
        table[index] = ENTRY(index << BLOCK_BITS);
    }
    unsigned long root = (unsigned long)table;
#if defined(__riscv)
    unsigned long satp = root >> 12U | 1UL << (__riscv_xlen - 1U);
    /* Machine mode is never translated, so this opens all memory to supervisor mode and goes there. */
    __asm__ volatile("csrw satp, %0\n csrw pmpaddr0, %1\n csrwi pmpcfg0, 0x1f\n csrw mstatus, %2\n"
                     "la t0, 1f\n csrw mepc, t0\n mret\n 1:"
                     :
                     : "r"(satp), "r"(~0UL), "r"(0x800UL)
                     : "t0", "memory");
#elif defined(__aarch64__)
    __asm__ volatile("msr ttbr0_el1, %0\n msr ttbr1_el1, %0\n msr tcr_el1, %1\n msr mair_el1, %2\n"
                     "isb\n mrs x9, sctlr_el1\n orr x9, x9, 1\n msr sctlr_el1, x9\n isb"
                     :
                     : "r"(root), "r"(0x280190019UL), "r"(0xffUL)
                     : "x9", "memory");
#elif defined(__x86_64__)
    /* The board's second level follows its first, and has nothing in the second gigabyte. */
    volatile unsigned long *levels = 0;
    __asm__ volatile("mov %%cr3, %0" : "=r"(levels));
    levels[512 + 1] = root | 3U;
#elif defined(__i386__)
    __asm__ volatile("mov %0, %%cr3\n mov %1, %%cr4\n mov %2, %%cr0"
                     :
                     : "r"(root), "r"(0x10), "r"(0x80000011)
                     : "memory");
#else
    __asm__ volatile("mcr p15, 0, %0, c2, c0, 0\n mcr p15, 0, %1, c3, c0, 0\n mrc p15, 0, r3, c1, c0, 0\n"
                     "orr r3, r3, 1\n mcr p15, 0, r3, c1, c0, 0\n isb"
                     :
                     : "r"(root), "r"(1)
                     : "r3", "memory");
#endif
}

static inline unsigned long view(unsigned long physical)
{
    unsigned long window = WINDOW;
    unsigned long offset = physical % (1UL << BLOCK_BITS);
    unsigned long scratch = 0;
    table[window] = ENTRY(physical - offset);
    __asm__ volatile(FLUSH : "+r"(scratch) : : "memory");
    return BASE + (window << BLOCK_BITS) + offset;
}

#elif defined(__loongarch__)

#define BASE 0x9000000000000000UL

static inline void start_paging(void)
{
    unsigned long low = 0x11;
    unsigned long high = BASE | 0x11U;
    unsigned long mode = 0x10;
    __asm__ volatile("csrwr %0, 0x180\n csrwr %1, 0x181\n csrwr %2, 0"
                     : "+r"(low), "+r"(high), "+r"(mode)
                     :
                     : "memory");
}

static inline unsigned long view(unsigned long physical)
{
    return BASE + physical;
}

#else

static inline void start_paging(void) {}

static inline unsigned long view(unsigned long physical)
{
    return physical;
}

#endif

#endif
