//! Sites are the named places that stacks are made of. Debug information is read once for all.

use indexmap::IndexSet;
use qperf_binary::{SourceFrame, symbolize};
use qperf_format::arch::Mode;
use rustc_hash::FxBuildHasher;

use super::modules::{Instruction, Modules};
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
    /// As the linker has it.
    Symbol(String),
    /// Text in brackets, for what is no function.
    Label(String),
}

#[derive(Default)]
pub struct Names {
    pub sites: Vec<Site>,
    pub functions: IndexSet<Name, FxBuildHasher>,
    pub files: IndexSet<String, FxBuildHasher>,
    /// The modules in which some debug information could not be read.
    pub damaged_modules: Vec<String>,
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

        let mut wanted = vec![Vec::new(); modules.0.len()];
        for (index, key) in keys.iter().enumerate() {
            let site = match *key {
                SiteKey::Code(code @ (module, address)) => {
                    let (module, wanted) =
                        (&modules.0[module as usize], &mut wanted[module as usize]);
                    let site = if module.binary.is_some() {
                        wanted.push((address.0, index));
                        Site::default()
                    } else {
                        names.labelled(format!("[{}]", module.name), Naming::NoElf)
                    };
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
        for (module, mut wanted) in modules.0.iter().zip(wanted) {
            wanted.sort_unstable();
            if let Some(binary) = module.binary.as_ref().filter(|_| !wanted.is_empty())
                && symbolize(binary, wanted, |index, found, is_entry| {
                    names.fill(index, found, is_entry)
                })
            {
                names.damaged_modules.push(module.name.clone());
            }
        }
        names
    }

    pub fn site_of(&self, place: PlaceId) -> SiteId {
        self.site_of_place[place as usize]
    }

    fn fill(&mut self, index: usize, found: &[SourceFrame], is_entry: bool) {
        let site = match found.iter().map(|frame| self.frame(frame)).collect::<Box<[_]>>() {
            frames if frames.is_empty() => self.labelled("[unknown]".into(), Naming::NoSymbol),
            frames => Site { frames, is_entry, ..Site::default() },
        };
        self.sites[index] = Site { code: self.sites[index].code, ..site };
    }

    fn labelled(&mut self, label: String, naming: Naming) -> Site {
        let function = self.functions.insert_full(Name::Label(label)).0 as u32;
        Site { frames: [Frame { function, source: None }].into(), naming, ..Site::default() }
    }

    fn frame(&mut self, found: &SourceFrame) -> Frame {
        let function = self.functions.insert_full(Name::Symbol(found.name.clone())).0 as u32;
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
