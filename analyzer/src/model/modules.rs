//! Pairs the ELFs at hand with the modules that a recording names.

use std::ops::Range;
use std::rc::Rc;

use qperf_binary::{Binary, ElfArgument};
use qperf_format::address::{Code, LinkedAddress, ModuleId, RunningAddress};
use qperf_format::recording::{self, Role};
use rustc_hash::FxHashMap;

use crate::raw::RawProfile;
use crate::support::Error;

/// An instruction, by the index of its module among `Modules` and its address there.
pub type Instruction = (u32, LinkedAddress);

pub struct Module {
    /// An ELF that came after the recording has none.
    pub id: Option<ModuleId>,
    pub name: String,
    /// Code that several files share has the first of them.
    pub binary: Option<Rc<Binary>>,
    pub is_kernel: bool,
    pub has_run: bool,
    /// For shared code: the index of each file's module, and how far below its addresses lie.
    members: Vec<(u32, u64)>,
    is_named: bool,
    /// For an ELF that came after the recording: where it is taken to have run.
    assumed_offsets: Vec<u64>,
}

/// What other tools need to tell which file a module is.
pub struct Image {
    pub name: String,
    pub build_id: Option<String>,
    /// Whether the user named it, so that it belongs in a title.
    pub is_named: bool,
    /// The linked addresses of its code.
    pub code: Range<u64>,
    /// How to open it again, and the identity that it must then have.
    pub(super) files: Option<(Vec<ElfArgument>, String)>,
}

impl Module {
    fn unopened(module: &recording::Module, raw: &RawProfile) -> Self {
        Self {
            id: Some(module.id),
            name: module.name.clone(),
            binary: None,
            is_kernel: module.role == Role::Kernel,
            has_run: raw.placements.iter().any(|placement| placement.module == module.id),
            members: Vec::new(),
            is_named: matches!(module.role, Role::Kernel | Role::Program),
            assumed_offsets: Vec::new(),
        }
    }

    pub fn is_shared(&self) -> bool {
        !self.members.is_empty()
    }

    pub fn image(&self) -> Image {
        let sections = self.binary.iter().flat_map(|binary| binary.sections());
        let ranges = sections.map(|s| s.address..s.address.saturating_add(s.bytes.len() as u64));
        let files = self.binary.as_ref().map(|binary| {
            let paths = [binary.path()].into_iter().chain(binary.debug_path());
            let arguments = paths.map(|path| ElfArgument { path: path.into(), address: None });
            (arguments.collect(), binary.identity())
        });
        Image {
            files,
            name: self.name.clone(),
            build_id: self.binary.as_deref().and_then(Binary::build_id),
            is_named: self.is_named,
            code: ranges.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or_default(),
        }
    }
}

/// The recording's modules in its own order, then the ELFs that came after it.
pub struct Modules(pub Vec<Module>, FxHashMap<ModuleId, u32>);

impl Modules {
    pub fn match_up(
        raw: &RawProfile,
        elfs: &[ElfArgument],
        warnings: &mut Vec<String>,
    ) -> Result<Self, Error> {
        let (recorded, arch) = (&raw.modules, raw.header.settings.arch);
        let mut modules = Vec::from_iter(recorded.iter().map(|it| Module::unopened(it, raw)));
        let mut by_id = Vec::from_iter(0..recorded.len());
        by_id.sort_by_key(|&index| recorded[index].id);
        let mut others = Vec::new();
        for (binary, offset) in Binary::open_all(elfs).map_err(Error::of_binary)? {
            // Files with the same code come in the order of their ids.
            let identity = binary.identity();
            let same = by_id.iter().copied().filter(|&it| recorded[it].identity == identity);
            match same.min_by_key(|&index| modules[index].binary.is_some()) {
                Some(index) => modules[index].binary = Some(binary.into()),
                None => others.push((binary, offset)),
            }
        }
        let indexes = FxHashMap::from_iter(recorded.iter().map(|module| module.id).zip(0..));
        let is_missing = |&&index: &&usize| {
            modules[index].binary.is_none() && !matches!(recorded[index].role, Role::Shared(_))
        };
        let missing = by_id.iter().find(is_missing).map(|&index| modules[index].name.clone());
        for (index, module) in recorded.iter().enumerate() {
            let Role::Shared(members) = &module.role else { continue };
            let members = members.iter().map(|it| Some((*indexes.get(&it.module)?, it.offset)));
            share(&mut modules, index, Option::from_iter(members).unwrap_or_default());
        }
        for (binary, offset) in others {
            let namesake = recorded
                .iter()
                .map(|module| module.name.clone())
                .find(|name| *name == binary.name());
            if let Some(recorded) = namesake.or(missing.clone()) {
                return Err(Error::DifferentElf { path: binary.path().into(), recorded });
            }
            if binary.arch() != arch {
                let reason = format!("the recording is of {} code", arch.name);
                return Err(Error::Elf { path: binary.path().into(), reason });
            }
            warnings.push(format!(
                "{} was not part of the recording, so its names rest on addresses alone and have no \
                 callers; record with it in --elf to have its code checked and unwound",
                binary.name()
            ));
            let loaded =
                binary.sections().into_iter().map(|s| s.load_address.wrapping_sub(s.address));
            let mut assumed_offsets =
                offset.map_or_else(|| [0].into_iter().chain(loaded).collect(), |o| vec![o]);
            assumed_offsets.dedup();
            modules.push(Module {
                id: None,
                name: binary.name(),
                binary: Some(binary.into()),
                is_kernel: true,
                has_run: true,
                members: Vec::new(),
                is_named: true,
                assumed_offsets,
            });
        }
        warnings
            .extend(missing.map(|name| {
                format!("{name} was recorded but not given, so its code has no names")
            }));
        Ok(Self(modules, indexes))
    }

    /// `None` if the record that declared the code's module was lost.
    pub fn recorded(&self, code: Code) -> Option<Instruction> {
        Some((*self.1.get(&code.module)?, code.address))
    }

    /// The instruction in each file that it may be from.
    pub fn in_files(&self, (index, address): Instruction) -> impl Iterator<Item = Instruction> {
        let members = &self.0[index as usize].members;
        let shared =
            members.iter().map(move |&(it, by)| (it, LinkedAddress(address.0.wrapping_sub(by))));
        shared.chain(members.is_empty().then_some((index, address)))
    }

    /// Looks for an address that no recorded module held among the ELFs that came later.
    pub fn assumed(&self, address: RunningAddress) -> Option<Instruction> {
        self.0.iter().zip(0..).find_map(|(module, index)| {
            let mut linked = module.assumed_offsets.iter().map(|it| address.0.wrapping_sub(*it));
            let binary = module.binary.as_ref()?;
            Some((index, LinkedAddress(linked.find(|&address| binary.holds_code_at(address))?)))
        })
    }
}

/// Makes the module at `index` stand for the code that these have in common.
fn share(modules: &mut [Module], index: usize, members: Vec<(u32, u64)>) {
    const MOST_LISTED: usize = 3;
    let mut names =
        Vec::from_iter(members.iter().map(|&(it, _)| modules[it as usize].name.as_str()));
    names.sort_unstable();
    names.dedup();
    if names.is_empty() || names.len() > MOST_LISTED {
        names.truncate(MOST_LISTED - 1);
        names.push("another file");
    }
    modules[index].name = names.join(" or ");
    modules[index].binary =
        members.first().and_then(|&(it, _)| modules[it as usize].binary.clone());
    modules[index].members = members;
}
