//! The description of each supported architecture.

use super::pattern::bits;
use super::{
    Access, Arch, ArchId, Field, FrameRecord, Hook, Mode, ModeTest, Rounds, UserStack, WiderQemu,
    banks, control, system,
};

pub static ALL: [&Arch; 8] =
    [&RISCV64, &RISCV32, &AARCH64, &X86_64, &LOONGARCH64, &CORTEX_M, &I386, &ARM];

impl Arch {
    pub fn named(name: &str) -> Option<&'static Self> {
        ALL.into_iter().find(|arch| arch.name == name)
    }

    pub fn of_qemu_target(target: &str) -> Option<&'static Self> {
        ALL.into_iter().find(|arch| arch.qemu_target == target)
    }
}

const fn field(register: &'static str, mask: u64) -> Option<Field> {
    Some(Field { register, mask })
}

const fn mode_test(register: &'static str, mask: u64, modes: &'static [Option<Mode>]) -> ModeTest {
    ModeTest { field: Field { register, mask }, modes }
}

const fn once(access: Access) -> Rounds {
    Rounds { access, is_doubled: false }
}

const fn twice(access: Access) -> Rounds {
    Rounds { access, is_doubled: true }
}

/// The hooks, from the bytes of their no-op as a function of the hook's number.
macro_rules! hooks {
    (|$number:ident| $bytes:expr) => {
        hooks!($number, $bytes; WorkloadStart 1, WorkloadStop 2, Mark 3, TaskSwitch 4, Counter 5,
            BenchStart 6, BenchStop 7)
    };
    ($number:ident, $bytes:expr; $($hook:ident $value:literal),*) => {
        [$((Hook::$hook, &const { let $number: u32 = $value; $bytes })),*]
    };
}

const USER: Option<Mode> = Some(Mode::User);
const KERNEL: Option<Mode> = Some(Mode::Kernel);
const HYPERVISOR: Option<Mode> = Some(Mode::Hypervisor);
const FIRMWARE: Option<Mode> = Some(Mode::Firmware);

const PSCI_OFF_AND_RESET: &[u64] = &[0x8400_0008, 0x8400_0009];

const RECORD_BELOW_FP: FrameRecord =
    FrameRecord { caller_fp: -2, return_address: -1, caller_sp: 0, sp_is_exact: true };
const RECORD_AT_FP: FrameRecord =
    FrameRecord { caller_fp: 0, return_address: 1, caller_sp: 2, sp_is_exact: false };

pub static RISCV64: Arch = Arch {
    id: ArchId::Riscv64,
    name: "riscv64",
    qemu_target: "riscv64",
    wider_qemu: None,
    board: &["-M", "virt", "-m", "1G"],
    ram_base: Some(0x8000_0000),
    firmware_in_ram: true,
    word: 8,
    page_size: 4096,
    registers: &[
        "zero", "ra", "sp", "gp", "tp", "t0", "t1", "t2", "fp", "s1", "a0", "a1", "a2", "a3", "a4",
        "a5", "a6", "a7", "s2", "s3", "s4", "s5", "s6", "s7", "s8", "s9", "s10", "s11", "t3", "t4",
        "t5", "t6",
    ],
    sp: 2,
    fp: 8,
    link: Some(1),
    other_fp: None,
    other_link: Some(5),
    arguments: &[10, 11, 12, 13, 14, 15, 16, 17],
    result: 10,
    pc: Some("pc"),
    trap_pc: &[(Mode::Kernel, "sepc"), (Mode::Firmware, "mepc")],
    mode_tests: &[mode_test("priv", 3, &[USER, KERNEL, None, FIRMWARE])],
    cpu_id: Some("mhartid"),
    per_cpu_bases: &[],
    task_registers: &["sscratch", "mscratch"],
    bank: None,
    address_space: field("satp", (1 << 44) - 1),
    system: Some(system::RISCV64),
    halts: &[bits(!0, 0x1050_0073)],
    power_calls: (&[], &[]),
    port_accesses: &[],
    semihosting_calls: &[bits(!0, 0x0010_0073)],
    loading_returns: &[],
    // ld and lw, then their compressed forms
    finished_loads: &[bits(0x607f, 0x2003), bits(0xc001, 0x4000)],
    signature_masks: None,
    instruction_set_bits: 0,
    stacks_exceptions: false,
    thumb: None,
    user_stack: UserStack::Shared,
    frame_record: RECORD_BELOW_FP,
    calls: &[
        (4, bits(0xff7, 0x0e7)),   // jal, jalr linking in ra
        (4, bits(0xff7, 0x2e7)),   // the same in t0
        (2, bits(0xf07f, 0x9002)), // c.jalr
        (2, bits(0xe003, 0x2001)), // c.jal
        (2, bits(0xfc03, 0xa002)), // cm.jalt
    ],
    control: control::RISCV,
    // slti zero, zero, 0x710 + number
    hooks: hooks!(|number| (0x7100_2013 + (number << 20)).to_le_bytes()),
    prefixes: &[],
    unfailing: &[
        bits(0x57, 0x13),     // arithmetic on registers and immediates
        bits(0x5f, 0x17),     // lui, auipc
        bits(0x3, 0x1),       // compressed arithmetic
        bits(0x6003, 0x0002), // c.slli, c.mv, c.add
    ],
    repeat_prefix: None,
    repeat_counter: None,
    string_operations: &[],
};

