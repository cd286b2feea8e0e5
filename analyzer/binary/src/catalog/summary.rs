//! Summarizes a file under `--symbols`, so that it need not be opened again until it runs.
//!
//! Code is summarized by its [anchors](qperf_format::anchors), which are hashes of short runs of
//! bytes, and names by their [`name_key`].

use std::path::Path;

use itertools::Itertools;
use qperf_format::anchors::anchors;
use qperf_format::code_map::Linkage;
use qperf_format::section::{LEAST_EVIDENCE, Section};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use crate::convert::{is_executable, to_elf};
use crate::error::{Error, Flaw};
use crate::files::{Binary, Bytes, Detail, marked_sections};
use crate::rules::joined;
use crate::symbols::demangle;

/// Anchors in a section of up to this size are closer together, so that a page has several.
const SMALL_SECTION_BYTES: usize = 8 << 10;
// The spacing of anchors in bytes, in small sections and in large ones.
const DENSE_SPACING: usize = 32;
const SPARSE_SPACING: usize = 256;

#[derive(Serialize, Deserialize)]
pub enum FileSummary {
    Code(CodeSummary),
    /// A debug file, with the build id of its program and the keys of its functions' names.
    Debug {
        build_id: String,
        names: Vec<u32>,
    },
    /// An unusable file, with the message that says what is wrong.
    Unusable(String),
    Other,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum FileKind {
    Linux,
    /// A program that was linked for one address.
    Fixed,
    /// An object file that is no kernel module, and so may be just an intermediate file.
    Object,
    /// A library, a position-independent program, or a kernel module.
    Movable,
}

#[derive(Serialize, Deserialize)]
pub struct CodeSummary {
    pub arch: String,
    pub kind: FileKind,
    /// The file's [`content_hash`].
    pub content: u64,
    pub build_id: Option<String>,
    pub has_dwarf: bool,
    /// The sorted [`name_key`]s of the functions' names.
    pub names: Vec<u32>,
    pub sections: Vec<SectionAnchors>,
    /// Each page-aligned section of an object file that has too few anchors to be found by them:
    /// its bytes, and its bitmap of the bytes that a loader may change.
    pub unanchored: Vec<(Vec<u8>, Vec<u8>)>,
}

/// The anchors of code that is loaded in one piece.
#[derive(Serialize, Deserialize)]
pub struct SectionAnchors {
    pub start: u64,
    /// Each anchor's distance from `start` and its key, in order of distance.
    pub anchors: Vec<(u32, u32)>,
}

impl FileSummary {
    pub fn of(path: &Path) -> Self {
        let open = |bytes: Bytes| {
            is_executable(&bytes).then(|| to_elf(path, bytes, None, Detail::CodeOnly)).transpose()
        };
        let binary = match Bytes::open(path).and_then(open) {
            Ok(Some(code)) => Binary { code, debug: None },
            Ok(None) | Err(Error::Unusable { flaw: Flaw::Nameless, .. }) => return Self::Other,
            Err(Error::Unusable { flaw, .. }) => return Self::Unusable(flaw.to_string()),
            Err(Error::Read { reason, .. }) => return Self::Unusable(reason.to_string()),
        };
        match (binary.code_ranges().is_empty(), binary.build_id()) {
            (false, _) => Self::Code(CodeSummary::of(&binary)),
            (true, Some(build_id)) => Self::Debug { build_id, names: name_keys(&binary) },
            (true, None) => Self::Other,
        }
    }
}

impl CodeSummary {
    fn of(binary: &Binary) -> Self {
        let kind = match binary.linkage() {
            _ if binary.is_linux_kernel() => FileKind::Linux,
            Linkage::Fixed => FileKind::Fixed,
            Linkage::Unlinked if binary.code.section(".modinfo").is_none() => FileKind::Object,
            _ => FileKind::Movable,
        };
        let sections = if kind == FileKind::Linux { Vec::new() } else { marked_sections(binary) };
        let lacks_anchors = |it: &&Section| {
            binary.linkage() == Linkage::Unlinked
                && it.address.is_multiple_of(binary.arch().page_size)
                && it.stable_bytes(0..it.bytes.len()) >= LEAST_EVIDENCE
                && anchors(it, DENSE_SPACING).nth(1).is_none()
        };
        let few = sections.iter().filter(lacks_anchors);
        let unanchored = few.map(|it| (it.bytes.clone(), it.patchable.clone())).collect();
        let sections = joined(sections, binary.linkage()).into_iter().map(|section| {
            let is_small = section.bytes.len() <= SMALL_SECTION_BYTES;
            let found = anchors(&section, if is_small { DENSE_SPACING } else { SPARSE_SPACING });
            let anchors = found.map(|it| ((it.address - section.address) as u32, it.key)).collect();
            SectionAnchors { start: section.address, anchors }
        });
        Self {
            arch: binary.arch().name.into(),
            kind,
            content: content_hash(binary),
            build_id: binary.build_id(),
            has_dwarf: binary.has_dwarf(),
            names: name_keys(binary),
            sections: sections.collect(),
            unanchored,
        }
    }
}

/// A hash of all loaded bytes, which is the same for a file and its stripped copy.
pub fn content_hash(binary: &Binary) -> u64 {
    let (mut hash, file) = (Xxh3::new(), &binary.code);
    hash.update(binary.identity().as_bytes());
    for section in file.sections.iter().filter(|it| it.is_alloc() && !it.is_executable()) {
        hash.update(file.stored(section).unwrap_or_default());
    }
    hash.digest()
}

pub fn name_keys(binary: &Binary) -> Vec<u32> {
    let names = binary.symbols().symbols.into_iter().flat_map(|symbol| symbol.names);
    names.map(|name| name_key(&name)).sorted_unstable().dedup().collect()
}

/// A hash of a name's last segment, so `kernel::fs::read`, `fs::read` and the symbol have one key.
pub fn name_key(name: &str) -> u32 {
    xxh3_64(demangle(name).rsplit("::").next().unwrap_or_default().as_bytes()) as u32
}
