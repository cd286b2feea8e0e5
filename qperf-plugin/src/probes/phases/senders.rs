//! Watches the instructions with which a guest can reach its console. A marker is then seen at the
//! instruction that sends its last byte, and Enter at the first instruction that could read it.

use qperf_format::arch::{Access, Arch};

use super::console_watch::ConsoleWatch;
use crate::guest::Machine;
use crate::probes::probe::{Probe, Translation};
use crate::qemu::{AccessCallback, Callback, MemoryAccess, Vcpu};

/// A longer semihosted text is not read, and is assumed to contain the marker.
const LONGEST_TEXT: u64 = 4096;

/// This probe is attached after the one that counts instructions, because it sets an alarm for the
/// next block.
pub struct Senders(pub(super) &'static ConsoleWatch);

impl Probe for Senders {
    fn attach(&'static self, &Translation { arch, block, .. }: &Translation) {
        const PORT_OUTPUT: u8 = 2;
        const STRING_OF_BYTES: u8 = 0x6e;
        let (watch, last) = (self.0, block.instruction(block.len() - 1));
        let awaits_enter = watch.marks.awaits_enter();
        last.with_bytes(|bytes| {
            if arch.port_access(bytes).is_some() {
                match arch.opcode(bytes)[0] {
                    STRING_OF_BYTES => last.call(BeforeOutput { watch, text: TextSource::Unknown }),
                    opcode if opcode & PORT_OUTPUT != 0 => {
                        last.call(BeforeOutput { watch, text: TextSource::InAccumulator });
                    }
                    _ if awaits_enter => last.call(BeforePortInput(watch)),
                    _ => {}
                }
            } else if arch.semihosting_calls.iter().any(|call| call.matches(bytes)) {
                last.call(BeforeOutput { watch, text: TextSource::Semihosted });
            } else if arch.may_reach_device(bytes) && arch.rounds(bytes).is_none() {
                // A repeated string instruction is left out. It feeds no console, and each of its rounds
                // would make a callback.
                let kinds = [Access::Store, Access::Load];
                last.watch_accesses(&kinds[..1 + usize::from(awaits_enter)], AfterAccess(watch));
            }
        });
    }

    fn stays_while_disabled(&self) -> bool {
        true
    }
}

struct AfterAccess(&'static ConsoleWatch);

impl AccessCallback for AfterAccess {
    fn run(&self, vcpu: &Vcpu, access: &MemoryAccess) {
        match access.device().map(|_| access.kind()) {
            Some(Access::Load) => self.0.marks.check_for_enter(vcpu),
            Some(Access::Store) => self.0.after_store(vcpu, access.low_byte()),
            None => {}
        }
    }
}

struct BeforePortInput(&'static ConsoleWatch);

impl Callback for BeforePortInput {
    fn run(&self, vcpu: &Vcpu) {
        self.0.marks.check_for_enter(vcpu);
    }
}

/// Where an instruction has the text that it sends.
#[derive(Clone, Copy)]
enum TextSource {
    InAccumulator,
    Semihosted,
    Unknown,
}

/// Runs before an instruction that sends text and after which QEMU has no callback.
struct BeforeOutput {
    watch: &'static ConsoleWatch,
    text: TextSource,
}

impl Callback for BeforeOutput {
    fn run(&self, vcpu: &Vcpu) {
        let (samplers, arch) = (self.watch.samplers, self.watch.samplers.guest.arch);
        self.watch.before_output(vcpu, || {
            samplers.with(vcpu, |sampler| match (self.text, &sampler.machine(vcpu)) {
                (TextSource::InAccumulator, machine) => {
                    Some(vec![machine.general(arch, arch.result)? as u8])
                }
                (TextSource::Semihosted, machine) => semihosted_text(arch, machine),
                (TextSource::Unknown, _) => None,
            })
        });
    }
}

fn semihosted_text(arch: &Arch, machine: &impl Machine) -> Option<Vec<u8>> {
    const WRITE_BYTE: u64 = 3;
    const WRITE_STRING: u64 = 4;
    const WRITE_TO_FILE: u64 = 5;
    let byte = |address| {
        let mut byte = [0];
        machine.read(address, &mut byte).then_some(byte[0])
    };
    let parameter = machine.argument(arch, 1)?;
    let word = |index| machine.word(arch, parameter.wrapping_add(index * u64::from(arch.word)));
    let (start, length) = match machine.argument(arch, 0)? {
        WRITE_BYTE => (parameter, 1),
        WRITE_STRING => {
            let is_end =
                |&index: &u64| byte(parameter.wrapping_add(index)).is_none_or(|it| it == 0);
            (parameter, (0..LONGEST_TEXT).find(is_end)?)
        }
        WRITE_TO_FILE => (word(1)?, word(2).filter(|&length| length < LONGEST_TEXT)?),
        _ => (0, 0),
    };
    (0..length).map(|index| byte(start.wrapping_add(index))).collect()
}
