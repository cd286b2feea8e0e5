//! Where traps enter a kernel, and what they have interrupted when they get there.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Mutex;

use qperf_format::arch::{Arch, Cause, Mode, Vectors};

use super::machine::Machine;
use super::memo::with_room;
use crate::sync::lock;

/// The exceptions for which x86 pushes an error code.
const WITH_ERROR_CODE: [usize; 10] = [8, 10, 11, 12, 13, 14, 17, 21, 29, 30];
const MOST_GATES: u64 = 256;

/// The registers of interrupted code.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Interrupted {
    pub mode: Mode,
    pub pc: u64,
    pub sp: u64,
    pub fp: Option<u64>,
    pub link: Option<u64>,
    pub spare: Option<u64>,
    pub root_register: Option<u64>,
}

/// How a vector gets the state of what it interrupts.
#[derive(Clone, Copy)]
pub enum Entrance {
    InRegisters(&'static Vectors),
    /// x86 has pushed it, and then perhaps an error code.
    Gate {
        has_error_code: bool,
        cause: Cause,
    },
    /// x86's `syscall` leaves the address in `rcx`.
    SystemCall,
    /// Its `sysenter` keeps nothing.
    BareSystemCall,
}

pub struct Entrances {
    arch: &'static Arch,
    /// On x86, each table of gates that a vCPU has loaded, and the targets of system calls. QEMU
    /// shows none of those registers.
    gates: Mutex<Vec<Range<u64>>>,
    system_calls: Mutex<HashMap<u64, Entrance>>,
}

impl Entrances {
    pub fn new(arch: &'static Arch) -> Self {
        Self { arch, gates: Mutex::default(), system_calls: Mutex::default() }
    }

    /// Called when `lidt` has read the operand at this address.
    pub fn load_gates(&self, operand: u64, machine: &impl Machine) -> Option<()> {
        let mut bytes = [0; 10];
        machine
            .read_across_pages(self.arch, operand, &mut bytes[..2 + usize::from(self.arch.word)])
            .then_some(())?;
        let [low, high, start @ ..] = bytes;
        let (start, length) =
            (u64::from_le_bytes(start), u64::from(u16::from_le_bytes([low, high])) + 1);
        let table = start..start.checked_add(length.min(MOST_GATES * self.gate_bytes() as u64))?;
        let mut gates = lock(&self.gates);
        if length >= self.gate_bytes() as u64 && !gates.contains(&table) {
            gates.push(table);
        }
        Some(())
    }

    /// Called before `wrmsr`.
    pub fn write_model_register(&self, machine: &impl Machine) -> Option<()> {
        const LSTAR: u32 = 0xc000_0082;
        const CSTAR: u32 = 0xc000_0083;
        const SYSENTER_EIP: u32 = 0x176;
        let width = if self.arch.word == 8 { 'r' } else { 'e' };
        let half = |name| machine.register(&format!("{width}{name}")).map(|value| value as u32);
        let entrance = match half("cx")? {
            LSTAR | CSTAR if self.arch.word == 8 => Entrance::SystemCall,
            SYSENTER_EIP => Entrance::BareSystemCall,
            _ => return None,
        };
        let target = u64::from(half("dx")?) << 32 | u64::from(half("ax")?);
        with_room(&mut lock(&self.system_calls)).insert(target, entrance);
        Some(())
    }

    /// `None` unless a trap into this mode starts at this address.
    pub fn at(&self, address: u64, mode: Mode, machine: &impl Machine) -> Option<Entrance> {
        match &self.arch.system.as_ref()?.vectors {
            Some(vectors) => (vectors.is_vector)(address, mode, &|name| machine.register(name))
                .then_some(Entrance::InRegisters(vectors)),
            None if mode != Mode::Kernel => None,
            None => lock(&self.system_calls).get(&address).copied().or_else(|| {
                lock(&self.gates).iter().rev().find_map(|it| self.gate_to(address, it, machine))
            }),
        }
    }

    /// Called at the first instruction of a handler, which has this address and this mode.
    pub fn cause(
        &self,
        entrance: Entrance,
        address: u64,
        mode: Mode,
        machine: &impl Machine,
    ) -> Cause {
        match entrance {
            Entrance::InRegisters(vectors) => {
                let read = |name: &str| machine.register(name);
                (vectors.cause)(address, mode, self.arch.word, &read).unwrap_or(Cause::Unknown)
            }
            Entrance::Gate { cause, .. } => cause,
            Entrance::SystemCall | Entrance::BareSystemCall => Cause::SystemCall,
        }
    }

    /// Called at the first instruction of a handler in this mode.
    pub fn interrupted(
        &self,
        entrance: Entrance,
        handler: Mode,
        machine: &impl Machine,
    ) -> Option<Interrupted> {
        let (arch, general) = (self.arch, |register| machine.general(self.arch, register));
        let (mode, pc, sp) = match entrance {
            Entrance::InRegisters(vectors) => {
                let (mode, sp) = (vectors.interrupted)(handler, &|name| machine.register(name))?;
                (mode, machine.register(arch.trap_pc_in(handler)?)?, machine.register(sp)?)
            }
            Entrance::SystemCall => (Mode::User, machine.register("rcx")?, general(arch.sp)?),
            Entrance::BareSystemCall => return None,
            Entrance::Gate { has_error_code, .. } => {
                let top = general(arch.sp)?;
                let slot = |index| {
                    top.wrapping_add((index + u64::from(has_error_code)) * u64::from(arch.word))
                };
                let is_user = machine.word(arch, slot(1))? & 3 == 3;
                // i386 pushes a stack pointer only if it has changed stacks.
                let sp =
                    if is_user || arch.word == 8 { machine.word(arch, slot(3))? } else { slot(3) };
                (if is_user { Mode::User } else { Mode::Kernel }, machine.word(arch, slot(0))?, sp)
            }
        };
        let (fp, link, spare) =
            (general(arch.fp), arch.link.and_then(general), arch.spare().and_then(general));
        Some(Interrupted {
            mode,
            pc,
            sp,
            fp,
            link,
            spare,
            root_register: machine.root_register(arch),
        })
    }

    fn gate_bytes(&self) -> usize {
        2 * usize::from(self.arch.word)
    }

    /// The last gate to this address. Where one handler has many, those of devices come
    /// last, and are the ones that a working kernel takes.
    fn gate_to(
        &self,
        address: u64,
        table: &Range<u64>,
        machine: &impl Machine,
    ) -> Option<Entrance> {
        const IS_PRESENT: u8 = 0x80;
        const IS_FOR_PROGRAMS: u8 = 0x60;
        let mut bytes = vec![0; (table.end - table.start) as usize];
        machine.read_across_pages(self.arch, table.start, &mut bytes).then_some(())?;
        let wanted = &address.to_le_bytes()[..self.arch.word.into()];
        let mut gates = bytes.chunks_exact(self.gate_bytes()).enumerate().filter(|(_, gate)| {
            gate[..2] == wanted[..2]
                && gate[6..].starts_with(&wanted[2..])
                && gate[5] & IS_PRESENT != 0
        });
        let (number, gate) = gates.next_back()?;
        let cause = match gates.next() {
            Some(_) => Cause::Unknown,
            None => Cause::of_x86(number as u16, gate[5] & IS_FOR_PROGRAMS == IS_FOR_PROGRAMS),
        };
        Some(Entrance::Gate { has_error_code: WITH_ERROR_CODE.contains(&number), cause })
    }
}
