//! Remembers the rules of recent frames. A search of a kernel's table misses the cache at each step.

use qperf_format::address::ModuleId;
use qperf_format::code_map::CodeMap;
use qperf_format::rule::Rule;

const SLOTS: usize = 4093;

#[derive(Clone, Copy)]
struct Slot {
    module: ModuleId,
    address: u64,
    rule: Option<u32>,
}

pub struct RecentRules(Box<[Option<Slot>]>);

impl Default for RecentRules {
    fn default() -> Self {
        Self(vec![None; SLOTS].into())
    }
}

impl RecentRules {
    pub fn at<'a>(&mut self, map: &'a CodeMap, module: ModuleId, address: u64) -> Option<&'a Rule> {
        let slot = &mut self.0[address as usize % SLOTS];
        slot.take_if(|slot| (slot.module, slot.address) != (module, address));
        let slot =
            slot.get_or_insert_with(|| Slot { module, address, rule: map.rule_index_at(address) });
        map.rules.get(slot.rule? as usize)
    }
}