pub static RISCV32: Arch = Arch {
    id: ArchId::Riscv32,
    name: "riscv32",
    qemu_target: "riscv32",
    word: 4,
    address_space: field("satp", (1 << 22) - 1),
    system: Some(system::RISCV32),
    ..RISCV64
};

pub static AARCH64: Arch = Arch {
    id: ArchId::Aarch64,
    name: "aarch64",
    qemu_target: "aarch64",
    wider_qemu: None,
    board: &["-M", "virt", "-cpu", "cortex-a72", "-m", "1G"],
    ram_base: Some(0x4000_0000),
    firmware_in_ram: false,
    word: 8,
    page_size: 4096,
    registers: &[
        "x0", "x1", "x2", "x3", "x4", "x5", "x6", "x7", "x8", "x9", "x10", "x11", "x12", "x13",
        "x14", "x15", "x16", "x17", "x18", "x19", "x20", "x21", "x22", "x23", "x24", "x25", "x26",
        "x27", "x28", "x29", "x30", "sp",
    ],
    sp: 31,
    fp: 29,
    link: Some(30),
    other_fp: None,
    other_link: None,
    arguments: &[0, 1, 2, 3, 4, 5, 6, 7],
    result: 0,
    pc: Some("pc"),
    trap_pc: &[
        (Mode::Kernel, "ELR_EL1"),
        (Mode::Hypervisor, "ELR_EL2"),
        (Mode::Firmware, "ELR_EL3"),
    ],
    mode_tests: &[mode_test("cpsr", 0xc, &[USER, KERNEL, HYPERVISOR, FIRMWARE])],
    cpu_id: None,
    per_cpu_bases: &["TPIDR_EL1", "TPIDR_EL2"],
    task_registers: &["SP_EL0", "TPIDR_EL0", "TPIDRRO_EL0"],
    bank: Some(banks::HOST_AT_EL2),
    address_space: field("TTBR0_EL1", (1 << 48) - 2),
    system: Some(system::AARCH64),
    halts: &[bits(!0, 0xd503_207f)],
    // hvc and smc
    power_calls: (&[bits(0xffe0_001e, 0xd400_0002)], PSCI_OFF_AND_RESET),
    port_accesses: &[],
    semihosting_calls: &[bits(!0, 0xd45e_0000)],
    loading_returns: &[],
    finished_loads: &[bits(0xffc0_0000, 0xf940_0000)],
    signature_masks: Some(["pauth_cmask", "pauth_cmask_high"]),
    instruction_set_bits: 0,
    stacks_exceptions: false,
    thumb: None,
    user_stack: UserStack::Banked("SP_EL0"),
    frame_record: RECORD_AT_FP,
    calls: &[
        (4, bits(0xfc00_0000, 0x9400_0000)), // bl
        (4, bits(0xfeff_f000, 0xd63f_0000)), // blr and its signed forms
    ],
    control: control::AARCH64,
    // movz xzr, #(0x7710 + number)
    hooks: hooks!(|number| (0xd28e_e21f + (number << 5)).to_le_bytes()),
    prefixes: &[],
    unfailing: &[
        bits(0x1c00_0000, 0x1000_0000), // arithmetic on immediates
        bits(0x0e00_0000, 0x0a00_0000), // arithmetic on registers
        bits(0xffff_f01f, 0xd503_201f), // hints
    ],
    repeat_prefix: None,
    repeat_counter: None,
    string_operations: &[],
};

