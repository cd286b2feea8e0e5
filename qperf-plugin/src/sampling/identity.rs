//! Finds the running vCPU's number, where vCPUs share a thread and no register holds the number.
//!
//! The harness can ask QEMU for every vCPU's registers and find the match, but that is slow. So its
//! answers are cached under a *key* that tends to stay with one vCPU: the kernel's per-CPU base
//! register, or else the stack's address. The cache is used only after it has agreed with many answers
//! in a row.

use std::collections::HashMap;

use qperf_format::arch::Arch;

use crate::guest::Machine;

/// How many answers in a row must agree with the cache before the cache is trusted.
const CONFIRMATIONS: u64 = 24;
/// A trusted cache is still checked against the harness once in this many lookups.
const RECHECK_PERIOD: u64 = 32;
/// No aligned range of this many bytes holds parts of two stacks.
const STACK_GRANULE: u64 = 256;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Key {
    Base(u64),
    Stack(u64),
}

#[derive(Default)]
pub struct Identities {
    /// Each key's vCPU, or `None` once the key has been seen on two.
    owners: HashMap<Key, Option<u32>>,
    agreements: u64,
    uses: u64,
    /// How many bases, and how many stacks, have been seen on two vCPUs. Each migration doubles the
    /// number of confirmations that such keys need, so keys that migrate with tasks soon lose all
    /// trust.
    migrations: [u32; 2],
    must_ask: bool,
}

impl Identities {
    /// Whether this per-CPU base has proved to belong to one vCPU alone.
    pub fn is_sure_of(&self, base: u64) -> bool {
        self.agreements >= CONFIRMATIONS << self.migrations[0].min(32)
            && matches!(self.owners.get(&Key::Base(base)), Some(Some(_)))
    }

    /// Makes the next `find` ask the harness. Does nothing if the key is a per-CPU base, or if the
    /// stack is cached for the `expected` vCPU and no stack has ever migrated.
    pub fn recheck_stack(&mut self, arch: &Arch, machine: &impl Machine, expected: Option<u32>) {
        if let Some(stack @ Key::Stack(_)) = key(arch, machine) {
            self.must_ask = self.migrations[1] > 0 || self.owners.get(&stack) != Some(&expected);
        }
    }

    /// The running vCPU's number. `ask` sends the general registers to the harness for its answer.
    pub fn find(
        &mut self,
        arch: &Arch,
        machine: &impl Machine,
        ask: impl FnOnce(Vec<u64>) -> Option<u32>,
    ) -> Option<u32> {
        let key = key(arch, machine)?;
        let migrations = &mut self.migrations[usize::from(matches!(key, Key::Stack(_)))];
        let known = self.owners.get(&key).copied();
        self.uses += 1;
        let is_trusted = !std::mem::take(&mut self.must_ask)
            && self.agreements >= CONFIRMATIONS << (*migrations).min(32);
        if let Some(Some(vcpu)) = known
            && is_trusted
            && !self.uses.is_multiple_of(RECHECK_PERIOD)
        {
            return Some(vcpu);
        }
        let vcpu = ask(machine.general_registers(arch))?;
        match known {
            Some(None) => {}
            Some(Some(owner)) if owner == vcpu => self.agreements += 1,
            Some(Some(_)) => {
                (self.agreements, *migrations) = (0, *migrations + 1);
                self.owners.insert(key, None);
            }
            None => {
                self.agreements = 0;
                self.owners.insert(key, Some(vcpu));
            }
        }
        Some(vcpu)
    }
}

fn key(arch: &Arch, machine: &impl Machine) -> Option<Key> {
    Some(match per_cpu_base(arch, machine) {
        Some(base) => Key::Base(base),
        None => Key::Stack(machine.general(arch, arch.sp)? / STACK_GRANULE),
    })
}

/// The kernel's per-CPU base. x86 swaps two registers between kernel and user mode, and the
/// kernel's value is the higher one.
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

    /// How often the harness is asked. Each step gives a base, a stack and the true vCPU.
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
    fn keys_that_are_shared_or_move_with_tasks_are_not_trusted() {
        assert_eq!(questions(|step| (1, 0, step % 2)), 2000);
        assert_eq!(questions(|step| (0, step % 9, step / 20 % 2)), 2000);
    }
}
