/* Reads a disk whose every 32-bit word holds its own index, inverts the words, and reads them back.
 * Each kick submits BATCH requests, and the order in which they complete is printed. With -DTYPED
 * the work waits for a line at a prompt. waiting.h has the ways to wait for the disk. */

#include "virtio.h"
#include "waiting.h"

enum { READ = 0, WRITE = 1, BATCHES = 4, BATCH = 8, SECTOR_WORDS = 128 };
/* Requests lie this many sectors apart. They leave gaps, or QEMU would merge them into one. */
enum { STRIDE = 64, MOST_WORDS = (STRIDE - 1) * SECTOR_WORDS };

static volatile struct {
    struct {
        uint32_t kind, reserved;
        uint64_t sector;
    } header;
    uint32_t words[MOST_WORDS];
    uint8_t status;
} requests[BATCH];

static volatile unsigned completed;
static volatile char order[BATCH];

static void serve_device(void)
{
#ifdef BY_INTERRUPT
    acknowledge_interrupt();
#endif
    for (; (uint16_t)completed != queue.used.index; completed++) {
        order[completed % BATCH] = (char)('0' + queue.used.ring[completed % QUEUE_SIZE].head / 3);
        witness(now());
    }
}

static unsigned first_sector(unsigned batch, unsigned request)
{
    return (batch * BATCH + request) * STRIDE;
}

/* Long and short requests alternate, so that a later one can overtake an earlier one. */
static unsigned word_count(unsigned request)
{
    return request % 2 == 0 ? MOST_WORDS : SECTOR_WORDS;
}

static void describe(unsigned index, volatile void *address, unsigned length, unsigned flags)
{
    volatile struct descriptor *descriptor = &queue.descriptors[index];
    descriptor->address = address;
    descriptor->length = length;
    descriptor->flags = flags;
    descriptor->next = index + 1;
}

OUT_OF_LINE void transfer(unsigned kind, unsigned batch)
{
    unsigned submitted = completed;
    for (unsigned request = 0; request < BATCH; request++) {
        unsigned head = 3 * request;
        unsigned direction = kind == READ ? DEVICE_WRITES : 0;
        requests[request].header.kind = kind;
        requests[request].header.sector = first_sector(batch, request);
        requests[request].status = UINT8_MAX;
        describe(head, &requests[request].header, sizeof requests->header, HAS_NEXT);
        describe(head + 1, requests[request].words, 4 * word_count(request), HAS_NEXT | direction);
        describe(head + 2, &requests[request].status, 1, DEVICE_WRITES);
        queue.available.ring[submitted++ % QUEUE_SIZE] = head;
    }
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    queue.available.index = submitted;
    kick();
    await_count(&completed, submitted);
    for (unsigned place = 0; place < BATCH; place++) {
        put_byte(requests[place].status == 0 ? order[place] : '!');
        witness(order[place]);
    }
    put_byte(' ');
}

/* Whether each word that was read is its index with these bits inverted. It inverts the buffers. */
OUT_OF_LINE int check_and_invert(unsigned batch, uint32_t inverted_bits)
{
    int is_right = 1;
    for (unsigned request = 0; request < BATCH; request++) {
        uint32_t first = first_sector(batch, request) * SECTOR_WORDS;
        for (unsigned word = 0; word < word_count(request); word++) {
            uint32_t value = requests[request].words[word];
            is_right &= value == ((first + word) ^ inverted_bits);
            requests[request].words[word] = ~value;
        }
    }
    return is_right;
}

static void exercise_disk(void)
{
    int was_original = 1;
    int was_written = 1;
    print("order ");
    for (unsigned batch = 0; batch < BATCHES; batch++) {
        transfer(READ, batch);
        was_original &= check_and_invert(batch, 0);
        transfer(WRITE, batch);
    }
    for (unsigned batch = 0; batch < BATCHES; batch++) {
        transfer(READ, batch);
        was_written &= check_and_invert(batch, UINT32_MAX);
    }
    print(was_original ? "\r\nread the original data" : "\r\nread other data");
    print(was_written ? "\r\nread back what was written\r\n" : "\r\nlost what was written\r\n");
    testify();
}

#ifdef TYPED
static void await_line(void)
{
    enum { LINE_STATUS = 5, DATA_READY = 1 };
    volatile unsigned char *uart = (unsigned char *)0x10000000;
    print("sh> ");
    for (int key = 0; key != '\r'; put_byte(key)) {
        while ((uart[LINE_STATUS] & DATA_READY) == 0) {
            spin(50);
        }
        key = uart[0];
    }
    put_byte('\n');
    spin(CUT_MARGIN);
}
#endif

void guest_main(unsigned long cpu)
{
    /* Any other vCPU only takes its turns, which moves the clock that the first one reads. */
    if (cpu != 0) {
        for (;;) {
            spin(100);
        }
    }
    start_disk();
    start_interrupts(interrupt_source);
#ifdef TYPED
    await_line();
    exercise_disk();
    print("sh> ");
#else
    qperf_workload_start();
    exercise_disk();
    qperf_workload_stop();
#endif
    OPAQUE(cpu);
}
