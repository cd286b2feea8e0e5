/* Finds a virtio disk and gives it one queue, over MMIO or PCI, legacy or modern. On x86_64 it knows
 * only legacy PCI, whose registers are I/O ports. */

#ifndef VIRTIO_H
#define VIRTIO_H

#include <stdint.h>

#include "board.h"

enum { QUEUE_SIZE = 256, PAGE = 4096, HAS_NEXT = 1, DEVICE_WRITES = 2 };
enum { FOUND = 1 | 2, FEATURES_OK = 8, DRIVER_OK = 4 };
enum { PCI_LEGACY_DISK = 0x10011af4, PCI_MODERN_DISK = 0x10421af4, PCI_SLOTS = 32 };
enum { PCI_COMMAND = 4, PCI_BAR0 = 0x10, PCI_BAR4 = 0x20, PCI_ALL_ACCESS = 7, PORTS = 0xc000 };

struct descriptor {
    volatile void *address;
    uint32_t length;
    uint16_t flags, next;
};

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): legacy devices assume this layout. */
static volatile struct {
    _Alignas(PAGE) struct descriptor descriptors[QUEUE_SIZE];
    struct {
        uint16_t flags, index, ring[QUEUE_SIZE];
    } available;
    _Alignas(PAGE) struct {
        uint16_t flags, index;
        struct {
            uint32_t head, length;
        } ring[QUEUE_SIZE];
    } used;
} queue;

static enum { MMIO, LEGACY_PCI, MODERN_PCI } transport;
static uintptr_t registers;
/* The disk's input at the interrupt controller. */
static unsigned interrupt_source;

#define AT(bits, offset) (*(volatile uint##bits##_t *)(registers + (offset)))

#ifdef __x86_64__

