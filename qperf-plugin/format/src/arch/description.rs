//! What a row of the table says of an architecture, and the questions that a row answers.

use super::mode::Mode;
use super::pattern::Pattern;
use super::system::System;

/// Some bits of a register.
#[derive(Debug)]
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

/// Where a function that keeps a frame pointer saves things, in words from that pointer.
#[derive(Debug)]
pub struct FrameRecord {
    pub caller_fp: i64,
    pub return_address: i64,
    pub caller_sp: i64,
    /// Whether `caller_sp` is exact and not merely a lower bound.
    pub sp_is_exact: bool,
}

/// A guest hook, known by the no-op that it starts with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hook {
    WorkloadStart,
    WorkloadStop,
    Mark,
    TaskSwitch,
    Counter,
}

/// The accesses that QEMU makes for each element of a repeated string instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rounds {
    pub access: Access,
    /// Whether there are two of them.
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
    /// Where a handler puts that of any code that it interrupts.
    Shared,
    /// In this register, which a trap leaves alone.
    Banked(&'static str),
    /// In a register that QEMU does not show. So is the program's link register.
    Hidden,
    /// The processor pushes it, which it does not for a kernel's.
    Pushed,
}

/// A QEMU for a 64-bit processor that also runs the architecture.
#[derive(Debug)]
pub struct WiderQemu {
    pub target: &'static str,
    /// Each register that it calls differently: the architecture's name, then its own.
    pub names: &'static [(&'static str, &'static str)],
}

#[derive(Debug)]
pub struct Arch {
    pub name: &'static str,
    /// What follows `qemu-system-`.
    pub qemu_target: &'static str,
    pub wider_qemu: Option<WiderQemu>,
    /// The QEMU arguments for the usual board.
    pub board: &'static [&'static str],
    /// Where that board's RAM starts, if QEMU boots raw images on it.
    pub ram_base: Option<u64>,
    /// Whether QEMU puts firmware at `ram_base` unless it is told not to.
    pub firmware_in_ram: bool,
    pub elf_machine: u16,
    /// Bytes in an address.
    pub word: u8,
    pub page_size: u64,
    /// QEMU's names for the general registers, in DWARF's order.
    pub registers: &'static [&'static str],
    pub sp: u8,
    pub fp: u8,
    pub link: Option<u8>,
    /// The frame pointer of Thumb code, where that mixes with Arm code.
    pub other_fp: Option<u8>,
    /// The link register with which a compiler calls its own helpers.
    pub other_link: Option<u8>,
    /// Empty where all are passed on the stack.
    pub arguments: &'static [u8],
    pub result: u8,
    /// `None` where QEMU leaves the register stale between blocks.
    pub pc: Option<&'static str>,
    /// The register that holds the interrupted address, for a handler in each mode.
    pub trap_pc: &'static [(Mode, &'static str)],
    pub mode_tests: &'static [ModeTest],
    pub cpu_id: Option<&'static str>,
    /// Registers in which kernels keep the address of each CPU's own data.
    pub per_cpu_bases: &'static [&'static str],
    /// Other system registers from which a kernel may find its current task.
    pub task_registers: &'static [&'static str],
    /// The root of the user page table.
    pub address_space: Option<Field>,
    /// `None` where QEMU does not show what a trap interrupts.
    pub system: Option<System>,
    /// Instructions that wait for an interrupt.
    pub halts: &'static [Pattern],
    /// Instructions that call firmware which QEMU itself provides, and the values of the first
    /// argument with which they power off or reset.
    pub power_calls: (&'static [Pattern], &'static [u64]),
    /// Instructions that reach an I/O port, each with the register that holds the port's number
    /// if their last byte does not.
    pub port_accesses: &'static [(Pattern, Option<&'static str>)],
    /// Instructions that ask QEMU itself for a service, such as printing.
    pub semihosting_calls: &'static [Pattern],
    /// Returns that load their address from the stack.
    pub loading_returns: &'static [Pattern],
    /// Loads that have done all their work by the time that QEMU tells a plugin of them.
    pub finished_loads: &'static [Pattern],
    /// Registers that show which bits of a low and of a high return address are a signature.
    pub signature_masks: Option<[&'static str; 2]>,
    /// Bits of a code address that select the instruction set.
    pub instruction_set_bits: u64,
    /// Whether the processor itself stacks registers and sets a magic return address on a trap.
    pub stacks_exceptions: bool,
    /// The row to recognize instructions by while those bits are set, if this one is not for them.
    pub thumb: Option<&'static Arch>,
    pub user_stack: UserStack,
    pub frame_record: FrameRecord,
    /// Call instructions, each with its length.
    pub calls: &'static [(u8, Pattern)],
    pub hooks: [(Hook, &'static [u8]); 5],
    /// Prefix bytes to skip before matching `unfailing` or `string_operations`.
    pub prefixes: &'static [Pattern],
    /// Common instructions that can neither fault nor reach a device.
    pub unfailing: &'static [Pattern],
    /// The prefix that repeats a string operation.
    pub repeat_prefix: Option<Pattern>,
    /// The register with the rounds that it has left.
    pub repeat_counter: Option<&'static str>,
    pub string_operations: &'static [(Pattern, Rounds)],
}

impl PartialEq for Arch {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Arch {
    /// The register that a walk recovers besides the stack and frame pointers and the link register.
    pub fn spare(&self) -> Option<u8> {
        self.other_fp.or(self.other_link)
    }

    /// Whether QEMU shows enough to find a vector, and to tell why it was reached.
    pub fn shows_traps(&self) -> bool {
        self.system.is_some() || self.stacks_exceptions || self.user_stack == UserStack::Hidden
    }

    /// The row for the instruction set that a code address selects.
    pub fn for_address(&self, address: u64) -> &Self {
        self.thumb.filter(|_| address & self.instruction_set_bits != 0).unwrap_or(self)
    }

    /// Cuts the result of 64-bit arithmetic down to an address.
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

    pub fn is_call(&self, instruction: &[u8]) -> bool {
        let opcode = self.opcode(instruction);
        self.calls
            .iter()
            .any(|&(length, it)| usize::from(length) == opcode.len() && it.matches(opcode))
    }

    /// Whether execution can stop at this instruction without reaching the next.
    pub fn may_fail(&self, instruction: &[u8]) -> bool {
        let opcode = self.opcode(instruction);
        !self.unfailing.iter().any(|pattern| pattern.matches(opcode))
    }

    /// Whether the instruction can load or store anywhere but on the stack as it calls or returns.
    pub fn may_reach_device(&self, instruction: &[u8]) -> bool {
        let opcode = self.opcode(instruction);
        self.may_fail(instruction)
            && !self.is_call(instruction)
            && !self.loading_returns.iter().any(|pattern| pattern.matches(opcode))
    }

    pub fn is_halt(&self, instruction: &[u8]) -> bool {
        self.halts.iter().any(|pattern| pattern.matches(instruction))
    }

    /// If the instruction reaches an I/O port, the register with its number, as in `port_accesses`.
    pub fn port_access(&self, instruction: &[u8]) -> Option<Option<&'static str>> {
        let opcode = self.opcode(instruction);
        self.port_accesses
            .iter()
            .find(|(pattern, _)| pattern.matches(opcode))
            .map(|&(_, register)| register)
    }

    /// Whether the instruction writes to a port, or reads more than a byte, as from a disk's data port.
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
        let is_prefix = |&&byte: &&u8| self.prefixes.iter().any(|prefix| prefix.matches(&[byte]));
        instruction.split_at(instruction.iter().take_while(is_prefix).count())
    }
}
