//! Tells vCPUs apart that share a thread and have no register with their number. The host finds the
//! running one by its registers. That is slow, so an *anchor* stands in for the question once it has
//! proved to stay with one vCPU: the kernel's per-CPU base, or failing that the place of the stack.

use std::collections::HashMap;

use qperf_format::arch::Arch;

use crate::guest::Machine;

/// The answers in a row that must agree with known anchors before any is believed.
const CONFIRMATIONS: u64 = 24;
/// One use in this many of a believed anchor is checked.
const SPOT_CHECK_PERIOD: u64 = 32;
/// Two stacks do not share a piece of this size.
const STACK_PIECE: u64 = 256;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Anchor {
    Base(u64),
    Stack(u64),
}

#[derive(Default)]
pub struct Identities {
    /// Each anchor's vCPU, unless it has been seen on two.
    owners: HashMap<Anchor, Option<u32>>,
    agreements: u64,
    uses: u64,
    /// How many bases, and how many stacks, have been seen on two vCPUs. Each doubles the
    /// confirmations that its kind needs, so anchors that move with tasks are soon not believed.
    moves: [u32; 2],
    is_in_doubt: bool,
}

impl Identities {
    pub fn is_sure_of(&self, base: u64) -> bool {
        self.agreements >= CONFIRMATIONS << self.moves[0].min(32)
            && matches!(self.owners.get(&Anchor::Base(base)), Some(Some(_)))
    }

    /// Makes the next `find` ask, unless the stack is `expected`'s and no stack has ever moved.
    pub fn doubt(&mut self, arch: &Arch, machine: &impl Machine, expected: Option<u32>) {
        if let Some(stack @ Anchor::Stack(_)) = anchor(arch, machine) {
            self.is_in_doubt = self.moves[1] > 0 || self.owners.get(&stack) != Some(&expected);
        }
    }

    /// `ask` gets the general registers, and gives the number of the vCPU that has them.
    pub fn find(
        &mut self,
        arch: &Arch,
        machine: &impl Machine,
        ask: impl FnOnce(Vec<u64>) -> Option<u32>,
    ) -> Option<u32> {
        let anchor = anchor(arch, machine)?;
        let moves = &mut self.moves[usize::from(matches!(anchor, Anchor::Stack(_)))];
        let known = self.owners.get(&anchor).copied();
        self.uses += 1;
        let is_believed = !std::mem::take(&mut self.is_in_doubt)
            && self.agreements >= CONFIRMATIONS << (*moves).min(32);
        if let Some(Some(vcpu)) =
            known.filter(|_| is_believed && !self.uses.is_multiple_of(SPOT_CHECK_PERIOD))
        {
            return Some(vcpu);
        }
        let vcpu = ask(arch.registers.iter().filter_map(|name| machine.register(name)).collect())?;
        match known {
            Some(None) => {}
            Some(Some(owner)) if owner == vcpu => self.agreements += 1,
            Some(Some(_)) => {
                (self.agreements, *moves) = (0, *moves + 1);
                self.owners.insert(anchor, None);
            }
            None => {
                self.agreements = 0;
                self.owners.insert(anchor, Some(vcpu));
            }
        }
        Some(vcpu)
    }
}

fn anchor(arch: &Arch, machine: &impl Machine) -> Option<Anchor> {
    Some(match per_cpu_base(arch, machine) {
        Some(base) => Anchor::Base(base),
        None => Anchor::Stack(machine.general(arch, arch.sp)? / STACK_PIECE),
    })
}

/// In user mode, x86 has the kernel's base in its second register. It is the higher address.
pub fn per_cpu_base(arch: &Arch, machine: &impl Machine) -> Option<u64> {
    arch.per_cpu_bases.iter().filter_map(|it| machine.register(it)).max().filter(|&it| it != 0)
}

#[cfg(test)]
mod tests {
    use qperf_format::arch::AARCH64;

    use super::*;

    struct Registers {
        base: u64,
        sp: u64,
    }

    impl Machine for Registers {
        fn register(&self, name: &str) -> Option<u64> {
            Some(if name == "TPIDR_EL1" {
                self.base
            } else if name == "sp" {
                self.sp
            } else {
                0
            })
        }

        fn read(&self, _: u64, _: &mut [u8]) -> bool {
            false
        }
    }

    /// How often the host is asked. Each step gives a base, a stack and the vCPU that really runs.
    fn questions(step: impl Fn(u64) -> (u64, u64, u64)) -> usize {
        let (mut identities, mut asked) = (Identities::default(), 0);
        for (base, stack, vcpu) in (0..2000).map(step) {
            let vcpu = vcpu as u32;
            let ask = |_| {
                asked += 1;
                Some(vcpu)
            };
            assert_eq!(
                identities.find(&AARCH64, &Registers { base, sp: stack << 12 }, ask),
                Some(vcpu)
            );
        }
        asked
    }

    #[test]
    fn a_base_or_a_stack_for_each_cpu_saves_nearly_all_questions() {
        assert!(questions(|step| (1 + step % 2, step, step % 2)) < 100);
        assert!(questions(|step| (0, step % 3, step % 3)) < 100);
    }

    #[test]
    fn anchors_that_are_shared_or_move_with_tasks_are_not_believed() {
        assert_eq!(questions(|step| (1, 0, step % 2)), 2000);
        assert_eq!(questions(|step| (0, step % 9, step / 20 % 2)), 2000);
    }
}
