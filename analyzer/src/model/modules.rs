//! Pairs the ELFs that were given with the modules of a recording. A *module* is a file of code in
//! the guest. A *shared* module stands for code that several files have, where the plugin could not
//! tell which of the files ran.

use std::cell::OnceCell;
use std::ops::Range;
use std::rc::Rc;

use itertools::Itertools;
use qperf_binary::{Binary, ElfArgument, Size, SymbolTable};
use qperf_format::address::{Code, LinkedAddress, ModuleId, RunningAddress};
use qperf_format::recording::Role;
use rustc_hash::FxHashMap;

use crate::raw::RawProfile;
use crate::support::Error;

/// An instruction, by the index of its module among `Modules` and its address there.
pub type Instruction = (u32, LinkedAddress);

#[derive(Default)]
pub struct Module {
    /// The id in the recording, or `None` for an ELF that was given only for the report.
    pub id: Option<ModuleId>,
    pub name: String,
    /// The module's file. For a shared module, this is the first of its files.
    pub binary: Option<Rc<Binary>>,
    symbols: OnceCell<SymbolTable>,
    pub is_kernel: bool,
    pub has_run: bool,
    /// For a shared module: each file's module index, and what to subtract to get that file's addresses.
    members: Vec<(u32, u64)>,
    is_named: bool,
    /// For an ELF that the recording lacks: its assumed offsets from link to run-time addresses.
    assumed_offsets: Vec<u64>,
}

/// What the outputs need to know of a module's file once the file is closed.
pub struct Image {
    pub name: String,
    pub build_id: Option<String>,
    /// Whether the user named the file, so that the file belongs in a title.
    pub is_named: bool,
    /// The linked addresses of the file's code.
    pub code: Range<u64>,
    /// A shared module has no size, and neither has a file that was only found and did not run.
    pub size: Option<Size>,
    /// For a shared module: each file's module index, and what to subtract to get that file's addresses.
    pub(super) members: Vec<(u32, u64)>,
    /// How to open the file again, and the identity that the file must still have.
    files: Option<(Vec<ElfArgument>, String)>,
}

impl Image {
    /// Opens the file again, unless it is gone or has changed.
    pub fn open(&self) -> Option<Binary> {
        let (arguments, identity) = self.files.as_ref()?;
        let (binary, _) = Binary::open_all(arguments).ok()?.pop()?;
        (binary.identity() == *identity).then_some(binary)
    }
}

impl Module {
    pub fn is_shared(&self) -> bool {
        !self.members.is_empty()
    }

    /// The file with its symbols, which are read on first use.
    pub fn code(&self) -> Option<(&Binary, &SymbolTable)> {
        let binary = self.binary.as_deref()?;
        Some((binary, self.symbols.get_or_init(|| binary.symbols())))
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
            members: self.members.clone(),
            name: self.name.clone(),
            build_id: self.binary.as_deref().and_then(Binary::build_id),
            is_named: self.is_named,
            size: self
                .binary
                .as_deref()
                .filter(|_| !self.is_shared() && (self.is_named || self.has_run))
                .and_then(Binary::size),
            code: ranges.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or_default(),
        }
    }
}

/// The recording's modules in order, then the ELFs that it lacks. The map gives the index for each id.
pub struct Modules(pub Vec<Module>, FxHashMap<ModuleId, u32>);

impl Modules {
    pub fn match_up(
        raw: &RawProfile,
        elfs: &[ElfArgument],
        warnings: &mut Vec<String>,
    ) -> Result<Self, Error> {
        let (recorded, arch) = (&raw.contents.modules, raw.header.settings.arch);
        let mut modules = Vec::from_iter(recorded.iter().map(|module| Module {
            id: Some(module.id),
            name: module.name.clone(),
            is_kernel: module.role == Role::Kernel,
            has_run: raw.contents.placements.iter().any(|it| it.module == module.id),
            is_named: matches!(module.role, Role::Kernel | Role::Program),
            ..Module::default()
        }));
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
            make_shared(&mut modules, index, Option::from_iter(members).unwrap_or_default());
        }
        for (binary, offset) in others {
            let same_name = recorded.iter().map(|it| &it.name).find(|it| **it == binary.name());
            if let Some(recorded) = same_name.or(missing.as_ref()).cloned() {
                return Err(Error::DifferentElf { path: binary.path().into(), recorded });
            }
            if binary.arch() != arch {
                let reason = format!("the recording is of {} code", arch.name);
                return Err(Error::Elf { path: binary.path().into(), reason });
            }
            warnings.push(format!(
                "{} was not part of the recording, so its functions are matched by addresses alone and \
                 have no callers; record with it in --elf to have its code checked and unwound",
                binary.name()
            ));
            let loaded =
                binary.sections().into_iter().map(|s| s.load_address.wrapping_sub(s.address));
            let mut assumed_offsets =
                offset.map_or_else(|| [0].into_iter().chain(loaded).collect(), |o| vec![o]);
            assumed_offsets.dedup();
            modules.push(Module {
                name: binary.name(),
                binary: Some(binary.into()),
                is_kernel: true,
                has_run: true,
                is_named: true,
                assumed_offsets,
                ..Module::default()
            });
        }
        if let Some(name) = missing {
            warnings.push(format!("{name} was recorded but not given, so its code has no names"));
        }
        Ok(Self(modules, indexes))
    }

    /// Converts a recorded address. Returns `None` if the record that declared its module was lost.
    pub fn recorded(&self, code: Code) -> Option<Instruction> {
        Some((*self.1.get(&code.module)?, code.address))
    }

    /// The same instruction in each file that it may come from. Only a shared module has several files.
    pub fn in_files(&self, (index, address): Instruction) -> impl Iterator<Item = Instruction> {
        let members = &self.0[index as usize].members;
        let shared =
            members.iter().map(move |&(it, by)| (it, LinkedAddress(address.0.wrapping_sub(by))));
        shared.chain(members.is_empty().then_some((index, address)))
    }

    /// Looks up an address in the ELFs that were given only for the report, at their assumed offsets.
    pub fn assumed(&self, address: RunningAddress) -> Option<Instruction> {
        self.0.iter().zip(0..).find_map(|(module, index)| {
            let mut linked = module.assumed_offsets.iter().map(|it| address.0.wrapping_sub(*it));
            let binary = module.binary.as_ref()?;
            Some((index, LinkedAddress(linked.find(|&address| binary.holds_code_at(address))?)))
        })
    }
}

/// Makes the module at `index` a shared module, which stands for the code that `members` have in common.
fn make_shared(modules: &mut [Module], index: usize, members: Vec<(u32, u64)>) {
    const MOST_LISTED: usize = 3;
    let names = members.iter().map(|&(it, _)| modules[it as usize].name.as_str());
    let mut names = names.sorted().dedup().collect_vec();
    if names.is_empty() || names.len() > MOST_LISTED {
        names.truncate(MOST_LISTED - 1);
        names.push("another file");
    }
    modules[index].name = names.join(" or ");
    modules[index].binary =
        members.first().and_then(|&(it, _)| modules[it as usize].binary.clone());
    modules[index].members = members;
}
