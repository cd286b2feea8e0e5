//! Watches the instructions that can reach the guest's console. Text that starts or stops a phase
//! (a *marker*) is then seen at its last byte, and a typed Enter at the first possible read of it.

use qperf_format::arch::{Access, Arch, is_one_of};

use super::console_watch::ConsoleWatch;
use super::tracker::LastAction;
use crate::guest::{LiveMachine, Machine};
use crate::probes::probe::{Probe, Translation};
use crate::qemu::{Callback, Instruction, MemoryAccess, Vcpu};

/// A longer semihosted text is not read, and is assumed to contain the marker.
const LONGEST_TEXT: u64 = 4096;

/// This probe is attached after the one that counts instructions, because it sets an alarm for the
/// next block.
pub struct Senders(pub(super) &'static ConsoleWatch);

impl Probe for Senders {
    fn attach(&'static self, &Translation { arch, block, .. }: &Translation) {
        let (watch, last) = (self.0, block.len() - 1);
        let first = if watch.samplers.guest.devices_end_blocks { last } else { 0 };
        for index in first..=last {
            self.watch(arch, &block.instruction(index));
            // Where a block goes on after an `out`, the poll need not wait for the next block.
            if index < last && block.instruction(index).with_bytes(|it| arch.drives_port(it)) {
                let poll = |vcpu: &Vcpu| _ = watch.poll(vcpu, LastAction::Unknown);
                block.instruction(index + 1).call(poll);
            }
        }
    }

    fn stays_while_disabled(&self) -> bool {
        true
    }
}

/// Reads the text that an instruction is about to send. Gives `None` if the text cannot be read.
type ReadText = fn(&Arch, &LiveMachine) -> Option<Vec<u8>>;

impl Senders {
    fn watch(&'static self, arch: &Arch, instruction: &Instruction) {
        const IS_OUTPUT: u8 = 2;
        const OUTSB: u8 = 0x6e;
        let (watch, awaits_enter) = (self.0, self.0.marks.awaits_enter());
        instruction.with_bytes(|bytes| {
            if arch.port_access(bytes).is_some() {
                match arch.opcode(bytes)[0] {
                    OUTSB => instruction.call(self.before_output(|_, _| None)),
                    opcode if opcode & IS_OUTPUT != 0 => {
                        instruction.call(self.before_output(port_text))
                    }
                    _ if awaits_enter => {
                        instruction.call(|vcpu: &Vcpu| watch.marks.check_for_enter(vcpu))
                    }
                    _ => {}
                }
            } else if is_one_of(arch.semihosting_calls, bytes) {
                instruction.call(self.before_output(semihosted_text));
            } else if arch.may_reach_device(bytes) && arch.rounds(bytes).is_none() {
                // An x86 `rep` is not watched: it feeds no console, and each round would call back.
                let kinds = [Access::Store, Access::Load];
                let callback = |vcpu: &Vcpu, access: &MemoryAccess| self.after_access(vcpu, access);
                instruction.watch_accesses(&kinds[..1 + usize::from(awaits_enter)], callback);
            }
        });
    }

    fn after_access(&self, vcpu: &Vcpu, access: &MemoryAccess) {
        match access.device().map(|_| access.kind()) {
            Some(Access::Load) => self.0.marks.check_for_enter(vcpu),
            Some(Access::Store) => self.0.after_store(vcpu, access.low_byte()),
            None => {}
        }
    }

    /// The callback for an instruction that sends text and after which QEMU has no callback.
    fn before_output(&'static self, read_text: ReadText) -> impl Callback {
        let (samplers, arch) = (self.0.samplers, self.0.samplers.guest.arch);
        move |vcpu: &Vcpu| {
            let text = || samplers.with(vcpu, |sampler| read_text(arch, &sampler.machine(vcpu)));
            self.0.before_output(vcpu, text);
        }
    }
}

/// x86's `out` sends the low byte of the accumulator.
fn port_text(arch: &Arch, machine: &LiveMachine) -> Option<Vec<u8>> {
    Some(vec![machine.general(arch, arch.result)? as u8])
}

fn semihosted_text(arch: &Arch, machine: &LiveMachine) -> Option<Vec<u8>> {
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
            let byte_at = |index| byte(parameter.wrapping_add(index));
            (parameter, (0..LONGEST_TEXT).find(|&it| matches!(byte_at(it), None | Some(0)))?)
        }
        WRITE_TO_FILE => (word(1)?, word(2).filter(|&length| length < LONGEST_TEXT)?),
        _ => (0, 0),
    };
    (0..length).map(|index| byte(start.wrapping_add(index))).collect()
}