pub static X86_64: Arch = Arch {
    id: ArchId::X86_64,
    name: "x86_64",
    qemu_target: "x86_64",
    wider_qemu: None,
    board: &["-M", "q35", "-m", "1G"],
    ram_base: None,
    firmware_in_ram: false,
    word: 8,
    page_size: 4096,
    registers: &[
        "rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp", "r8", "r9", "r10", "r11", "r12",
        "r13", "r14", "r15",
    ],
    sp: 7,
    fp: 6,
    link: None,
    other_fp: None,
    other_link: None,
    arguments: &[5, 4, 1, 2, 8, 9],
    result: 0,
    pc: Some("rip"),
    trap_pc: &[],
    mode_tests: &[
        mode_test("efer", 1 << 10, &[Some(Mode::Legacy), None]),
        mode_test("cs", 3, &[KERNEL, KERNEL, KERNEL, USER]),
    ],
    cpu_id: None,
    per_cpu_bases: &["gs_base", "k_gs_base"],
    task_registers: &["fs_base"],
    bank: None,
    address_space: field("cr3", (1 << 52) - 4096),
    system: Some(system::X86_64),
    halts: &[bits(0xff, 0xf4), bits(0xff_ffff, 0xc9_010f)],
    power_calls: (&[], &[]),
    port_accesses: &[
        (bits(0xfc, 0xe4), None),
        (bits(0xfc, 0xec), Some("rdx")),
        (bits(0xfc, 0x6c), Some("rdx")),
    ],
    semihosting_calls: &[],
    loading_returns: &[bits(0xfe, 0xc2)],
    finished_loads: &[],
    signature_masks: None,
    instruction_set_bits: 0,
    stacks_exceptions: false,
    thumb: None,
    user_stack: UserStack::Shared,
    frame_record: FrameRecord { sp_is_exact: true, ..RECORD_AT_FP },
    calls: &[
        (5, bits(0xff, 0xe8)), // direct, then indirect with each length of operand
        (2, bits(0x38ff, 0x10ff)),
        (3, bits(0x38ff, 0x10ff)),
        (4, bits(0xffff, 0x54ff)),
        (6, bits(0x38ff, 0x10ff)),
        (7, bits(0x7fff, 0x14ff)),
    ],
    control: control::X86_64,
    // A seven-byte nopl.
    hooks: hooks!(|number| [0x0f, 0x1f, 0x80, 0x71, 0x70, 0x66, number as u8]),
    prefixes: &[bits(0xf0, 0x40), bits(0xfc, 0x64), bits(0xe7, 0x26), bits(0xfe, 0xf2)],
    unfailing: &[
        bits(0xc0c4, 0xc000), // arithmetic between registers
        bits(0xc0f8, 0xc080), // arithmetic on immediates, test
        bits(0xc0fc, 0xc088), // mov between registers
        bits(0xc0fe, 0xc0c0), // shifts
        bits(0xff, 0x8d),     // lea
        bits(0xf0, 0xb0),     // mov of an immediate
        bits(0xffff, 0x1f0f), // nop
    ],
    repeat_prefix: Some(bits(0xfe, 0xf2)),
    repeat_counter: Some("rcx"),
    string_operations: &[
        (bits(0xfe, 0xa4), once(Access::Store)),  // movs
        (bits(0xfe, 0xaa), once(Access::Store)),  // stos
        (bits(0xfe, 0x6c), twice(Access::Store)), // ins, whose store QEMU tries first
        (bits(0xfe, 0x6e), once(Access::Load)),   // outs
        (bits(0xfe, 0xa6), twice(Access::Load)),  // cmps
        (bits(0xfc, 0xac), once(Access::Load)),   // lods, scas
    ],
};

#[rustfmt::skip]
const X86_64_NAMES: &[(&str, &str)] = &[
    ("eax", "rax"), ("ecx", "rcx"), ("edx", "rdx"), ("ebx", "rbx"), ("esp", "rsp"), ("ebp", "rbp"),
    ("esi", "rsi"), ("edi", "rdi"), ("eip", "rip"),
];

