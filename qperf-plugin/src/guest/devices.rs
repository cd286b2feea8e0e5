//! Keeps the plugin's reads away from devices. QEMU treats the plugin's read like the guest's own,
//! so reading a UART would take a byte of input. Each address is therefore translated first, and
//! looked up in the board's memory map.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError, RwLock};

use qperf_format::arch::{Arch, ArchId};
use qperf_format::link::{Answer, Question};

use super::cortex_m::{CFSR, VTOR};
use super::eviction::evict_if_full;
use super::machine::Machine;
use crate::link::Questions;
use crate::sync::lock;

/// The two device registers of a Cortex-M that the plugin needs. Reading them changes nothing.
const HARMLESS: [RangeInclusive<u64>; 2] = [VTOR..=VTOR + 3, CFSR..=CFSR + 3];
/// An unmapped page may soon be mapped, but an MMIO page is likely to stay MMIO. So its count of
/// refused reads is raised by this much, which lengthens the backoff before the next question.
const DEVICE_READS: u64 = 64;

pub struct DeviceGuard {
    arch: &'static Arch,
    harness: &'static Questions,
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
    pub fn new(arch: &'static Arch, harness: &'static Questions) -> Self {
        Self { arch, harness, memory: RwLock::default(), misses: 0.into(), asked: Mutex::default() }
    }

    /// Whether these bytes, which lie in one page, are safe to read. `translate` gives their physical
    /// address, `Some(None)` if they are unmapped, or `None` if only the harness can translate.
    pub fn allows(
        &self,
        machine: &impl Machine,
        address: u64,
        length: usize,
        translate: impl FnOnce() -> Option<Option<u64>>,
    ) -> bool {
        let beyond_first = (length as u64).saturating_sub(1);
        let bytes = address..=address.wrapping_add(beyond_first);
        if self.arch.id == ArchId::CortexM && HARMLESS.contains(&bytes) {
            return true;
        }
        match translate() {
            Some(physical) => physical.is_some_and(|it| self.is_memory(it, beyond_first)),
            None => self.is_memory_page(machine, address - address % self.arch.page_size),
        }
    }

    fn is_memory(&self, first: u64, beyond_first: u64) -> bool {
        let last = first.saturating_add(beyond_first);
        let is_known = || {
            let memory = self.memory.read().unwrap_or_else(PoisonError::into_inner);
            memory.iter().any(|range| range.contains(&first) && range.contains(&last))
        };
        if is_known() {
            return true;
        }
        // Memory can be hot-plugged, so the map is fetched again, with exponential backoff.
        let is_due = (self.misses.fetch_add(1, Relaxed) + 1).is_power_of_two()
            || self.memory.read().is_ok_and(|memory| memory.is_empty());
        if is_due
            && let Some(Answer::Memory(ranges)) = self.harness.ask(&Question::Memory)
            && !ranges.is_empty()
        {
            *self.memory.write().unwrap_or_else(PoisonError::into_inner) = ranges;
        }
        is_known()
    }

    /// Has the harness translate the page through QEMU's monitor. That takes as long as a hundred
    /// samples, so the answer is cached.
    fn is_memory_page(&self, machine: &impl Machine, page: u64) -> bool {
        let mut asked = lock(&self.asked);
        let key = (machine.address_space(self.arch), page);
        let entry = evict_if_full(&mut asked).entry(key).or_insert(Asked::Refused(0));
        let Asked::Refused(times) = entry else { return true };
        *times += 1;
        if !times.is_power_of_two() {
            return false;
        }
        let registers = machine.general_registers(self.arch);
        let answer = self.harness.ask(&Question::Physical { address: page, registers });
        let Some(Answer::Physical(Some(physical))) = answer else { return false };
        let is_memory = self.is_memory(physical, self.arch.page_size - 1);
        *entry = if is_memory { Asked::Memory } else { Asked::Refused(*times + DEVICE_READS) };
        is_memory
    }
}
