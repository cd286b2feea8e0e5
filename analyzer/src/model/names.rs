//! Sites are the named places that stacks are made of. Debug information is read once for all.

use indexmap::IndexSet;
use qperf_binary::{DwarfFaults, SourceFrame, demangle};
use qperf_format::arch::Mode;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::lookup::{Found, Namesakes, look_up};
use super::modules::{Instruction, Module, Modules};
use crate::raw::{Place, PlaceId, Places};
use crate::support::printable;

pub type SiteId = u32;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Frame {
    /// The index of its function's name.
    pub function: u32,
    /// The index of a file, and a line in it.
    pub source: Option<(u32, u32)>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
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
    /// The function that holds the instruction, then each that is inlined there. Never empty.
    pub frames: Box<[Frame]>,
    pub naming: Naming,
    /// Whether it is the first instruction of its function.
    pub is_entry: bool,
    pub code: Option<Instruction>,
}

#[derive(PartialEq, Eq, Hash)]
pub enum Name {
    /// As the linker has it, with the name of its file if another file has the same symbol.
    Symbol(String, Option<String>),
    /// Text in brackets, for what is no function.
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
    pub functions: IndexSet<Name, FxBuildHasher>,
    pub files: IndexSet<String, FxBuildHasher>,
    /// By the index of a function's name, all the symbols at its address if there are several.
    pub aliases: FxHashMap<u32, Vec<String>>,
    /// The modules in which some debug information could not be read.
    pub faults: Vec<(String, DwarfFaults)>,
    site_of_place: Vec<SiteId>,
}

/// Places with equal keys are one site.
#[derive(PartialEq, Eq, Hash)]
enum SiteKey {
    Code(Instruction),
    /// All code that no ELF holds, at one privilege level.
    Region(Mode),
    Ending(&'static str),
    Note(u32),
}

impl Names {
    pub fn new(places: &Places, modules: &Modules) -> Self {
        let mut keys = IndexSet::<_, FxBuildHasher>::default();
        let site_of = |&place| keys.insert_full(site_key(place, modules)).0 as SiteId;
        let mut names =
            Self { site_of_place: places.all.iter().map(site_of).collect(), ..Self::default() };

        let code = keys.iter().filter_map(|key| match *key {
            SiteKey::Code(code) => Some(code),
            _ => None,
        });
        let mut found = look_up(code, modules, &mut names.faults).into_iter();
        let namesakes = Namesakes::among(modules);
        for key in &keys {
            let site = match *key {
                SiteKey::Code(code) => {
                    let (module, found) = (&modules.0[code.0 as usize], found.next());
                    let site = names.of_code(found.unwrap_or_default(), module, &namesakes);
                    Site { code: Some(code), ..site }
                }
                SiteKey::Region(Mode::Unknown) => {
                    names.labelled("[unknown code]".into(), Naming::NoElf)
                }
                SiteKey::Region(mode) => {
                    names.labelled(format!("[unknown {} code]", mode.name()), Naming::NoElf)
                }
                SiteKey::Ending(label) => names.labelled(label.into(), Naming::Named),
                SiteKey::Note(text) => {
                    names.labelled(format!("[{}]", places.notes[text as usize]), Naming::Named)
                }
            };
            names.sites.push(site);
        }
        names
    }

    pub fn site_of(&self, place: PlaceId) -> SiteId {
        self.site_of_place[place as usize]
    }

    fn of_code(&mut self, found: Found, module: &Module, namesakes: &Namesakes) -> Site {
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
            let needs_file = !module.is_kernel && namesakes.has(&frame.name);
            self.frame(frame, needs_file.then(|| module.name.clone()))
        });
        let frames: Box<[_]> = frames.collect();
        if found.aliases.len() > 1 {
            self.aliases.entry(frames[0].function).or_insert(found.aliases);
        }
        Site { frames, is_entry: found.is_entry, ..Site::default() }
    }

    fn labelled(&mut self, label: String, naming: Naming) -> Site {
        let function = self.functions.insert_full(Name::Label(label)).0 as u32;
        Site { frames: [Frame { function, source: None }].into(), naming, ..Site::default() }
    }

    fn frame(&mut self, found: &SourceFrame, file: Option<String>) -> Frame {
        let function = self.functions.insert_full(Name::Symbol(found.name.clone(), file)).0 as u32;
        let source = found.file.as_ref().zip(found.line.filter(|&line| line > 0));
        let source = source.map(|(file, line)| {
            (self.files.insert_full(printable(file).into_owned()).0 as u32, line)
        });
        Frame { function, source }
    }
}

fn site_key(place: Place, modules: &Modules) -> SiteKey {
    match place {
        Place::Known(code) => {
            modules.recorded(code).map_or(SiteKey::Region(Mode::Unknown), SiteKey::Code)
        }
        Place::Unknown(address, mode) => {
            modules.assumed(address).map_or(SiteKey::Region(mode), SiteKey::Code)
        }
        Place::Ending(label) => SiteKey::Ending(label),
        Place::Note(text) => SiteKey::Note(text),
    }
}
