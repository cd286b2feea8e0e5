//! Defines [`Arch`], which describes a guest architecture, and the queries that it answers.

use super::banks::Bank;
use super::control::Control;
use super::mode::Mode;
use super::pattern::{Pattern, is_one_of};
use super::system::System;

/// Names an architecture. Code that differs by architecture matches on this without a wildcard, so
/// that a new architecture does not compile until it is handled everywhere.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ArchId {
    Riscv64,
    Riscv32,
    Aarch64,
    X86_64,
    I386,
    Loongarch64,
    CortexM,
    /// The A and R profiles of 32-bit Arm.
    Arm,
}

/// Some bits of a register.
#[derive(Clone, Copy, Debug)]
pub struct Field {
    pub register: &'static str,
    pub mask: u64,
}

/// One step in finding the privilege level. The value of the field indexes `modes`: `None` leaves
/// the answer to the next step, and a value past the end means the kernel.
#[derive(Debug)]
pub struct ModeTest {
    pub field: Field,
    pub modes: &'static [Option<Mode>],
}

/// Where a function with a frame pointer keeps its caller's state, in words from that pointer.
#[derive(Clone, Copy, Debug)]
pub struct FrameRecord {
    pub caller_fp: i64,
    pub return_address: i64,
    pub caller_sp: i64,
    /// Whether `caller_sp` is exact and not merely a lower bound.
    pub sp_is_exact: bool,
}

/// A function of `qperf-guest-hooks`, which the plugin recognizes by its leading no-op.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hook {
    WorkloadStart,
    WorkloadStop,
    Mark,
    TaskSwitch,
    Counter,
    BenchStart,
    BenchStop,
}

/// The accesses that QEMU makes for each element of a repeated string instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rounds {
    pub access: Access,
    /// Whether QEMU makes two such accesses for each element.
    pub is_doubled: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Load,
    Store,
}

/// Where a user program's stack pointer is while the kernel runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UserStack {
    /// The handler saves it just as it saves the stack pointer of interrupted kernel code.
    Shared,
    /// The pointer stays in the named register, which a trap leaves alone.
    Banked(&'static str),
    /// The pointer stays in a register that QEMU does not show, and so does the program's link register.
    Hidden,
    /// The processor pushes it, but only for a trap from user mode.
    Pushed,
}

/// The QEMU for a 64-bit processor that also runs a 32-bit architecture, as x86_64 runs i386.
#[derive(Clone, Copy, Debug)]
pub struct WiderQemu {
    pub target: &'static str,
    /// Pairs of a register's name in the architecture and its name in this QEMU, where they differ.
    pub names: &'static [(&'static str, &'static str)],
}

