//! Finds a file under `--symbols` by the name of a function, or by a page of its code. A page is
//! looked up by its [anchors](qperf_format::anchors), which are hashes of short runs of bytes.

use std::collections::BTreeSet;
use std::path::PathBuf;

use itertools::Itertools;
use qperf_format::anchors::{ANCHOR_BYTES, Anchor, AnchorHit, AnchorIndex, key};
use qperf_format::arch::Arch;
use qperf_format::section::Section;
use rustc_hash::FxHashMap;

use super::scan::{Scan, ScannedFile};
use super::selection::select;
use super::summary::{CodeSummary, FileSummary, name_key};
use crate::error::Error;
use crate::files::{Binary, name_of};

/// A file's index in the catalog.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct FileNumber(u32);

struct CatalogFile {
    path: PathBuf,
    name: String,
    code: CodeSummary,
}

pub struct Catalog {
    files: Vec<CatalogFile>,
    index: AnchorIndex,
    /// Page-aligned sections with too few anchors, which are compared with every page.
    unanchored: Vec<(FileNumber, Section)>,
    /// The path of each debug file and the [`name_key`]s of its functions, by build id.
    debug_files: FxHashMap<String, (PathBuf, Vec<u32>)>,
    /// Each file that cannot be used, with the reason.
    pub unusable: Vec<(PathBuf, String)>,
}

impl Catalog {
    /// Collects the files for a guest of this architecture, except those that the user `named`.
    pub fn new(scan: Scan, arch: &Arch, named: &[Binary]) -> Self {
        let (mut files, mut unusable) = (Vec::new(), Vec::new());
        let mut debug_files = FxHashMap::default();
        for ScannedFile { path, relative, summary, .. } in scan.files {
            match summary {
                FileSummary::Code(code) if code.arch == arch.name => {
                    files.push(CatalogFile { path, name: relative.to_string_lossy().into(), code });
                }
                FileSummary::Code(other) => {
                    unusable.push((path, format!("it is for {}", other.arch)))
                }
                FileSummary::Debug { build_id, names } => {
                    _ = debug_files.insert(build_id, (path, names))
                }
                FileSummary::Unusable(flaw) => unusable.push((path, flaw)),
                FileSummary::Other => {}
            }
        }
        let mut is_used =
            select(&Vec::from_iter(files.iter().map(|it| &it.code)), named).into_iter();
        files.retain(|_| is_used.next() == Some(true));
        // Reports show a file's relative path only if another file has the same name.
        let paths = files.iter().map(|file| &*file.path).chain(named.iter().map(Binary::path));
        let name_counts = paths.counts_by(name_of);
        let (mut anchors, mut unanchored) = (Vec::new(), Vec::new());
        for (number, file) in (0..).zip(&mut files) {
            if name_counts[&name_of(&file.path)] == 1 {
                file.name = name_of(&file.path);
            }
            anchors.push((number, all_anchors(&file.code)));
            for (bytes, patchable) in file.code.unanchored.drain(..) {
                let section = Section { bytes, patchable, ..Section::default() };
                unanchored.push((FileNumber(number), section));
            }
        }
        Self { files, index: AnchorIndex::new(&anchors), unanchored, debug_files, unusable }
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    pub fn name(&self, file: FileNumber) -> &str {
        &self.files[file.0 as usize].name
    }

    pub fn open(&self, file: FileNumber) -> Result<Binary, Error> {
        let mut binary = Binary::open(&self.files[file.0 as usize].path, None)?;
        self.add_debug_file(&mut binary);
        Ok(binary)
    }

    /// Attaches a debug file to `binary`, preferring the one in the catalog with its build id.
    pub fn add_debug_file(&self, binary: &mut Binary) {
        let listed = binary.build_id().and_then(|id| self.debug_files.get(&id));
        binary.find_debug_file(listed.map(|(path, _)| path.clone()));
    }

    /// The files that very likely have code in a page with these bytes.
    pub fn with_page(&self, page: &[u8]) -> BTreeSet<FileNumber> {
        let mut hits = self.index.hits(page, 0..page.len());
        hits.dedup_by_key(|hit| (hit.file, hit.linked));
        hits.retain(|hit| is_confirmed(&self.files[hit.file as usize].code, hit, page));
        let compared = self.unanchored.iter().filter(|(_, section)| section.matches(0, page));
        hits.iter().map(|hit| FileNumber(hit.file)).chain(compared.map(|it| it.0)).collect()
    }

    /// The files that very likely have a function of this name.
    pub fn with_function(&self, name: &str) -> impl Iterator<Item = FileNumber> {
        let key = name_key(name);
        (0..).zip(&self.files).filter_map(move |(number, CatalogFile { code, .. })| {
            let debug = code.build_id.as_ref().and_then(|id| self.debug_files.get(id));
            let has_key = |names: &[u32]| names.binary_search(&key).is_ok();
            let is_found = has_key(&code.names) || debug.is_some_and(|(_, names)| has_key(names));
            is_found.then_some(FileNumber(number))
        })
    }
}

fn all_anchors(code: &CodeSummary) -> Vec<Anchor> {
    let all = code.sections.iter().flat_map(|section| {
        let anchor = |&(offset, key)| Anchor { key, address: section.start + u64::from(offset) };
        section.anchors.iter().map(anchor)
    });
    all.collect()
}

/// Whether the page, at the address that `hit` implies, matches two of the file's anchors, or its
/// only one. A section's anchors count only if all of them that fall into the page match.
fn is_confirmed(code: &CodeSummary, hit: &AnchorHit, page: &[u8]) -> bool {
    let last = (page.len() - ANCHOR_BYTES) as i64;
    let found = code.sections.iter().map(|section| {
        let position = |&(offset, _): &(u32, u32)| {
            (section.start + u64::from(offset)).wrapping_sub(hit.linked).cast_signed()
        };
        let ahead = &section.anchors[section.anchors.partition_point(|it| position(it) < 0)..];
        let inside = &ahead[..ahead.partition_point(|it| position(it) <= last)];
        let is_there = |it: &(u32, u32)| key(&page[position(it) as usize..]) == Some(it.1);
        if inside.iter().all(is_there) { inside.len() } else { 0 }
    });
    let total: usize = code.sections.iter().map(|section| section.anchors.len()).sum();
    found.sum::<usize>() >= total.min(2)
}
