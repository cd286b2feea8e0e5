//! Pairs the ELFs at hand with the modules that a recording names.

use std::ops::Range;

use qperf_binary::{Binary, ElfArgument};
use qperf_format::address::{Code, LinkedAddress, ModuleId, RunningAddress};

use crate::raw::RawProfile;
use crate::support::Error;

/// An instruction, by the index of its module among `Modules` and its address there.
pub type Instruction = (u32, LinkedAddress);

pub struct Module {
    /// An ELF that came after the recording has none.
    pub id: Option<ModuleId>,
    pub name: String,
    pub binary: Option<Binary>,
    /// For an ELF that came after the recording: where it is taken to have run.
    assumed_offsets: Vec<u64>,
}

/// What other tools need to tell which file a module is.
pub struct Image {
    pub name: String,
    pub build_id: Option<String>,
    /// The linked addresses of its code.
    pub code: Range<u64>,
}

impl Module {
    pub fn image(&self) -> Image {
        let sections = self.binary.iter().flat_map(Binary::sections);
        let ranges = sections.map(|s| s.address..s.address.saturating_add(s.bytes.len() as u64));
        Image {
            name: self.name.clone(),
            build_id: self.binary.as_ref().and_then(Binary::build_id),
            code: ranges.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or_default(),
        }
    }
}

/// The recording's modules in its own order, then the ELFs that came after it.
pub struct Modules(pub Vec<Module>);

impl Modules {
    pub fn match_up(
        raw: &RawProfile,
        elfs: &[ElfArgument],
        warnings: &mut Vec<String>,
    ) -> Result<Self, Error> {
        let (recorded, arch) = (&raw.modules, raw.header.settings.arch);
        let unopened = recorded.iter().map(|module| Module {
            id: Some(module.id),
            name: module.name.clone(),
            binary: None,
            assumed_offsets: Vec::new(),
        });
        let mut modules: Vec<_> = unopened.collect();
        let mut others = Vec::new();
        for (binary, offset) in Binary::open_all(elfs).map_err(Error::of_binary)? {
            let identity = binary.identity();
            match recorded.iter().position(|module| module.identity == identity) {
                Some(index) => modules[index].binary = Some(binary),
                None => others.push((binary, offset)),
            }
        }
        let missing =
            modules.iter().find(|module| module.binary.is_none()).map(|module| module.name.clone());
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
            let (name, binary) = (binary.name(), Some(binary));
            modules.push(Module { id: None, name, binary, assumed_offsets });
        }
        warnings
            .extend(missing.map(|name| {
                format!("{name} was recorded but not given, so its code has no names")
            }));
        Ok(Self(modules))
    }

    /// `None` if the record that declared the code's module was lost.
    pub fn recorded(&self, code: Code) -> Option<Instruction> {
        let index = self.0.iter().position(|module| module.id == Some(code.module))?;
        Some((index as u32, code.address))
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
