//! Pairs the ELFs at hand with the modules that a recording names.

use std::ops::Range;

use qperf_format::recording::Location;
use qperf_format::settings::Settings;

use crate::{ElfArgument, Error};
use qperf_binary::Binary;

pub struct Module {
    pub name: String,
    pub binary: Option<Binary>,
    /// For an ELF that came after the recording: where it is taken to have run.
    assumed_offsets: Vec<u64>,
}

/// What other tools need to tell which file a module is.
pub struct Image {
    pub name: String,
    pub build_id: Option<String>,
    /// As linked.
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
        settings: &Settings,
        elfs: &[ElfArgument],
        warnings: &mut Vec<String>,
    ) -> Result<Self, Error> {
        let recorded = &settings.modules;
        let unopened = |name: &String| Module {
            name: name.clone(),
            binary: None,
            assumed_offsets: Vec::new(),
        };
        let mut modules: Vec<_> = recorded.iter().map(|module| unopened(&module.name)).collect();
        let mut others = Vec::new();
        for (binary, offset) in Binary::open_all(elfs)? {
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
            if binary.arch() != settings.arch || modules.len() > usize::from(u8::MAX) {
                let reason = format!(
                    "the recording is of {} code, from at most 256 ELFs",
                    settings.arch.name
                );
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
            modules.push(Module { name: binary.name(), binary: Some(binary), assumed_offsets });
        }
        warnings
            .extend(missing.map(|name| {
                format!("{name} was recorded but not given, so its code has no names")
            }));
        Ok(Self(modules))
    }

    /// The module that holds a location, and the address in it as linked.
    pub fn resolve(&self, location: Location) -> Option<(u8, u64)> {
        if let Some(module) = location.module {
            return (usize::from(module) < self.0.len()).then_some((module, location.address));
        }
        self.0.iter().zip(0..=u8::MAX).find_map(|(module, index)| {
            let mut addresses =
                module.assumed_offsets.iter().map(|offset| location.address.wrapping_sub(*offset));
            let binary = module.binary.as_ref()?;
            Some((index, addresses.find(|&address| binary.holds_code_at(address))?))
        })
    }
}
