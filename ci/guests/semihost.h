/* Semihosting calls. For RISC-V. */

#ifndef SEMIHOST_H
#define SEMIHOST_H

enum { HOST_WRITE_TEXT = 4, HOST_TIME = 0x11, HOST_EXIT = 0x18 };

__attribute__((always_inline)) static inline void call_host(long number, const void *parameter)
{
    register long call __asm__("a0") = number;
    register const void *argument __asm__("a1") = parameter;
    __asm__ volatile(".balign 16\n.option push\n.option norvc\n"
                     "slli x0, x0, 0x1f\n ebreak\n srai x0, x0, 7\n.option pop"
                     : "+r"(call)
                     : "r"(argument)
                     : "memory");
}

#endif
