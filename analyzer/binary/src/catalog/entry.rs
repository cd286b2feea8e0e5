//! The little that is remembered of each file, so that it need not be opened again until it runs.

use std::path::Path;

use qperf_format::anchors::anchors;
use qperf_format::code_map::Linkage;
use qperf_format::section::{LEAST_EVIDENCE, Section};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use crate::convert::{is_executable, to_elf};
use crate::error::{Error, Flaw};
use crate::files::{Binary, Bytes, Depth, marked_sections};
use crate::rules::joined;
use crate::symbols::demangle;

/// A small section needs its anchors close together, for a page of it to have several.
const SMALL_SECTION_BYTES: usize = 8 << 10;
const DENSE_SPACING: usize = 32;
const SPARSE_SPACING: usize = 256;

#[derive(Serialize, Deserialize)]
pub enum Entry {
    Code(Outline),
    /// Only names and lines, for the file with this build id.
    Debug {
        build_id: String,
        names: Vec<u32>,
    },
    /// What is wrong with it.
    Unusable(String),
    Other,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    Linux,
    /// Linked for one address.
    Fixed,
    /// An object that is not known to be a module, so it may be just a step of a build.
    Object,
    /// A library, a position-independent program, or a module.
    Movable,
}

#[derive(Serialize, Deserialize)]
pub struct Outline {
    pub arch: String,
    pub kind: Kind,
    /// A hash of all that is loaded of it.
    pub content: u64,
    pub build_id: Option<String>,
    pub has_dwarf: bool,
    /// The sorted keys of its functions' names.
    pub names: Vec<u32>,
    pub stretches: Vec<Stretch>,
    /// The bytes and the loose bits of a module's sections that start a page and lack anchors.
    pub openings: Vec<(Vec<u8>, Vec<u8>)>,
}

/// Code that is loaded in one piece.
#[derive(Serialize, Deserialize)]
pub struct Stretch {
    pub start: u64,
    /// The distance of each from the start, in order, and its key.
    pub anchors: Vec<(u32, u32)>,
}

impl Entry {
    pub fn of(path: &Path) -> Self {
        let open = |bytes: Bytes| {
            is_executable(&bytes).then(|| to_elf(path, bytes, None, Depth::Code)).transpose()
        };
        let binary = match Bytes::open(path).and_then(open) {
            Ok(Some(code)) => Binary { code, debug: None },
            Ok(None) | Err(Error::Unusable { flaw: Flaw::Nameless, .. }) => return Self::Other,
            Err(Error::Unusable { flaw, .. }) => return Self::Unusable(flaw.to_string()),
            Err(Error::Read { reason, .. }) => return Self::Unusable(reason.to_string()),
        };
        match (binary.code_ranges().is_empty(), binary.build_id()) {
            (false, _) => Self::Code(Outline::of(&binary)),
            (true, Some(build_id)) => Self::Debug { build_id, names: name_keys(&binary) },
            (true, None) => Self::Other,
        }
    }
}

impl Outline {
    fn of(binary: &Binary) -> Self {
        let kind = match binary.linkage() {
            _ if binary.is_linux_kernel() => Kind::Linux,
            Linkage::Fixed => Kind::Fixed,
            Linkage::Unlinked if binary.code.section(".modinfo").is_none() => Kind::Object,
            _ => Kind::Movable,
        };
        let sections = if kind == Kind::Linux { Vec::new() } else { marked_sections(binary) };
        let is_opening = |it: &&Section| {
            binary.linkage() == Linkage::Unlinked
                && it.address.is_multiple_of(binary.arch().page_size)
                && it.firm_bytes(0..it.bytes.len()) >= LEAST_EVIDENCE
                && anchors(it, DENSE_SPACING).nth(1).is_none()
        };
        let openings = sections
            .iter()
            .filter(is_opening)
            .map(|it| (it.bytes.clone(), it.loose.clone()))
            .collect();
        let stretches = joined(sections, binary.linkage()).into_iter().map(|section| {
            let is_small = section.bytes.len() <= SMALL_SECTION_BYTES;
            let found = anchors(&section, if is_small { DENSE_SPACING } else { SPARSE_SPACING });
            let anchors = found.map(|it| ((it.address - section.address) as u32, it.key)).collect();
            Stretch { start: section.address, anchors }
        });
        Self {
            arch: binary.arch().name.into(),
            kind,
            content: content_hash(binary),
            build_id: binary.build_id(),
            has_dwarf: binary.has_dwarf(),
            names: name_keys(binary),
            stretches: stretches.collect(),
            openings,
        }
    }
}

/// It is the same for a file and its stripped copy.
pub fn content_hash(binary: &Binary) -> u64 {
    let (mut hash, file) = (Xxh3::new(), &binary.code);
    hash.update(binary.identity().as_bytes());
    for section in file.sections.iter().filter(|it| it.is_alloc() && !it.is_executable()) {
        hash.update(file.stored(section).unwrap_or_default());
    }
    hash.digest()
}

pub fn name_keys(binary: &Binary) -> Vec<u32> {
    let symbols = binary.symbols().symbols;
    let mut keys = Vec::from_iter(symbols.iter().flat_map(|it| &it.names).map(|it| name_key(it)));
    keys.sort_unstable();
    keys.dedup();
    keys
}

/// It is the same for a symbol, its whole path, and any end of that.
pub fn name_key(name: &str) -> u32 {
    xxh3_64(demangle(name).rsplit("::").next().unwrap_or_default().as_bytes()) as u32
}
