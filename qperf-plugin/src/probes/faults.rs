//! Notices a Cortex-M that is stuck in a fault handler. Such a guest usually prints nothing, so
//! the host would otherwise wait out its time limit.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use qperf_format::arch::Arch;
use qperf_format::recording::MarkKind;

use super::probe::{Probe, Translation};
use crate::guest::{EXCEPTION_RETURNS, Machine};
use crate::qemu::{Callback, Vcpu};
use crate::sampling::{Marks, Samplers};
use crate::sync::lock;

/// The instructions after which a handler is taken never to return. That is seconds on a real chip.
const STUCK_AFTER: u64 = 100_000_000;
/// What a handler's first block counts as, because it reads many registers each time.
const ENTRY_WEIGHT: u64 = 1000;
/// Interrupt handlers share translated code with fault handlers, so the exception's number is
/// read again after this many instructions.
const CHECK_PERIOD: u64 = 1 << 16;

/// From exception number 3 on.
const FAULTS: [&str; 5] = ["HardFault", "MemManage", "BusFault", "UsageFault", "SecureFault"];
const VECTOR_TABLE_OFFSET: u64 = 0xe000_ed08;
const FAULT_STATUS: u64 = 0xe000_ed28;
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
    /// The faulting code's registers. A handler that returns without a cure meets the same again.
    latest: Mutex<Vec<u64>>,
    is_reported: AtomicBool,
}

impl Faults {
    pub fn new(samplers: &'static Samplers, marks: &'static Marks) -> Self {
        let (spent, latest, is_reported) = Default::default();
        Self { samplers, marks, spent, latest, is_reported }
    }

    fn note_entry(&self, machine: &impl Machine) {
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
        let status = machine.word(arch, FAULT_STATUS).unwrap_or(0) as u32;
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
    let number = machine.register("xpsr")? & 0x1ff;
    Some((number, *FAULTS.get(number.checked_sub(3)? as usize)?))
}

/// Those that the processor has stacked, and then the others. It is called at a handler's entry.
fn faulting_registers(arch: &Arch, machine: &impl Machine) -> Option<Vec<u64>> {
    const ON_PROCESS_STACK: u64 = 1 << 2;
    let link = machine.register("lr").filter(|&link| link >= EXCEPTION_RETURNS)?;
    let frame = machine.register(if link & ON_PROCESS_STACK == 0 { "sp" } else { "psp" })?;
    let stacked = (0..STACKED_WORDS).map(|index| machine.word(arch, frame + 4 * index));
    stacked.chain((4..12).map(|number| machine.general(arch, number))).collect()
}

impl Probe for Faults {
    fn attach(&'static self, translation @ &Translation { arch, block, .. }: &Translation) {
        let first = block.instruction(0);
        // QEMU translates code anew for handler mode, and again for HardFault's priority.
        let is_entry = self.samplers.guest.at_translation(block, |machine| {
            let (number, _) = active_fault(machine)?;
            let table = machine.word(arch, VECTOR_TABLE_OFFSET).unwrap_or(0);
            Some(machine.word(arch, table + 4 * number) == Some(first.address() | 1))
        });
        let Some(is_entry) = is_entry else { return };
        let weight = if is_entry { ENTRY_WEIGHT } else { block.len() as u64 };
        first.call(InHandler { probe: self, weight, is_entry });
        // No interrupt wakes a processor that halts at a fault's priority.
        for index in translation.halts() {
            let halt = InHandler { probe: self, weight: STUCK_AFTER, is_entry: false };
            block.instruction(index).call(halt);
        }
    }

    fn stays_while_disabled(&self) -> bool {
        true
    }
}

struct InHandler {
    probe: &'static Faults,
    weight: u64,
    is_entry: bool,
}

impl Callback for InHandler {
    fn run(&self, vcpu: &Vcpu) {
        let &Self { probe, weight, is_entry } = self;
        if is_entry {
            probe.samplers.with(vcpu, |sampler| probe.note_entry(&sampler.machine(vcpu)));
        }
        let spent = probe.spent.load(Relaxed) + weight;
        probe.spent.store(spent, Relaxed);
        if spent % CHECK_PERIOD >= weight {
            return;
        }
        let stuck = probe.samplers.with(vcpu, |sampler| {
            let machine = &sampler.machine(vcpu);
            let Some((_, fault)) = active_fault(machine) else {
                probe.spent.store(0, Relaxed);
                return None;
            };
            let is_news = spent >= STUCK_AFTER && !probe.is_reported.swap(true, Relaxed);
            is_news.then(|| probe.describe(fault, machine))
        });
        if let Some(description) = stuck {
            probe.marks.record(vcpu, MarkKind::Stuck, description);
        }
    }
}
