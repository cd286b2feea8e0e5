//! Digests of the code that ran, by which a comparison tells the functions that were edited.

use std::collections::BTreeMap;

use qperf_binary::Code;
use qperf_format::address::LinkedAddress;

use super::profile::Profile;
use super::sites::FunctionId;

#[derive(Default)]
pub struct Digests {
    /// A digest of where the code and the data of the files lie.
    pub layout: u32,
    functions: BTreeMap<FunctionId, u32>,
}

impl Digests {
    /// Code that no ELF holds has the digest zero.
    pub fn of_function(&self, function: FunctionId) -> u32 {
        self.functions.get(&function).copied().unwrap_or(0)
    }
}

impl Profile {
    /// The files are opened again for this, as only a comparison needs it.
    pub(crate) fn digests(&self) -> &Digests {
        self.digests.get_or_init(|| {
            // A function's rarely run pieces come last, so they stand for it only if nothing else ran.
            let mut places = BTreeMap::new();
            for site in self.sites.all() {
                let Some(code) = site.code else { continue };
                let best = places.entry(site.frames[0].function).or_insert((true, code));
                *best = (!site.is_entry, code).min(*best);
            }
            let mut digests = Digests::default();
            for (image, module) in self.model.images.iter().zip(0..) {
                let mut own = places.iter().filter(|(_, (_, code))| code.0 == module).peekable();
                let Some(binary) = own.peek().and_then(|_| image.open()) else { continue };
                let symbols = binary.symbols();
                let mut code = Code::new(&binary, &symbols);
                digests.layout = digests.layout.wrapping_add(code.layout());
                for (&function, &(_, (_, LinkedAddress(address)))) in own {
                    digests
                        .functions
                        .extend(symbols.at(address).map(|it| (function, code.digest(it.start))));
                }
            }
            digests
        })
    }
}
