//! Finds a file by a page of its code, or by the name of a function.

use std::collections::BTreeSet;
use std::path::PathBuf;

use qperf_format::anchors::{ANCHOR_BYTES, Anchor, AnchorIndex, Lead, key};
use qperf_format::arch::Arch;
use qperf_format::section::Section;
use rustc_hash::FxHashMap;

use super::entry::{Entry, Outline, name_key};
use super::scan::{Listed, Scan};
use super::selection::select;
use crate::convert::to_elf;
use crate::error::Error;
use crate::files::{Binary, Bytes, Depth, name_of};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct FileNumber(u32);

struct File {
    path: PathBuf,
    name: String,
    outline: Outline,
}

pub struct Catalog {
    files: Vec<File>,
    index: AnchorIndex,
    openings: Vec<(FileNumber, Section)>,
    /// By build id, with the keys of their names.
    debug_files: FxHashMap<String, (PathBuf, Vec<u32>)>,
    /// Each file that was left out for a fault, with that fault.
    pub unusable: Vec<(PathBuf, String)>,
}

impl Catalog {
    /// The files for a guest of this architecture, apart from those that the user named.
    pub fn new(scan: Scan, arch: &Arch, named: &[Binary]) -> Self {
        let (mut files, mut debug_files, mut unusable) =
            (Vec::new(), FxHashMap::default(), Vec::new());
        for Listed { path, relative, entry } in scan.files {
            match entry {
                Entry::Code(outline) if outline.arch == arch.name => {
                    files.push(File { path, name: relative.to_string_lossy().into(), outline });
                }
                Entry::Code(other) => unusable.push((path, format!("it is for {}", other.arch))),
                Entry::Debug { build_id, names } => {
                    drop(debug_files.insert(build_id, (path, names)))
                }
                Entry::Unusable(flaw) => unusable.push((path, flaw)),
                Entry::Other => {}
            }
        }
        let mut is_used =
            select(&Vec::from_iter(files.iter().map(|it| &it.outline)), named).into_iter();
        files.retain(|_| is_used.next() == Some(true));
        // A file goes by its path only if its name is not its own.
        let mut namesakes = FxHashMap::<_, usize>::default();
        for name in
            files.iter().map(|file| name_of(&file.path)).chain(named.iter().map(Binary::name))
        {
            *namesakes.entry(name).or_default() += 1;
        }
        for file in files.iter_mut().filter(|file| namesakes[&name_of(&file.path)] == 1) {
            file.name = name_of(&file.path);
        }
        let anchors = Vec::from_iter(files.iter().map(|file| anchors(&file.outline)));
        let index = AnchorIndex::new(&Vec::from_iter((0..).zip(anchors.iter().map(Vec::as_slice))));
        let openings = (0..).zip(&mut files).flat_map(|(number, file)| {
            let section = |(bytes, loose)| Section { bytes, loose, ..Section::default() };
            file.outline.openings.drain(..).map(move |it| (FileNumber(number), section(it)))
        });
        let openings = openings.collect();
        Self { files, index, openings, debug_files, unusable }
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    pub fn name(&self, file: FileNumber) -> &str {
        &self.files[file.0 as usize].name
    }

    pub fn open(&self, file: FileNumber) -> Result<Binary, Error> {
        let path = &self.files[file.0 as usize].path;
        let code = to_elf(path, Bytes::open(path)?, None, Depth::Whole)?;
        let mut binary = Binary { code, debug: None };
        self.add_debug_file(&mut binary);
        Ok(binary)
    }

    pub fn add_debug_file(&self, binary: &mut Binary) {
        if !binary.has_dwarf() {
            let listed =
                binary.build_id().and_then(|id| Some(self.debug_files.get(&id)?.0.clone()));
            binary.add_debug_file(listed.into_iter());
        }
        if !binary.has_dwarf() {
            binary.add_debug_file(binary.debug_file_candidates());
        }
    }

    /// The files that very likely have code in a page with these bytes.
    pub fn with_page(&self, page: &[u8]) -> BTreeSet<FileNumber> {
        let mut leads = self.index.leads(page, 0..page.len());
        leads.dedup_by_key(|lead| (lead.file, lead.linked));
        leads.retain(|lead| is_borne_out(&self.files[lead.file as usize].outline, lead, page));
        let opened = self.openings.iter().filter(|(_, section)| section.matches(0, page));
        leads
            .iter()
            .map(|lead| FileNumber(lead.file))
            .chain(opened.map(|&(file, _)| file))
            .collect()
    }

    /// The files that very likely have a function of this name.
    pub fn with_function(&self, name: &str) -> impl Iterator<Item = FileNumber> {
        let key = name_key(name);
        let has_it = move |File { outline, .. }: &File| {
            let debug = outline.build_id.as_ref().and_then(|id| self.debug_files.get(id));
            debug
                .map(|(_, names)| names)
                .into_iter()
                .chain([&outline.names])
                .any(|it| it.binary_search(&key).is_ok())
        };
        (0..)
            .zip(&self.files)
            .filter(move |(_, file)| has_it(file))
            .map(|(number, _)| FileNumber(number))
    }
}

fn anchors(outline: &Outline) -> Vec<Anchor> {
    let all = outline.stretches.iter().flat_map(|stretch| {
        stretch
            .anchors
            .iter()
            .map(|&(offset, key)| Anchor { key, address: stretch.start + u64::from(offset) })
    });
    all.collect()
}

/// Whether the page has all the anchors that some stretches would put there, and more than one.
fn is_borne_out(outline: &Outline, lead: &Lead, page: &[u8]) -> bool {
    let found = outline.stretches.iter().map(|stretch| {
        let position = |&(offset, _): &(u32, u32)| {
            (stretch.start + u64::from(offset)).wrapping_sub(lead.linked).cast_signed()
        };
        let ahead = &stretch.anchors[stretch.anchors.partition_point(|it| position(it) < 0)..];
        let inside = &ahead
            [..ahead.partition_point(|it| position(it) <= (page.len() - ANCHOR_BYTES) as i64)];
        let are_all_there =
            inside.iter().all(|it| key(&page[position(it) as usize..]) == Some(it.1));
        if are_all_there { inside.len() } else { 0 }
    });
    let total: usize = outline.stretches.iter().map(|stretch| stretch.anchors.len()).sum();
    found.sum::<usize>() >= total.min(2)
}
