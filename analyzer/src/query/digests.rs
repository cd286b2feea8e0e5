//! Digests of the code that ran, by which a comparison tells the functions that were edited.

use std::collections::BTreeMap;

use itertools::Itertools;
use qperf_binary::Code;
use qperf_format::address::LinkedAddress;

use super::sites::Sites;
use crate::model::Image;

#[derive(Default)]
pub struct Digests {
    /// A digest of where the code and the data of the files lie.
    pub layout: u32,
    functions: BTreeMap<String, u32>,
}

impl Digests {
    /// Opens the files again, as only a comparison needs their digests.
    pub fn new(sites: &Sites, images: &[Image]) -> Self {
        let mut digests = Self::default();
        let located =
            sites.all().iter().filter_map(|site| Some((site.code?, site.frames[0].function)));
        let located = located.into_group_map_by(|((module, _), _)| *module);
        for (module, places) in located {
            let Some(binary) = images[module as usize].open() else { continue };
            let symbols = binary.symbols();
            let mut code = Code::new(&binary, &symbols);
            digests.layout = digests.layout.wrapping_add(code.layout());
            // Many symbols can have one name, as the copies of a generic function do. A cold piece
            // is left out, because it may run on one side only by chance.
            let starts =
                places.into_iter().filter_map(|((_, LinkedAddress(address)), function)| {
                    symbols.at(address).filter(|it| !it.is_cold()).map(|it| (function, it.start))
                });
            for (function, start) in starts.dedup().unique() {
                let digest = digests.functions.entry(sites.full_name(function).into()).or_default();
                *digest = digest.wrapping_add(code.digest(start));
            }
        }
        digests
    }

    /// Code that no ELF holds has the digest zero.
    pub fn of_function(&self, name: &str) -> u32 {
        self.functions.get(name).copied().unwrap_or(0)
    }
}
