//! Keeps the plugin's reads away from devices. QEMU treats the plugin's read like the guest's own,
//! so reading a UART would take a byte of input. Each address is therefore translated first, and
//! looked up in the board's memory map.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError, RwLock};

use qperf_format::arch::Arch;
use qperf_format::link::{Answer, Question};

use super::cortex_m::{CFSR, VTOR};
use super::machine::Machine;
use super::memo::with_room;
use super::paging::{PhysicalMemory, Regime, walk};
use crate::link::Questions;
use crate::qemu::Vcpu;
use crate::sync::lock;

/// The two device registers of a Cortex-M that the plugin needs. Reading them changes nothing.
const HARMLESS: [RangeInclusive<u64>; 2] = [VTOR..=VTOR + 3, CFSR..=CFSR + 3];
/// An unmapped page may soon be mapped, but a device's page is likely to stay one. So a device's
/// page counts as refused this many more times, which delays the next question about it.
const DEVICE_READS: u64 = 64;

/// What is needed to translate a vCPU's addresses during one callback.
pub struct Mapping<'a> {
    pub vcpu: &'a Vcpu,
    pub arch: &'static Arch,
    pub memory: &'a PhysicalMemory,
    /// The translation regime of each part of the address space, found at first use.
    pub regimes: [OnceCell<Option<Regime>>; 2],
}

pub struct DeviceGuard {
    /// `None` under a QEMU that the user started. There is no harness to ask, so all reads pass.
    harness: Option<&'static Questions>,
    /// The physical addresses that are RAM or ROM.
    memory: RwLock<Vec<RangeInclusive<u64>>>,
    /// How many reads were for an address outside `memory`.
    misses: AtomicU64,
    /// The harness's answer for each virtual page, keyed by page table root and page address.
    asked: Mutex<HashMap<(Option<u64>, u64), Asked>>,
}

enum Asked {
    Memory,
    /// The page was unmapped or a device's. The number counts the refused reads, and the harness is
    /// asked again whenever that count reaches a power of two.
    Refused(u64),
}

impl DeviceGuard {
    pub fn new(harness: Option<&'static Questions>) -> Self {
        Self { harness, memory: RwLock::default(), misses: 0.into(), asked: Mutex::default() }
    }

    /// Whether these bytes, which lie in one page, are memory.
    pub fn allows(
        &self,
        machine: &impl Machine,
        mapping: &Mapping,
        address: u64,
        length: usize,
    ) -> bool {
        let (Mapping { vcpu, arch, memory, regimes }, Some(harness)) = (mapping, self.harness)
        else {
            return true;
        };
        let beyond_first = (length as u64).saturating_sub(1);
        if arch.stacks_exceptions
            && HARMLESS.contains(&(address..=address.wrapping_add(beyond_first)))
        {
            return true;
        }
        let physical = vcpu.translate(address).or_else(|| {
            let part = Regime::part(arch, address);
            match (*regimes[part].get_or_init(|| Regime::of(arch, machine, part)))? {
                Regime::Identity => Some(Some(arch.wrap(address))),
                Regime::Window => Some(Some(address & ((1 << 48) - 1))),
                Regime::Paged(tables, entry_bytes) => {
                    walk(arch.system.as_ref()?, tables, entry_bytes, address, memory).ok()
                }
            }
        });
        match physical {
            Some(physical) => physical.is_some_and(|it| self.is_memory(harness, it, beyond_first)),
            None => self.is_memory_page(harness, arch, machine, address - address % arch.page_size),
        }
    }

    fn is_memory(&self, harness: &Questions, first: u64, beyond_first: u64) -> bool {
        let last = first.saturating_add(beyond_first);
        let is_known = || {
            let memory = self.memory.read().unwrap_or_else(PoisonError::into_inner);
            memory.iter().any(|range| range.contains(&first) && range.contains(&last))
        };
        if is_known() {
            return true;
        }
        // Memory can be plugged in later, so the map is fetched again, ever more rarely.
        let is_due = (self.misses.fetch_add(1, Relaxed) + 1).is_power_of_two()
            || self.memory.read().is_ok_and(|memory| memory.is_empty());
        if is_due
            && let Some(Answer::Memory(ranges)) = harness.ask(&Question::Memory)
            && !ranges.is_empty()
        {
            *self.memory.write().unwrap_or_else(PoisonError::into_inner) = ranges;
        }
        is_known()
    }

    /// Has the harness translate the page through QEMU's monitor. That takes as long as a hundred
    /// samples, so the answer is cached.
    fn is_memory_page(
        &self,
        harness: &Questions,
        arch: &Arch,
        machine: &impl Machine,
        page: u64,
    ) -> bool {
        let mut asked = lock(&self.asked);
        let key = (machine.address_space(arch), page);
        let entry = with_room(&mut asked).entry(key).or_insert(Asked::Refused(0));
        let Asked::Refused(times) = entry else { return true };
        *times += 1;
        if !times.is_power_of_two() {
            return false;
        }
        let registers = arch.registers.iter().filter_map(|name| machine.register(name)).collect();
        let answer = harness.ask(&Question::Physical { address: page, registers });
        let Some(Answer::Physical(Some(physical))) = answer else { return false };
        let is_memory = self.is_memory(harness, physical, arch.page_size - 1);
        *entry = if is_memory { Asked::Memory } else { Asked::Refused(*times + DEVICE_READS) };
        is_memory
    }
}
