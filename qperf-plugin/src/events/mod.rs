//! For each event, what it attaches to translated code and how that turns into samples.
//! Only the chosen event attaches anything.

pub mod calls;
pub mod instructions;
pub mod mmio;
pub mod wall;

use crate::clock::{Counters, DUE_BELOW, PlainCounter};
use crate::profiler::Profiler;
use crate::qemu::{Callback, Instruction, Vcpu};

/// Makes the instruction add `amount` to its lane's counter, and run `alarm` if that is then due.
fn count_down(
    profiler: &'static Profiler,
    instruction: &Instruction,
    amount: u64,
    alarm: impl Callback,
) {
    match profiler.counters() {
        Counters::Inline { value, .. } => {
            if amount > 0 {
                instruction.add(*value, amount);
            }
            instruction.call_if_below(*value, DUE_BELOW, alarm);
        }
        Counters::Plain(counters) => {
            instruction.call(CountDown { profiler, counters, amount, alarm })
        }
    }
}

/// What the inline addition and comparison do, as a call.
struct CountDown<A> {
    profiler: &'static Profiler,
    counters: &'static [PlainCounter],
    amount: u64,
    alarm: A,
}

impl<A: Callback> Callback for CountDown<A> {
    #[inline]
    fn run(&self, vcpu: &Vcpu) {
        if self.counters[self.profiler.vcpus.lane(vcpu)].add(self.amount) < DUE_BELOW {
            self.alarm.run(vcpu);
        }
    }
}
