/*
 * calls.c under a timer whose handler cannot be followed back from its way out. The entry code
 * keeps the stack pointer in a variable, and jumps to C on another stack. For x86.
 */

#include "board.h"

#ifdef __x86_64__
#define SAVE ".irp name, rax,rcx,rdx,rsi,rdi,r8,r9,r10,r11,rbp\n push %\\name\n.endr\n"
#define RESTORE ".irp name, rbp,r11,r10,r9,r8,rdi,rsi,rdx,rcx,rax\n pop %\\name\n.endr\n iretq\n"
#define SP "%rsp"
#else
#define SAVE "pushal\n"
#define RESTORE "popal\n iret\n"
#define SP "%esp"
#endif

enum { TIMER_VECTOR = 32, GATE_HALVES = sizeof(long) };

unsigned long interrupted_stack, handler_stack[512];

void enter_handler(void);
__attribute__((noreturn)) void leave_handler(void);
__asm__(".text\nenter_handler:\n" SAVE "mov " SP ", interrupted_stack\n"
        "mov $handler_stack + 1024, " SP "\n jmp on_tick\n"
        "leave_handler:\n mov interrupted_stack, " SP "\n" RESTORE);

static inline void send(unsigned short port, unsigned char byte)
{
    __asm__ volatile("out %0, %1" : : "a"(byte), "d"(port));
}

/* Aims the board's gate at the entry code above. */
static void start_roundabout_timer(void)
{
    struct __attribute__((packed)) {
        unsigned short limit;
        volatile unsigned short *halves;
    } table;
    start_timer();
    __asm__ volatile("cli\n sidt %0" : "=m"(table));
    volatile unsigned short *gate = table.halves + (long)TIMER_VECTOR * GATE_HALVES;
    gate[0] = (unsigned short)(unsigned long)enter_handler;
    gate[3] = (unsigned short)((unsigned long)enter_handler >> 16U);
    __asm__ volatile("sti");
}

#define WITH_TIMER
#define start_timer start_roundabout_timer
/* Sets the timer again, and acknowledges its interrupt. */
#define AFTER_TICK() (send(0x43, 0x30), send(0x40, 24), send(0x40, 0), send(0x20, 0x20), leave_handler())
#include "calls.c" /* NOLINT(bugprone-suspicious-include) */
