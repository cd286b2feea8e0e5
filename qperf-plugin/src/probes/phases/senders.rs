//! Watches the instructions with which a guest can reach its console, so that a marker is seen at
//! the one that sends its last byte, and Enter at the one that could first read it.

use qperf_format::arch::{Access, Arch};

use super::look::Lookout;
use super::markers::Sender;
use crate::guest::Machine;
use crate::probes::probe::{Probe, Translation};
use crate::qemu::{AccessCallback, Callback, MemoryAccess, Vcpu};

/// A longer text is taken to hold any marker.
const LONGEST_TEXT: u64 = 4096;

/// It is attached after the probe that counts instructions, as it sets an alarm for the next block.
pub struct Senders(pub(super) &'static Lookout);

impl Probe for Senders {
    fn attach(&'static self, &Translation { arch, block, .. }: &Translation) {
        const PORT_OUTPUT: u8 = 2;
        const STRING_OF_BYTES: u8 = 0x6e;
        let (lookout, last) = (self.0, block.instruction(block.len() - 1));
        let awaits_enter = lookout.marks.awaits_enter();
        last.with_bytes(|bytes| {
            if arch.port_access(bytes).is_some() {
                match arch.opcode(bytes)[0] {
                    STRING_OF_BYTES => last.call(Call { lookout, text: Text::Unknown }),
                    opcode if opcode & PORT_OUTPUT != 0 => {
                        last.call(Call { lookout, text: Text::InAccumulator });
                    }
                    _ if awaits_enter => last.call(PortInput(lookout)),
                    _ => {}
                }
            } else if arch.semihosting_calls.iter().any(|call| call.matches(bytes)) {
                last.call(Call { lookout, text: Text::Semihosted });
            } else if arch.may_reach_device(bytes) && arch.rounds(bytes).is_none() {
                // No console is fed by a repeated instruction, and each of its rounds would call.
                let kinds = [Access::Store, Access::Load];
                last.watch_accesses(&kinds[..1 + usize::from(awaits_enter)], InMemory(lookout));
            }
        });
    }

    fn stays_while_disabled(&self) -> bool {
        true
    }
}

struct InMemory(&'static Lookout);

impl AccessCallback for InMemory {
    fn run(&self, vcpu: &Vcpu, access: &MemoryAccess) {
        match access.device().map(|_| access.kind()) {
            Some(Access::Load) => self.0.marks.note_enter(vcpu),
            Some(Access::Store) => self.0.after_store(vcpu, Sender::Store(access.low_byte())),
            None => {}
        }
    }
}

struct PortInput(&'static Lookout);

impl Callback for PortInput {
    fn run(&self, vcpu: &Vcpu) {
        self.0.marks.note_enter(vcpu);
    }
}

/// Where an instruction has the text that it sends.
#[derive(Clone, Copy)]
enum Text {
    InAccumulator,
    Semihosted,
    Unknown,
}

/// An instruction after which QEMU has no callback.
struct Call {
    lookout: &'static Lookout,
    text: Text,
}

impl Callback for Call {
    fn run(&self, vcpu: &Vcpu) {
        let (samplers, arch) = (self.lookout.samplers, self.lookout.samplers.guest.arch);
        self.lookout.before_call(vcpu, || {
            samplers.with(vcpu, |sampler| match (self.text, &sampler.machine(vcpu)) {
                (Text::InAccumulator, machine) => {
                    Some(vec![machine.general(arch, arch.result)? as u8])
                }
                (Text::Semihosted, machine) => semihosted_text(arch, machine),
                (Text::Unknown, _) => None,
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
