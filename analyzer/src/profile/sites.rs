//! Sites are the distinct places that stacks are made of. Each is named once.

use indexmap::IndexSet;
use qperf_format::arch::Mode;
use qperf_format::recording::{Location, WalkEnd};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::modules::Modules;
use super::{FunctionId, SiteId};
use crate::names::printable;
use crate::{Options, Pattern};
use qperf_binary::{SourceFrame, demangle, symbolize};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum SiteKey {
    Code {
        module: u8,
        address: u64,
    },
    /// All code that no ELF holds, at one privilege level.
    Region(Mode),
    /// Says why a stack ends early.
    Ending(&'static str),
    /// Says what happened on top of a stack, by the index of its text.
    Note(u32),
}

impl SiteKey {
    pub fn of(location: Location, mode: Mode, modules: &Modules) -> Self {
        modules
            .resolve(location)
            .map_or(Self::Region(mode), |(module, address)| Self::Code { module, address })
    }

    pub fn ending(end: WalkEnd) -> Option<Self> {
        Some(Self::Ending(match end {
            WalkEnd::Root | WalkEnd::NotWalked | WalkEnd::UnknownCode => return None,
            WalkEnd::TrapFromUnknownCode | WalkEnd::TrapStateLost => "[trap]",
            WalkEnd::DepthLimit => "[truncated]",
            WalkEnd::NoRule | WalkEnd::BadStack | WalkEnd::BadReturnAddress => "[unknown caller]",
        }))
    }
}

#[derive(Default)]
pub struct SiteKeys {
    keys: IndexSet<SiteKey, FxBuildHasher>,
    notes: IndexSet<String, FxBuildHasher>,
}

impl SiteKeys {
    pub fn id(&mut self, key: SiteKey) -> SiteId {
        self.keys.insert_full(key).0 as SiteId
    }

    pub fn note(&mut self, text: &str) -> SiteKey {
        SiteKey::Note(
            self.notes.get_index_of(text).unwrap_or_else(|| self.notes.insert_full(text.into()).0)
                as u32,
        )
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Frame {
    pub function: FunctionId,
    /// The index of a file, and a line in it.
    pub source: Option<(u32, u32)>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Naming {
    #[default]
    Named,
    /// In an ELF, but in none of its functions.
    NoSymbol,
    NoElf,
}

#[derive(Clone, Default)]
pub struct Site {
    /// The function that holds the instruction, then each that is inlined there. Never empty.
    pub frames: Box<[Frame]>,
    pub naming: Naming,
    /// It is the first instruction of its function.
    pub is_entry: bool,
    /// Its module, and its address there as linked.
    pub code: Option<(u8, u64)>,
}

#[derive(Default)]
pub struct Sites {
    sites: Vec<Site>,
    /// Full names, which are what makes two functions the same.
    names: IndexSet<String, FxBuildHasher>,
    /// The names in the chosen style.
    labels: Vec<String>,
    files: IndexSet<String, FxBuildHasher>,
}

impl Sites {
    pub fn get(&self, site: SiteId) -> &Site {
        &self.sites[site as usize]
    }

    pub fn all(&self) -> &[Site] {
        &self.sites
    }

    /// By its full name, or as it is shown.
    pub fn matches(&self, function: FunctionId, Pattern(regex): &Pattern) -> bool {
        regex.is_match(self.full_name(function)) || regex.is_match(self.label(function))
    }

    pub(super) fn add(&mut self, site: Site) -> SiteId {
        self.sites.push(site);
        self.sites.len() as SiteId - 1
    }

    pub(super) fn add_bracketed(&mut self, label: &str) -> SiteId {
        let site = self.bracketed(label, Naming::Named, &Options::default());
        self.labels.resize(self.names.len(), label.into());
        self.add(site)
    }

    pub fn function_count(&self) -> usize {
        self.names.len()
    }

    pub fn full_name(&self, function: FunctionId) -> &str {
        &self.names[function as usize]
    }

    pub fn label(&self, function: FunctionId) -> &str {
        &self.labels[function as usize]
    }

    pub fn file(&self, index: u32) -> &str {
        &self.files[index as usize]
    }

    pub(super) fn name(
        keys: &SiteKeys,
        modules: &Modules,
        options: &Options,
        warnings: &mut Vec<String>,
    ) -> Self {
        let mut sites = Self::default();
        let mut wanted = vec![Vec::new(); modules.0.len()];
        for (index, &key) in keys.keys.iter().enumerate() {
            let (label, naming) = match key {
                SiteKey::Code { module, address }
                    if modules.0[usize::from(module)].binary.is_some() =>
                {
                    wanted[usize::from(module)].push((address, index));
                    sites.sites.push(Site::default());
                    continue;
                }
                SiteKey::Code { module, .. } => {
                    (format!("[{}]", modules.0[usize::from(module)].name), Naming::NoElf)
                }
                SiteKey::Region(Mode::Unknown) => ("[unknown code]".into(), Naming::NoElf),
                SiteKey::Region(mode) => (format!("[unknown {} code]", mode.name()), Naming::NoElf),
                SiteKey::Ending(label) => (label.into(), Naming::Named),
                SiteKey::Note(text) => (format!("[{}]", keys.notes[text as usize]), Naming::Named),
            };
            let site = sites.bracketed(&label, naming, options);
            sites.sites.push(site);
        }

        let mut demangled = FxHashMap::default();
        for (module, mut wanted) in modules.0.iter().zip(wanted) {
            let Some(binary) = module.binary.as_ref().filter(|_| !wanted.is_empty()) else {
                continue;
            };
            wanted.sort_unstable();
            let is_damaged = symbolize(binary, wanted, |index, found, is_entry| {
                let frames = found.iter().map(|frame| sites.frame(frame, options, &mut demangled));
                sites.sites[index] = match frames.collect::<Box<[_]>>() {
                    frames if frames.is_empty() => {
                        sites.bracketed("[unknown]", Naming::NoSymbol, options)
                    }
                    frames => Site { frames, naming: Naming::Named, is_entry, code: None },
                };
            });
            if is_damaged {
                warnings.push(format!(
                    "some of the debug information in {} is damaged; the code that it describes is named \
                     from the symbol table, without inlined functions or lines",
                    module.name
                ));
            }
        }
        for (site, key) in sites.sites.iter_mut().zip(&keys.keys) {
            if let SiteKey::Code { module, address } = *key {
                site.code = Some((module, address));
            }
        }
        sites.labels = sites.names.iter().map(|name| options.symbol_style.apply(name)).collect();
        sites
    }

    fn function(&mut self, name: &str, options: &Options) -> FunctionId {
        let name = options.replace.iter().fold(name.to_owned(), |name, rule| rule.apply(name));
        self.names.insert_full(printable(&name).into_owned()).0 as FunctionId
    }

    fn bracketed(&mut self, label: &str, naming: Naming, options: &Options) -> Site {
        Site {
            frames: [Frame { function: self.function(label, options), source: None }].into(),
            naming,
            ..Site::default()
        }
    }

    fn frame(
        &mut self,
        found: &SourceFrame,
        options: &Options,
        known: &mut FxHashMap<String, FunctionId>,
    ) -> Frame {
        let function = known.get(&found.name).copied().unwrap_or_else(|| {
            let name = if options.no_demangle { &found.name } else { &demangle(&found.name) };
            *known.entry(found.name.clone()).or_insert(self.function(name, options))
        });
        let source = found.file.as_ref().zip(found.line.filter(|&line| line > 0));
        let source = source.map(|(file, line)| {
            (self.files.insert_full(printable(file).into_owned()).0 as u32, line)
        });
        Frame { function, source }
    }
}
