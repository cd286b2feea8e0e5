//! Caches the unwind rules of recent frames. A binary search of a kernel's table is slow, because
//! each of its steps misses the host's CPU cache.

use qperf_format::address::ModuleId;
use qperf_format::code_map::CodeMap;
use qperf_format::rule::Rule;

const SLOTS: usize = 4093;

#[derive(Clone, Copy)]
struct Slot {
    module: ModuleId,
    address: u64,
    rule: Option<u32>,
    precedes_function: bool,
    is_endless: bool,
}

pub struct RecentRules(Box<[Option<Slot>]>);

impl Default for RecentRules {
    fn default() -> Self {
        Self(vec![None; SLOTS].into())
    }
}

impl RecentRules {
    pub fn at<'a>(&mut self, map: &'a CodeMap, module: ModuleId, address: u64) -> Option<&'a Rule> {
        map.rules.get(self.slot(map, module, address).rule? as usize)
    }

    /// Whether a function starts at this return address. The answer shares a slot with the caller's
    /// rule, which is that of the byte before.
    pub fn is_function_start(&mut self, map: &CodeMap, module: ModuleId, address: u64) -> bool {
        self.slot(map, module, address.wrapping_sub(1)).precedes_function
    }

    pub fn is_endless(&mut self, map: &CodeMap, module: ModuleId, address: u64) -> bool {
        self.slot(map, module, address).is_endless
    }

    fn slot(&mut self, map: &CodeMap, module: ModuleId, address: u64) -> Slot {
        let slot = &mut self.0[address as usize % SLOTS];
        slot.take_if(|slot| (slot.module, slot.address) != (module, address));
        *slot.get_or_insert_with(|| {
            let precedes_function =
                map.function_starts.binary_search(&address.wrapping_add(1)).is_ok();
            let is_endless = map.endless_at(address).is_some();
            Slot {
                module,
                address,
                rule: map.rule_index_at(address),
                precedes_function,
                is_endless,
            }
        })
    }
}
