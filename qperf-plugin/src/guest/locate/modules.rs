//! The modules (files of code) that the plugin knows. Each is declared in the recording before any
//! record refers to it.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, OnceLock};

use qperf_format::address::{ModuleId, Placement};
use qperf_format::code_map::CodeMap;
use qperf_format::plan::MAX_MODULES;
use qperf_format::recording::{Chunk, Map, Module, Role};

use crate::sync::lock;

/// The most load offsets that are recorded for a module. ASLR makes a new one for each process.
const MOST_RECORDED_OFFSETS: usize = 256;

pub struct LoadedModule {
    pub module: Module,
    pub map: Arc<CodeMap>,
}

pub struct Modules {
    /// The modules by id. Ids from `MAX_MODULES` on stand for code that several files share.
    loaded: Box<[OnceLock<Box<LoadedModule>>]>,
    shared: Mutex<HashMap<Vec<Placement>, ModuleId>>,
    offsets: Mutex<HashMap<ModuleId, HashSet<u64>>>,
    write_chunk: Box<dyn Fn(Chunk) + Send + Sync>,
}

impl Modules {
    pub fn new(write_chunk: impl Fn(Chunk) + Send + Sync + 'static) -> Self {
        Self {
            loaded: (0..2 * MAX_MODULES).map(|_| OnceLock::new()).collect(),
            shared: Mutex::default(),
            offsets: Mutex::default(),
            write_chunk: Box::new(write_chunk),
        }
    }

    pub fn get(&self, module: ModuleId) -> &LoadedModule {
        self.loaded[module.0 as usize].get().expect("an id comes from a loaded module")
    }

    pub fn first(&self) -> Option<ModuleId> {
        self.loaded[0].get().map(|it| it.module.id)
    }

    pub fn add(&self, module: Module, map: Arc<CodeMap>) {
        if module.role != Role::Found {
            (self.write_chunk)(module.chunk());
        }
        self.loaded[module.id.0 as usize].get_or_init(|| Box::new(LoadedModule { module, map }));
    }

    /// Records where a module ran. A file from `--symbols` is declared here, the first time.
    pub fn record_placement(&self, placement: Placement) {
        let (mut offsets, module) = (lock(&self.offsets), &self.get(placement.module).module);
        let offsets = offsets.entry(placement.module).or_default();
        if offsets.is_empty() && module.role == Role::Found {
            (self.write_chunk)(module.chunk());
        }
        if offsets.len() < MOST_RECORDED_OFFSETS && offsets.insert(placement.offset) {
            (self.write_chunk)(Map::in_any_address_space(placement).chunk());
        }
    }

    /// Whether the module has run at so many offsets that an offset identifies one process.
    pub fn is_randomized(&self, module: ModuleId) -> bool {
        const SURELY_RANDOM: usize = 32;
        lock(&self.offsets).get(&module).is_some_and(|offsets| offsets.len() >= SURELY_RANDOM)
    }

    /// Records the placements that all match some code, and gives one that stands for them. Where
    /// there are several, it is of a pseudo-module for the code that their files share.
    pub fn common_to(&self, placements: &[Placement]) -> Option<Placement> {
        placements.iter().for_each(|&placement| self.record_placement(placement));
        let first = *placements.first()?;
        if placements.len() == 1 {
            return Some(first);
        }
        let from_first =
            |it: &Placement| Placement { offset: it.offset.wrapping_sub(first.offset), ..*it };
        let members = Vec::from_iter(placements.iter().map(from_first));
        let mut shared = lock(&self.shared);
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