pub static I386: Arch = Arch {
    id: ArchId::I386,
    name: "i386",
    qemu_target: "i386",
    wider_qemu: Some(WiderQemu { target: "x86_64", names: X86_64_NAMES }),
    word: 4,
    registers: &["eax", "ecx", "edx", "ebx", "esp", "ebp", "esi", "edi"],
    sp: 4,
    fp: 5,
    arguments: &[],
    pc: Some("eip"),
    mode_tests: &[
        mode_test("cr0", 1, &[Some(Mode::Legacy), None]),
        mode_test("cs", 3, &[KERNEL, KERNEL, KERNEL, USER]),
    ],
    per_cpu_bases: &["fs_base"],
    task_registers: &["gs_base"],
    address_space: field("cr3", (1 << 32) - 32),
    system: Some(system::I386),
    port_accesses: &[
        (bits(0xfc, 0xe4), None),
        (bits(0xfc, 0xec), Some("edx")),
        (bits(0xfc, 0x6c), Some("edx")),
    ],
    user_stack: UserStack::Pushed,
    control: control::I386,
    prefixes: &[bits(0xfc, 0x64), bits(0xe7, 0x26), bits(0xfe, 0xf2)],
    repeat_counter: Some("ecx"),
    ..X86_64
};

pub static LOONGARCH64: Arch = Arch {
    id: ArchId::Loongarch64,
    name: "loongarch64",
    qemu_target: "loongarch64",
    wider_qemu: None,
    board: &["-M", "virt", "-m", "1G"],
    ram_base: None,
    firmware_in_ram: false,
    word: 8,
    page_size: 4096,
    registers: &[
        "r0", "r1", "r2", "r3", "r4", "r5", "r6", "r7", "r8", "r9", "r10", "r11", "r12", "r13",
        "r14", "r15", "r16", "r17", "r18", "r19", "r20", "r21", "r22", "r23", "r24", "r25", "r26",
        "r27", "r28", "r29", "r30", "r31",
    ],
    sp: 3,
    fp: 22,
    link: Some(1),
    other_fp: None,
    other_link: None,
    arguments: &[4, 5, 6, 7, 8, 9, 10, 11],
    result: 4,
    pc: None,
    trap_pc: &[],
    mode_tests: &[],
    cpu_id: None,
    per_cpu_bases: &[],
    task_registers: &[],
    bank: None,
    address_space: None,
    system: None,
    halts: &[bits(0xffff_8000, 0x0648_8000)],
    power_calls: (&[], &[]),
    port_accesses: &[],
    semihosting_calls: &[],
    loading_returns: &[],
    // ld.d and ldptr.d
    finished_loads: &[bits(0xffc0_0000, 0x28c0_0000), bits(0xff00_0000, 0x2600_0000)],
    signature_masks: None,
    instruction_set_bits: 0,
    stacks_exceptions: false,
    thumb: None,
    user_stack: UserStack::Shared,
    frame_record: RECORD_BELOW_FP,
    calls: &[
        (4, bits(0xfc00_0000, 0x5400_0000)), // bl
        (4, bits(0xfc00_001f, 0x4c00_0001)), // jirl linking in ra
    ],
    control: control::LOONGARCH64,
    // andi $zero, $zero, 0x710 + number
    hooks: hooks!(|number| (0x035c_4000 + (number << 10)).to_le_bytes()),
    prefixes: &[],
    unfailing: &[
        bits(0xfff0_0000, 0x0010_0000), // arithmetic on registers
        bits(0xffc0_0000, 0x0040_0000), // shifts
        bits(0xfe00_0000, 0x0200_0000), // arithmetic on immediates
        bits(0xf000_0000, 0x1000_0000), // upper immediates
    ],
    repeat_prefix: None,
    repeat_counter: None,
    string_operations: &[],
};

