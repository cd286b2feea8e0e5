/* The address of a device register that is harmless to read. */
#ifndef DEVICE_H
#define DEVICE_H

#if defined(__riscv)
#define DEVICE 0x10000000UL
#elif defined(__x86_64__) || defined(__i386__)
#define DEVICE 0xfec00000UL
#elif defined(__loongarch__)
#define DEVICE 0x1fe001e0UL
#elif defined(__ARM_ARCH_7M__)
#define DEVICE 0x4000c000UL
#else
#define DEVICE 0x09000000UL
#endif

#endif
