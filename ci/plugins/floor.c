/* What the benchmark holds qperf against. With COUNTS it has the addition and the test that any
 * sampler of instructions needs in each block. Without, it is called for each translation and
 * attaches nothing. API is the version of QEMU's plugin API. */

#include <stddef.h>
#include <stdint.h>

enum { NO_REGISTERS = 0, ADD = 0, LESS_THAN = 4, ROW_BYTES = 128, DUE_BELOW = 1 << 30 };

struct slot {
    void *scoreboard;
    size_t offset;
};

void *qemu_plugin_scoreboard_new(size_t size);
void qemu_plugin_u64_set(struct slot slot, unsigned vcpu, uint64_t value);
size_t qemu_plugin_tb_n_insns(void *block);
void qemu_plugin_register_vcpu_tb_exec_inline_per_vcpu(void *block, int operation, struct slot slot,
                                                       uint64_t amount);
void qemu_plugin_register_vcpu_tb_exec_cond_cb(void *block, void (*callback)(unsigned, void *),
                                               int flags, int test, struct slot slot,
                                               uint64_t value, void *data);

#if API >= 7
#define TRANSLATE_PARAMETERS void *block
#else
#define TRANSLATE_PARAMETERS __attribute__((unused)) uint64_t id, void *block
#endif
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id, void (*callback)(TRANSLATE_PARAMETERS),
                                           void *data);

int qemu_plugin_version = API;

static struct slot countdown;

/* It runs once on each vCPU, and never lets the countdown become due again. */
static void on_due(unsigned vcpu, __attribute__((unused)) void *data)
{
    qemu_plugin_u64_set(countdown, vcpu, DUE_BELOW);
}

static void on_translate(TRANSLATE_PARAMETERS)
{
    if (COUNTS) {
        qemu_plugin_register_vcpu_tb_exec_inline_per_vcpu(block, ADD, countdown,
                                                          qemu_plugin_tb_n_insns(block));
        qemu_plugin_register_vcpu_tb_exec_cond_cb(block, on_due, NO_REGISTERS, LESS_THAN, countdown,
                                                  DUE_BELOW, NULL);
    }
}

int qemu_plugin_install(uint64_t id)
{
    countdown.scoreboard = qemu_plugin_scoreboard_new(ROW_BYTES);
    qemu_plugin_register_vcpu_tb_trans_cb(id, on_translate, NULL);
    return 0;
}