pub static CORTEX_M: Arch = Arch {
    id: ArchId::CortexM,
    name: "cortex-m",
    qemu_target: "arm",
    wider_qemu: Some(WiderQemu { target: "aarch64", names: &[] }),
    board: &["-M", "lm3s6965evb"],
    ram_base: None,
    firmware_in_ram: false,
    word: 4,
    page_size: 1024,
    registers: &[
        "r0", "r1", "r2", "r3", "r4", "r5", "r6", "r7", "r8", "r9", "r10", "r11", "r12", "sp", "lr",
    ],
    sp: 13,
    fp: 7,
    link: Some(14),
    other_fp: None,
    other_link: None,
    arguments: &[0, 1, 2, 3],
    result: 0,
    pc: Some("pc"),
    trap_pc: &[],
    mode_tests: &[mode_test("xpsr", 0x1ff, &[None]), mode_test("control", 1, &[KERNEL, USER])],
    cpu_id: None,
    per_cpu_bases: &[],
    task_registers: &[],
    bank: None,
    address_space: None,
    system: None,
    halts: &[bits(0xffff, 0xbf30), bits(!0, 0x8003_f3af)],
    power_calls: (&[], &[]),
    port_accesses: &[],
    // bkpt, svc and hlt
    semihosting_calls: &[bits(0xffff, 0xbeab), bits(0xffff, 0xdfab), bits(0xffff, 0xbabc)],
    // pop with pc, narrow and wide
    loading_returns: &[bits(0xff00, 0xbd00), bits(0x8000_ffff, 0x8000_e8bd)],
    finished_loads: &[],
    signature_masks: None,
    instruction_set_bits: 1,
    stacks_exceptions: true,
    thumb: None,
    user_stack: UserStack::Shared,
    frame_record: RECORD_AT_FP,
    calls: &[
        (4, bits(0xd000_f800, 0xd000_f000)), // bl
        (2, bits(0xff87, 0x4780)),           // blx
    ],
    control: control::THUMB,
    // mov r11, r11, then a move of the register with the hook's number to itself
    hooks: hooks!(|number| [0xdb, 0x46, 9 * number as u8, 0x46]),
    prefixes: &[],
    unfailing: &[
        bits(0xc000, 0x0000), // shifts, and arithmetic on immediates
        bits(0xf800, 0x4000), // arithmetic on registers
    ],
    repeat_prefix: None,
    repeat_counter: None,
    string_operations: &[],
};

pub static ARM: Arch = Arch {
    id: ArchId::Arm,
    name: "arm",
    thumb: Some(&T32),
    board: &["-M", "virt", "-cpu", "cortex-a15", "-m", "1G"],
    ram_base: Some(0x4000_0000),
    page_size: 4096,
    fp: 11,
    other_fp: Some(7),
    mode_tests: &[mode_test(
        "cpsr",
        0xf,
        &[
            USER, KERNEL, KERNEL, KERNEL, KERNEL, KERNEL, FIRMWARE, KERNEL, KERNEL, KERNEL,
            HYPERVISOR,
        ],
    )],
    per_cpu_bases: &["TPIDRPRW"],
    task_registers: &["TPIDRURO", "TPIDRURW"],
    bank: Some(banks::SECURE),
    address_space: field("TTBR0", (1 << 40) - 128),
    halts: &[bits(!0, 0xe320_f003)],
    power_calls: (&[bits(0xffd0_00f0, 0xe140_0070)], PSCI_OFF_AND_RESET),
    stacks_exceptions: false,
    user_stack: UserStack::Hidden,
    calls: &[
        (4, bits(0x0f00_0000, 0x0b00_0000)), // bl
        (4, bits(0xfe00_0000, 0xfa00_0000)), // blx to an address
        (4, bits(0x0fff_fff0, 0x012f_ff30)), // blx to a register
    ],
    control: control::ARM,
    // add r11, r11, #0, with the hook's number as the rotation of the zero
    hooks: hooks!(|number| (0xe28b_b000 + (number << 8)).to_le_bytes()),
    semihosting_calls: &[bits(0x0fff_ffff, 0x0f12_3456), bits(!0, 0xe10f_0070)],
    loading_returns: &[bits(0x0fff_8000, 0x08bd_8000)],
    unfailing: &[
        bits(0x0e00_0000, 0x0200_0000), // arithmetic on immediates
        bits(0x0e00_0010, 0x0000_0000), // arithmetic on registers
    ],
    ..CORTEX_M
};

/// The Thumb code of [`ARM`].
static T32: Arch = Arch {
    halts: CORTEX_M.halts,
    power_calls: (&[bits(0xf000_ffe0, 0x8000_f7e0)], PSCI_OFF_AND_RESET),
    calls: &[
        (4, bits(0xc000_f800, 0xc000_f000)), // bl, and blx to an address
        (2, bits(0xff87, 0x4780)),           // blx to a register
    ],
    control: control::THUMB,
    hooks: CORTEX_M.hooks,
    semihosting_calls: CORTEX_M.semihosting_calls,
    loading_returns: CORTEX_M.loading_returns,
    unfailing: CORTEX_M.unfailing,
    thumb: None,
    ..ARM
};