#[derive(Debug)]
pub struct Arch {
    pub id: ArchId,
    pub name: &'static str,
    /// What follows `qemu-system-`.
    pub qemu_target: &'static str,
    pub wider_qemu: Option<WiderQemu>,
    /// The QEMU arguments for the usual board.
    pub board: &'static [&'static str],
    /// Where that board's RAM starts, if QEMU boots raw images on it.
    pub ram_base: Option<u64>,
    /// Whether QEMU puts firmware at `ram_base` by default.
    pub firmware_in_ram: bool,
    /// Bytes in an address.
    pub word: u8,
    pub page_size: u64,
    /// QEMU's names for the general registers, by DWARF number. The next fields hold such numbers.
    pub registers: &'static [&'static str],
    pub sp: u8,
    pub fp: u8,
    pub link: Option<u8>,
    /// The frame pointer of Thumb code, where that mixes with Arm code.
    pub other_fp: Option<u8>,
    /// The link register for calls of compiler helpers, such as RISC-V's `__riscv_save_0`.
    pub other_link: Option<u8>,
    /// The argument registers, or none if all arguments are passed on the stack.
    pub arguments: &'static [u8],
    pub result: u8,
    /// The program counter, or `None` if QEMU leaves it stale between blocks.
    pub pc: Option<&'static str>,
    /// The register that holds the interrupted address, for a handler in each mode.
    pub trap_pc: &'static [(Mode, &'static str)],
    pub mode_tests: &'static [ModeTest],
    pub cpu_id: Option<&'static str>,
    /// Registers in which kernels keep the address of each CPU's own data.
    pub per_cpu_bases: &'static [&'static str],
    /// Other system registers from which a kernel may find its current task.
    pub task_registers: &'static [&'static str],
    pub bank: Option<Bank>,
    /// The root of the user page table.
    pub address_space: Option<Field>,
    /// How traps and page tables work, or `None` if QEMU does not show what a trap interrupts.
    pub system: Option<System>,
    /// Instructions that wait for an interrupt.
    pub halts: &'static [Pattern],
    /// Instructions that call QEMU's built-in firmware (PSCI), and the values of the first argument
    /// that power off or reset.
    pub power_calls: (&'static [Pattern], &'static [u64]),
    /// Instructions that reach an I/O port, each with the register that holds the port's number.
    /// Without a register, the number is the instruction's last byte.
    pub port_accesses: &'static [(Pattern, Option<&'static str>)],
    /// Instructions that ask QEMU itself for a service, such as printing.
    pub semihosting_calls: &'static [Pattern],
    /// Returns that load their address from the stack.
    pub loading_returns: &'static [Pattern],
    /// Loads that have written their register by the time that QEMU reports the access to a plugin.
    pub finished_loads: &'static [Pattern],
    /// The registers that mask the pointer authentication code in a low and a high return address.
    pub signature_masks: Option<[&'static str; 2]>,
    /// The bits of a code address that select the instruction set: bit 0 for Thumb.
    pub instruction_set_bits: u64,
    /// Whether the processor itself stacks registers and sets a magic return address on a trap.
    pub stacks_exceptions: bool,
    /// The description of Thumb code, on an architecture where that mixes with Arm code.
    pub thumb: Option<&'static Arch>,
    pub user_stack: UserStack,
    pub frame_record: FrameRecord,
    /// Call instructions, each with its length.
    pub calls: &'static [(u8, Pattern)],
    pub control: Control,
    pub hooks: [(Hook, &'static [u8]); 7],
    /// Prefix bytes to skip before matching `unfailing` or `string_operations`.
    pub prefixes: &'static [Pattern],
    /// Common instructions that can neither fault nor reach a device.
    pub unfailing: &'static [Pattern],
    /// The prefix that repeats a string operation.
    pub repeat_prefix: Option<Pattern>,
    /// The register that counts the remaining rounds of a repeated string operation.
    pub repeat_counter: Option<&'static str>,
    pub string_operations: &'static [(Pattern, Rounds)],
}

impl PartialEq for Arch {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl Arch {
    /// The one register that unwinding recovers besides `sp`, `fp` and `link`, if it needs any.
    pub fn extra_register(&self) -> Option<u8> {
        self.other_fp.or(self.other_link)
    }

    /// Whether QEMU shows enough to find a trap's first instruction and to tell the trap's cause.
    pub fn shows_traps(&self) -> bool {
        self.system.is_some() || self.stacks_exceptions || self.id == ArchId::Arm
    }

    /// The description of the instruction set that a code address selects.
    pub fn for_address(&self, address: u64) -> &Self {
        if address & self.instruction_set_bits == 0 { self } else { self.thumb.unwrap_or(self) }
    }

    /// Truncates the result of 64-bit arithmetic to the width of an address.
    pub fn wrap(&self, address: u64) -> u64 {
        address & (u64::MAX >> (64 - 8 * self.word))
    }

    pub fn mode(&self, mut read: impl FnMut(&'static str) -> Option<u64>) -> Mode {
        for ModeTest { field, modes } in self.mode_tests {
            let Some(value) = read(field.register) else { break };
            let index = (value & field.mask) >> field.mask.trailing_zeros();
            match modes.get(index as usize) {
                Some(Some(mode)) => return *mode,
                Some(None) => {}
                None => return Mode::Kernel,
            }
        }
        Mode::Unknown
    }

    /// The register that holds the interrupted address, for a handler in this mode.
    pub fn trap_pc_in(&self, mode: Mode) -> Option<&'static str> {
        self.trap_pc.iter().find(|(handler, _)| *handler == mode).map(|&(_, name)| name)
    }

    /// Whether the last instruction in `code` can be a call.
    pub fn ends_in_call(&self, code: &[u8]) -> bool {
        self.calls.iter().any(|&(length, pattern)| {
            let start = code.len().checked_sub(length.into());
            start.is_some_and(|start| pattern.matches(&code[start..]))
        })
    }

    /// Whether the last instruction in `code` can be a call, but not one of a fixed address.
    pub fn ends_in_indirect_call(&self, code: &[u8]) -> bool {
        let is_direct = |&(length, pattern): &(u8, Pattern)| {
            code.len()
                .checked_sub(length.into())
                .is_some_and(|start| pattern.matches(&code[start..]))
        };
        self.ends_in_call(code) && !self.control.direct_calls.iter().any(is_direct)
    }

    pub fn is_call(&self, instruction: &[u8]) -> bool {
        let opcode = self.opcode(instruction);
        let is_whole = |length: u8| usize::from(length) == opcode.len();
        self.calls.iter().any(|&(length, pattern)| is_whole(length) && pattern.matches(opcode))
    }

    pub fn is_return(&self, instruction: &[u8]) -> bool {
        is_one_of(self.control.returns, self.opcode(instruction))
    }

    pub fn is_trap_return(&self, instruction: &[u8]) -> bool {
        is_one_of(self.control.trap_returns, self.opcode(instruction))
    }

    /// Whether execution can stop at this instruction without reaching the next.
    pub fn may_fail(&self, instruction: &[u8]) -> bool {
        let opcode = self.opcode(instruction);
        !is_one_of(self.unfailing, opcode)
    }

    /// Whether the instruction may access a device. Calls and returns access only the stack.
    pub fn may_reach_device(&self, instruction: &[u8]) -> bool {
        let opcode = self.opcode(instruction);
        self.may_fail(instruction)
            && !self.is_call(instruction)
            && !is_one_of(self.loading_returns, opcode)
    }

    pub fn is_halt(&self, instruction: &[u8]) -> bool {
        is_one_of(self.halts, instruction)
    }

    /// `Some` if the instruction accesses an I/O port. The inner value is the register that holds
    /// the port's number, or `None` if the number is the instruction's last byte.
    pub fn port_access(&self, instruction: &[u8]) -> Option<Option<&'static str>> {
        let opcode = self.opcode(instruction);
        let (_, register) = self.port_accesses.iter().find(|(it, _)| it.matches(opcode))?;
        Some(*register)
    }

    /// Whether the instruction writes to a port, or reads more than a byte, as from a disk.
    pub fn drives_port(&self, instruction: &[u8]) -> bool {
        const OUTPUT_OR_WIDE: u8 = 3;
        let opcode = self.opcode(instruction);
        self.port_access(instruction).is_some() && opcode[0] & OUTPUT_OR_WIDE != 0
    }

    /// How to count the rounds of a repeated string instruction, if this is one.
    pub fn rounds(&self, instruction: &[u8]) -> Option<Rounds> {
        let repeat = self.repeat_prefix?;
        let (prefixes, opcode) = self.split_prefixes(instruction);
        prefixes.iter().find(|&&byte| repeat.matches(&[byte]))?;
        let operation = self.string_operations.iter().find(|(pattern, _)| pattern.matches(opcode));
        operation.map(|&(_, rounds)| rounds)
    }

    /// The instruction without its prefixes.
    pub fn opcode<'a>(&self, instruction: &'a [u8]) -> &'a [u8] {
        self.split_prefixes(instruction).1
    }

    fn split_prefixes<'a>(&self, instruction: &'a [u8]) -> (&'a [u8], &'a [u8]) {
        let is_prefix = |&&byte: &&u8| is_one_of(self.prefixes, &[byte]);
        instruction.split_at(instruction.iter().take_while(is_prefix).count())
    }
}
