//! Names the addresses in stacks. A [`Site`] is the result: an instruction with its function and
//! the functions inlined there, or a pseudo-frame such as `[idle]`.

use std::cell::LazyCell;

use qperf_binary::{DwarfDefects, SourceFrame, demangle};
use qperf_format::arch::Mode;
use rustc_hash::FxHashMap;

use super::modules::{Instruction, Module, Modules};
use super::symbolize::{Lookup, duplicate_names, look_up};
use crate::raw::{Place, PlaceId, Places};
use crate::support::{Table, insert, printable};

pub type SiteId = u32;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Frame {
    /// An index into the names of functions.
    pub function: u32,
    /// The index of a file, and a line in it.
    pub source: Option<(u32, u32)>,
}

/// Whether a site has a name, or why not.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum Naming {
    #[default]
    Named,
    /// The code is in an ELF, but in none of its functions.
    NoSymbol,
    /// Several files have the code, under different names.
    Disputed,
    NoElf,
}

#[derive(Clone, Default)]
pub struct Site {
    /// The function that contains the instruction, then each function that is inlined there. Never empty.
    pub frames: Box<[Frame]>,
    pub naming: Naming,
    /// Whether the instruction is the first of its function.
    pub is_entry: bool,
    pub code: Option<Instruction>,
}

#[derive(PartialEq, Eq, Hash)]
pub enum Name {
    /// A mangled symbol, with the name of its file if another file has the same symbol.
    Symbol(String, Option<String>),
    /// The name of a pseudo-frame, in brackets.
    Label(String),
}

impl Name {
    pub fn text(&self, is_demangled: bool) -> String {
        let readable = |name: &String| if is_demangled { demangle(name) } else { name.clone() };
        match self {
            Self::Symbol(name, Some(file)) => format!("{} [{file}]", readable(name)),
            Self::Symbol(name, None) => readable(name),
            Self::Label(label) => label.clone(),
        }
    }
}

#[derive(Default)]
pub struct Names {
    pub sites: Vec<Site>,
    pub functions: Table<Name>,
    pub files: Table<String>,
    /// By the index of a function's name, all the symbols at its address if there are several.
    pub aliases: FxHashMap<u32, Vec<String>>,
    /// The files in which some debug information could not be read.
    pub defects: Vec<(String, DwarfDefects)>,
    site_of_place: Vec<SiteId>,
}

/// Places with equal keys are one site.
#[derive(PartialEq, Eq, Hash)]
enum SiteKey {
    Code(Instruction),
    Label(String, Naming),
}

impl Names {
    pub fn new(places: &Places, modules: &Modules) -> Self {
        let mut keys = Table::default();
        let site_of = |&place| insert(&mut keys, site_key(place, places, modules));
        let site_of_place = places.all.iter().map(site_of).collect();
        let mut names = Self { site_of_place, ..Self::default() };

        let code = keys.iter().filter_map(|key| match *key {
            SiteKey::Code(code) => Some(code),
            _ => None,
        });
        let mut found = look_up(code, modules, &mut names.defects).into_iter();
        let duplicates = LazyCell::new(|| duplicate_names(modules));
        let is_duplicate = |symbol: &str| duplicates.contains(&demangle(symbol));
        for key in keys {
            let site = match key {
                SiteKey::Code(code) => {
                    let (module, found) = (&modules.0[code.0 as usize], found.next());
                    let site = names.of_code(found.unwrap_or_default(), module, is_duplicate);
                    Site { code: Some(code), ..site }
                }
                SiteKey::Label(label, naming) => names.labelled(label, naming),
            };
            names.sites.push(site);
        }
        names
    }

    pub fn site_of(&self, place: PlaceId) -> SiteId {
        self.site_of_place[place as usize]
    }

    pub(super) fn add_pseudo_frame(&mut self, label: &str) -> SiteId {
        let site = self.labelled(label.into(), Naming::Named);
        self.sites.push(site);
        self.sites.len() as SiteId - 1
    }

    fn of_code(
        &mut self,
        found: Lookup,
        module: &Module,
        is_duplicate: impl Fn(&str) -> bool,
    ) -> Site {
        if found.frames.is_empty() {
            let naming = match module.binary {
                None => Naming::NoElf,
                Some(_) if found.is_disputed => Naming::Disputed,
                Some(_) => Naming::NoSymbol,
            };
            let is_nameless = module.is_kernel && naming == Naming::NoSymbol;
            let label = if is_nameless { "unknown" } else { &module.name };
            return self.labelled(format!("[{label}]"), naming);
        }
        let frames = found.frames.iter().map(|frame| {
            let needs_file = !module.is_kernel && is_duplicate(&frame.name);
            let name = Name::Symbol(frame.name.clone(), needs_file.then(|| module.name.clone()));
            let source = source_line(frame).map(|(file, n)| (insert(&mut self.files, file), n));
            Frame { function: insert(&mut self.functions, name), source }
        });
        let frames: Box<[_]> = frames.collect();
        if found.aliases.len() > 1 {
            self.aliases.entry(frames[0].function).or_insert(found.aliases);
        }
        Site { frames, is_entry: found.is_entry, ..Site::default() }
    }

    fn labelled(&mut self, label: String, naming: Naming) -> Site {
        let function = insert(&mut self.functions, Name::Label(label));
        Site { frames: [Frame { function, source: None }].into(), naming, ..Site::default() }
    }
}

fn site_key(place: Place, places: &Places, modules: &Modules) -> SiteKey {
    let label = |text: String| SiteKey::Label(text, Naming::Named);
    let (code, mode) = match place {
        Place::Known(code) => (modules.recorded(code), Mode::Unknown),
        Place::Unknown(address, mode) => (modules.assumed(address), mode),
        Place::Ending(text) => return label(text.into()),
        Place::Label(index) => return label(format!("[{}]", places.labels[index as usize])),
    };
    // All the code outside every ELF is one site for each privilege level.
    match (code, mode) {
        (Some(code), _) => SiteKey::Code(code),
        (None, Mode::Unknown) => SiteKey::Label("[unknown code]".into(), Naming::NoElf),
        (None, _) => SiteKey::Label(format!("[unknown {} code]", mode.name()), Naming::NoElf),
    }
}

/// The frame's file and line. DWARF gives line 0 to code that belongs to no line.
pub(super) fn source_line(frame: &SourceFrame) -> Option<(String, u32)> {
    Some((printable(frame.file.as_ref()?).into(), frame.line.filter(|&line| line > 0)?))
}
