//! The modules that the plugin has. Each is declared in the recording before anything refers to it.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, OnceLock};

use qperf_format::address::{ModuleId, Placement};
use qperf_format::code_map::CodeMap;
use qperf_format::plan::MAX_MODULES;
use qperf_format::recording::{Chunk, Map, Module, Role};

use crate::sync::lock;

/// Under ASLR a program has a new offset at every start. Only the recording's list ends here.
const MOST_RECORDED_OFFSETS: usize = 256;

pub struct Loaded {
    pub module: Module,
    pub map: Arc<CodeMap>,
}

pub struct Modules {
    /// By id: the files, and from `MAX_MODULES` on, the code that several have in common.
    loaded: Box<[OnceLock<Box<Loaded>>]>,
    shared: Mutex<HashMap<Vec<Placement>, ModuleId>>,
    offsets: Mutex<HashMap<ModuleId, HashSet<u64>>>,
    record: Box<dyn Fn(Chunk) + Send + Sync>,
}

impl Modules {
    pub fn new(record: impl Fn(Chunk) + Send + Sync + 'static) -> Self {
        Self {
            loaded: (0..2 * MAX_MODULES).map(|_| OnceLock::new()).collect(),
            shared: Mutex::default(),
            offsets: Mutex::default(),
            record: Box::new(record),
        }
    }

    pub fn get(&self, module: ModuleId) -> &Loaded {
        self.loaded[module.0 as usize].get().expect("an id comes from a loaded module")
    }

    pub fn add(&self, module: Module, map: Arc<CodeMap>) {
        if module.role != Role::Found {
            (self.record)(module.chunk());
        }
        self.loaded[module.id.0 as usize].get_or_init(|| Box::new(Loaded { module, map }));
    }

    /// Records that a file's code was found running.
    pub fn note(&self, placement: Placement) {
        let (mut offsets, module) = (lock(&self.offsets), &self.get(placement.module).module);
        let offsets = offsets.entry(placement.module).or_default();
        if offsets.is_empty() && module.role == Role::Found {
            (self.record)(module.chunk());
        }
        if offsets.len() < MOST_RECORDED_OFFSETS && offsets.insert(placement.offset) {
            (self.record)(Map::in_any_address_space(placement).chunk());
        }
    }

    /// Whether its offset is chosen at random, so that one offset in an address space is one process.
    pub fn is_randomized(&self, module: ModuleId) -> bool {
        const SURELY_RANDOM: usize = 32;
        lock(&self.offsets).get(&module).is_some_and(|offsets| offsets.len() >= SURELY_RANDOM)
    }

    /// The one placement for code that runs under all of these.
    pub fn common_to(&self, placements: &[Placement]) -> Option<Placement> {
        placements.iter().for_each(|&placement| self.note(placement));
        let first = *placements.first()?;
        if placements.len() == 1 {
            return Some(first);
        }
        let from_first =
            |it: &Placement| Placement { offset: it.offset.wrapping_sub(first.offset), ..*it };
        let (members, mut shared) =
            (Vec::from_iter(placements.iter().map(from_first)), lock(&self.shared));
        if let Some(&module) = shared.get(&members) {
            return Some(Placement { module, ..first });
        }
        let id =
            (shared.len() < MAX_MODULES).then(|| ModuleId((MAX_MODULES + shared.len()) as u32))?;
        shared.insert(members.clone(), id);
        let (name, identity) = Default::default();
        let module = Module { id, name, identity, fixed_offset: None, role: Role::Shared(members) };
        self.add(module, self.get(first.module).map.clone());
        Some(Placement { module: id, ..first })
    }
}
