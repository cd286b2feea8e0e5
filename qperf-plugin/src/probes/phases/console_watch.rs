//! Decides when to poll the console for *markers*, the texts that start or stop the workload.

use std::time::Duration;

use qperf_format::recording::Moment;

use super::one_phase::OnePhase;
use super::stop_after::StopAfter;
use super::tracker::{LastAction, PhaseTracker};
use crate::guest::Machine;
use crate::qemu::Vcpu;
use crate::sampling::{Marks, Samplers};

/// The most instructions by which a marker is seen late, if its sending instruction was missed.
pub const MAX_POLL_DELAY: u64 = 900;

/// Another vCPU may see a marker just before the vCPU that printed it does. If the previous poll
/// was this recent, the marker still counts as seen in time.
const NEGLIGIBLE: Duration = Duration::from_millis(1);

pub struct ConsoleWatch {
    pub samplers: &'static Samplers,
    pub marks: &'static Marks,
    pub tracker: &'static PhaseTracker,
    pub one_phase: Option<&'static OnePhase>,
    pub stop_after: Option<&'static StopAfter>,
}

impl ConsoleWatch {
    /// Scans new console text, and says whether there was any.
    pub fn poll(&self, vcpu: &Vcpu, last_action: LastAction) -> bool {
        self.marks.check_for_enter(vcpu);
        let growth = self.tracker.poll(last_action);
        if let Some(one_phase) = self.one_phase {
            // A deterministic run polls even while it is disabled, so its polls are never far behind.
            let is_in_time = growth.is_from_sender
                || growth.since_last_poll < NEGLIGIBLE
                || self.samplers.harness.is_some();
            let console = if is_in_time { growth.lengths.start } else { growth.lengths.end };
            let marks = self.samplers.clock.marks();
            one_phase.update(vcpu, Moment { console, marks, ..Moment::default() });
        }
        self.stop_after.inspect(|it| _ = it.follow_start(vcpu));
        !growth.lengths.is_empty()
    }

    /// Called after the guest has stored a value with this low byte to a device. Where QEMU does not
    /// show the byte, it is known only to be that of a general register.
    pub fn after_store(&self, vcpu: &Vcpu, low_byte: Option<u8>) {
        let is_stored = |byte: u8| match low_byte {
            Some(stored) => stored == byte,
            None => {
                let (guest, registers) =
                    (self.samplers.guest, &self.samplers.guest.vcpus.common_registers());
                let values = guest.machine(vcpu, registers, None).general_registers(guest.arch);
                values.iter().any(|&it| it as u8 == byte)
            }
        };
        // Some UARTs send from a timer, a moment after the store, so another poll follows soon.
        if !self.poll(vcpu, LastAction::Store(&is_stored)) && self.can_poll_later() {
            self.samplers.with(vcpu, |sampler| sampler.add_alarm(MAX_POLL_DELAY));
        }
    }

    /// Called before an instruction that may send `text` and after which QEMU has no callback, such as
    /// x86's `out` or a semihosting call.
    pub fn before_output(&self, vcpu: &Vcpu, text: impl FnOnce() -> Option<Vec<u8>>) {
        if !self.can_poll_later() {
            // This is the first chance to see what the previous such instruction sent.
            self.poll(vcpu, LastAction::Unknown);
        }
        self.marks.check_for_enter(vcpu);
        if let Some(one_phase) = self.one_phase.filter(|it| it.is_disabled()) {
            one_phase.before_text(text);
            one_phase.update(vcpu, self.samplers.clock.position());
        }
        if self.can_poll_later() {
            self.tracker.expect_text();
            self.samplers.with(vcpu, |sampler| sampler.add_alarm(0));
        }
    }

    /// Whether instructions are being counted, so that a poll can be set for some instructions ahead.
    fn can_poll_later(&self) -> bool {
        let Samplers { clock, harness, .. } = self.samplers;
        clock.counts_instructions
            && (harness.is_some() || !self.one_phase.is_some_and(OnePhase::is_disabled))
    }
}