#define PORT_WRITE(bits, port, value) \
    __asm__ volatile("out %0, %1" : : "a"((uint##bits##_t)(value)), "d"((uint16_t)(port)) : "memory")

static uint32_t pci_read(unsigned slot, unsigned offset)
{
    uint32_t value;
    PORT_WRITE(32, 0xcf8, 1U << 31 | slot << 11 | offset);
    __asm__ volatile("in %1, %0" : "=a"(value) : "d"((uint16_t)0xcfc));
    return value;
}

static void pci_write(unsigned slot, unsigned offset, uint32_t value)
{
    PORT_WRITE(32, 0xcf8, 1U << 31 | slot << 11 | offset);
    PORT_WRITE(32, 0xcfc, value);
}

enum { MMIO_SLOTS = 0, PORT_WINDOW = 0 };

#else

#define PORT_WRITE(bits, port, value) (*(volatile uint##bits##_t *)(port) = (value))
#define PCI_CONFIG(slot, offset) (*(volatile uint32_t *)(0x30000000UL + ((slot) << 15) + (offset)))

static uint32_t pci_read(unsigned slot, unsigned offset)
{
    return PCI_CONFIG(slot, offset);
}

static void pci_write(unsigned slot, unsigned offset, uint32_t value)
{
    PCI_CONFIG(slot, offset) = value;
}

enum { MMIO_SLOTS = 8, PORT_WINDOW = 0x3000000 };

#endif

static void start_mmio(void)
{
    enum { VERSION = 4, FEATURES = 0x20, FEATURE_WORD = 0x24, PAGE_SIZE = 0x28, SIZE = 0x38 };
    enum { FRAME = 0x40, READY = 0x44, STATUS = 0x70, TABLE = 0x80, AVAILABLE = 0x90, USED = 0xa0 };
    AT(32, STATUS) = FOUND;
    if (AT(32, VERSION) == 1) {
        AT(32, PAGE_SIZE) = PAGE;
        AT(32, SIZE) = QUEUE_SIZE;
        AT(32, FRAME) = (uintptr_t)&queue / PAGE;
    } else {
        AT(32, FEATURE_WORD) = 1;
        AT(32, FEATURES) = 1;
        AT(32, STATUS) = FOUND | FEATURES_OK;
        AT(32, SIZE) = QUEUE_SIZE;
        AT(32, TABLE) = (uintptr_t)&queue.descriptors;
        AT(32, AVAILABLE) = (uintptr_t)&queue.available;
        AT(32, USED) = (uintptr_t)&queue.used;
        AT(32, READY) = 1;
    }
    AT(32, STATUS) |= DRIVER_OK;
}

static void start_legacy_pci(unsigned slot)
{
    enum { FRAME = 8, STATUS = 18 };
    transport = LEGACY_PCI;
    /* Firmware may have placed the ports already. */
    if ((pci_read(slot, PCI_BAR0) & ~3U) == 0) {
        pci_write(slot, PCI_BAR0, PORTS);
    }
    registers = PORT_WINDOW + (pci_read(slot, PCI_BAR0) & ~3U);
    pci_write(slot, PCI_COMMAND, PCI_ALL_ACCESS);
    PORT_WRITE(8, registers + STATUS, 0);
    PORT_WRITE(8, registers + STATUS, FOUND);
    PORT_WRITE(32, registers + FRAME, (uintptr_t)&queue / PAGE);
    PORT_WRITE(8, registers + STATUS, FOUND | DRIVER_OK);
}

/* QEMU keeps all of a modern device's registers in BAR 4, at fixed offsets. */
static void start_modern_pci(unsigned slot)
{
    enum { FEATURE_WORD = 8, FEATURES = 12, STATUS = 20, READY = 28, TABLE = 32, AVAILABLE = 40, USED = 48 };
    transport = MODERN_PCI;
    registers = 0x40000000;
    pci_write(slot, PCI_BAR4, registers);
    pci_write(slot, PCI_COMMAND, PCI_ALL_ACCESS);
    AT(8, STATUS) = FOUND;
    AT(32, FEATURE_WORD) = 1;
    AT(32, FEATURES) = 1;
    AT(8, STATUS) = FOUND | FEATURES_OK;
    AT(32, TABLE) = (uintptr_t)&queue.descriptors;
    AT(32, AVAILABLE) = (uintptr_t)&queue.available;
    AT(32, USED) = (uintptr_t)&queue.used;
    AT(16, READY) = 1;
    AT(8, STATUS) = FOUND | FEATURES_OK | DRIVER_OK;
}

static void start_disk(void)
{
    enum { DEVICE_KIND = 8, DISK = 2, FIRST_PCI_SOURCE = 32 };
    for (interrupt_source = 1; interrupt_source <= MMIO_SLOTS; interrupt_source++) {
        registers = 0x10000000 + (uintptr_t)interrupt_source * PAGE;
        if (AT(32, DEVICE_KIND) == DISK) {
            start_mmio();
            return;
        }
    }
    for (unsigned slot = 0; slot < PCI_SLOTS; slot++) {
        interrupt_source = FIRST_PCI_SOURCE + slot % 4;
        switch (pci_read(slot, 0)) {
        case PCI_LEGACY_DISK: start_legacy_pci(slot); return;
        case PCI_MODERN_DISK: start_modern_pci(slot); return;
        default: break;
        }
    }
    print("there is no disk\r\n");
    power_off();
}

OUT_OF_LINE static void kick(void)
{
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    switch (transport) {
    case MMIO: AT(32, 0x50) = 0; break;
    case LEGACY_PCI: PORT_WRITE(16, registers + 16, 0); break;
    case MODERN_PCI: AT(16, 0x3000) = 0; break;
    }
}

static inline void acknowledge_interrupt(void)
{
    switch (transport) {
    case MMIO: AT(32, 0x64) = AT(32, 0x60); break;
    case LEGACY_PCI: (void)AT(8, 19); break;
    case MODERN_PCI: (void)AT(8, 0x1000); break;
    }
}

#endif
