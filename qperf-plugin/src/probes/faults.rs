//! Notices a Cortex-M that is stuck in a fault handler, and writes the cause to the recording. Such
//! a guest usually prints nothing, so the harness would otherwise wait until its time limit.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use qperf_format::arch::Arch;
use qperf_format::recording::MarkKind;

use super::probe::{Probe, Translation};
use crate::guest::Machine;
use crate::guest::cortex_m::{self, CFSR};
use crate::qemu::Vcpu;
use crate::sampling::{Marks, Samplers};
use crate::sync::lock;

/// A handler counts as stuck after this many instructions, which take seconds on a real chip.
const STUCK_AFTER: u64 = 100_000_000;
/// A handler's first block counts as this many instructions, because its callback is slow.
const ENTRY_WEIGHT: u64 = 1000;
/// Interrupt handlers share translated code with fault handlers, so the exception's number is
/// read again after this many instructions.
const CHECK_PERIOD: u64 = 1 << 16;

/// The names of the faults, from exception number 3 on.
const FAULTS: [&str; 5] = ["HardFault", "MemManage", "BusFault", "UsageFault", "SecureFault"];
/// The bits of the fault status register.
const CAUSES: [(u32, &str); 11] = [
    (0x0000_0001, "a fetch from memory that may not be executed"),
    (0x0000_0002, "an access that the MPU forbids"),
    (0x0000_3838, "a bad stack pointer"),
    (0x0000_0100, "a bus error on a fetch"),
    (0x0000_0600, "a bus error on a data access"),
    (0x0001_0000, "an undefined instruction"),
    (0x0006_0000, "a jump or return to an invalid state"),
    (0x0008_0000, "an instruction of a coprocessor that is off"),
    (0x0010_0000, "a stack overflow"),
    (0x0100_0000, "an unaligned access"),
    (0x0200_0000, "a division by zero"),
];
const SEMIHOSTING_OFF: &str = "a semihosting call (bkpt 0xab) while semihosting is off; add \
    -semihosting-config enable=on,userspace=on to QEMU's command";

/// Where the faulting instruction's address is among the registers that the processor stacks.
const STACKED_PC: usize = 6;
const STACKED_WORDS: u64 = 8;

pub struct Faults {
    samplers: &'static Samplers,
    marks: &'static Marks,
    /// The instructions in fault handlers since the latest new fault.
    spent: AtomicU64,
    /// The faulting code's registers. If a handler returns without a fix, the same fault recurs
    /// with the same registers, and does not count as new.
    latest: Mutex<Vec<u64>>,
    is_reported: AtomicBool,
}

impl Faults {
    pub fn new(samplers: &'static Samplers, marks: &'static Marks) -> Self {
        let (spent, latest, is_reported) = Default::default();
        Self { samplers, marks, spent, latest, is_reported }
    }

    /// Counts instructions that ran in a fault handler, and reports the handler once it is stuck.
    fn count(&self, vcpu: &Vcpu, weight: u64) {
        let spent = self.spent.load(Relaxed) + weight;
        self.spent.store(spent, Relaxed);
        if spent % CHECK_PERIOD >= weight {
            return;
        }
        let stuck = self.samplers.with(vcpu, |sampler| {
            let machine = &sampler.machine(vcpu);
            let Some((_, fault)) = active_fault(machine) else {
                self.spent.store(0, Relaxed);
                return None;
            };
            let should_report = spent >= STUCK_AFTER && !self.is_reported.swap(true, Relaxed);
            should_report.then(|| self.describe(fault, machine))
        });
        if let Some(description) = stuck {
            self.marks.record(vcpu, MarkKind::Stuck, description);
        }
    }

    fn enter_handler(&self, machine: &impl Machine) {
        let Some(registers) = faulting_registers(self.samplers.guest.arch, machine) else { return };
        let latest = &mut *lock(&self.latest);
        if *latest != registers {
            *latest = registers;
            self.spent.store(0, Relaxed);
        }
    }

    fn describe(&self, fault: &str, machine: &impl Machine) -> String {
        let (arch, mut code) = (self.samplers.guest.arch, [0; 2]);
        let pc = lock(&self.latest).get(STACKED_PC).copied();
        let status = machine.word(arch, CFSR).unwrap_or(0) as u32;
        let is_read = pc.is_some_and(|pc| status == 0 && machine.read(pc, &mut code));
        let cause = match code {
            [0xab, 0xbe] if is_read => Some(SEMIHOSTING_OFF),
            [_, 0xbe] if is_read => Some("a breakpoint"),
            _ => CAUSES.iter().find(|(bits, _)| status & bits != 0).map(|(_, cause)| *cause),
        };
        let place = pc.map(|pc| format!(" at {pc:#x}")).unwrap_or_default();
        format!("{fault} handler; the fault{place} was {}", cause.unwrap_or("of an unknown kind"))
    }
}

/// The number and the name of the fault whose handler is running.
fn active_fault(machine: &impl Machine) -> Option<(u64, &'static str)> {
    let number = cortex_m::active_exception(machine)?;
    Some((number, *FAULTS.get(number.checked_sub(3)? as usize)?))
}

/// At a handler's entry, the registers that the processor has stacked, and then `r4` to `r11`.
fn faulting_registers(arch: &Arch, machine: &impl Machine) -> Option<Vec<u64>> {
    let frame = cortex_m::exception_return(machine)?.frame(machine)?;
    let stacked = (0..STACKED_WORDS).map(|index| machine.word(arch, frame + 4 * index));
    stacked.chain((4..12).map(|number| machine.general(arch, number))).collect()
}

impl Probe for Faults {
    fn attach(&'static self, translation @ &Translation { arch, block, .. }: &Translation) {
        // QEMU translates code anew for handler mode, and again for HardFault's priority. So only
        // blocks that are translated during a fault need callbacks.
        let is_entry = self.samplers.guest.at_translation(block, |machine| {
            let (number, _) = active_fault(machine)?;
            Some(cortex_m::handler(arch, number, machine) == Some(block.address()))
        });
        let Some(is_entry) = is_entry else { return };
        let weight = if is_entry { ENTRY_WEIGHT } else { block.len() as u64 };
        block.instruction(0).call(move |vcpu: &Vcpu| {
            if is_entry {
                self.samplers.with(vcpu, |sampler| self.enter_handler(&sampler.machine(vcpu)));
            }
            self.count(vcpu, weight);
        });
        // No interrupt wakes a processor that halts at a fault's priority.
        for index in translation.halts() {
            block.instruction(index).call(|vcpu: &Vcpu| self.count(vcpu, STUCK_AFTER));
        }
    }

    fn stays_while_disabled(&self) -> bool {
        true
    }
}
