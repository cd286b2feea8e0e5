//! Split DWARF: the units that a compiler left in `.dwo` files, or that were packed into a `.dwp`.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use addr2line::gimli::{self, Dwarf, DwarfPackage, DwoId, LittleEndian, SectionId, Unit};
use rustc_hash::FxHashMap;

use super::dwarf::{DebugInfo, Slice, units};
use crate::files::{Binary, ET_CONVERTED, ElfBuilder, ElfFile, NewSection};

type SplitUnit<'a> = (Dwarf<Slice<'a>>, Unit<Slice<'a>>);

/// A `.dwp` package, or qperf's bundle of `.dwo` files, whose section names start with a unit's id.
pub struct SplitFile(ElfFile);

impl SplitFile {
    /// The path of the `.dwp` package for the ELF at `path`.
    pub fn path_beside(path: &Path) -> PathBuf {
        let mut name = path.as_os_str().to_owned();
        name.push(".dwp");
        name.into()
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0.bytes
    }

    pub(crate) fn sections(&self) -> SplitSections<'_> {
        let named = |section| Some((self.0.name_of(section), self.0.content_of(section)?));
        SplitSections(self.0.sections.iter().filter_map(named).collect())
    }
}

/// The binary's split DWARF as one file, if it has any: the `.dwp` package beside the binary, or
/// else a bundle of those `.dwo` files that still exist.
pub fn split_file(binary: &Binary) -> Option<SplitFile> {
    // Split units store their addresses in the binary's `.debug_addr`, so none exist without it.
    binary.content(SectionId::DebugAddr.name())?;
    let mut paths = binary.debug_path().into_iter().chain([binary.path()]);
    if let Some(package) = paths.find_map(|it| ElfFile::open(&SplitFile::path_beside(it)).ok()) {
        return Some(SplitFile(package));
    }
    let info = DebugInfo::unchecked(binary);
    let dwarf = info.dwarf();
    let mut bundle = ElfBuilder::new(binary.arch(), ET_CONVERTED);
    for unit in units(&dwarf) {
        let Some((id, file)) = unit.dwo_id.zip(open_dwo(binary, &dwarf, &unit)) else { continue };
        for section in file.sections.iter().filter(|it| file.name_of(it).ends_with(b".dwo")) {
            let name = [prefix(id).as_bytes(), file.name_of(section)].concat();
            let content = file.content_of(section).unwrap_or_default().into_owned();
            bundle.sections.push(NewSection::new(name, 0, 0, content.into()));
        }
    }
    (!bundle.sections.is_empty()).then(|| bundle.finish(binary.path()).ok().map(SplitFile))?
}

fn prefix(id: DwoId) -> String {
    format!("{:016x}", id.0)
}

/// Opens a unit's `.dwo` file where it was compiled, or else beside the binary.
fn open_dwo(binary: &Binary, dwarf: &Dwarf<Slice>, unit: &Unit<Slice>) -> Option<ElfFile> {
    let name = dwarf.attr_string(unit, unit.dwo_name().ok()??).ok()?.to_string_lossy().into_owned();
    let compiled_in = unit.comp_dir.map(|it| it.to_string_lossy().into_owned()).unwrap_or_default();
    let folder = binary.path().parent()?;
    let places = [
        Path::new(&compiled_in).join(&name),
        folder.join(&name),
        folder.join(Path::new(&name).file_name()?),
    ];
    places.iter().find_map(|path| ElfFile::open(path).ok())
}

#[derive(Default)]
pub struct SplitSections<'a>(FxHashMap<&'a [u8], Cow<'a, [u8]>>);

impl SplitSections<'_> {
    /// The split unit with this id, and its DWARF. A rebuilt unit has a new id and is not found.
    pub fn unit<'b>(&'b self, id: DwoId, parent: &Dwarf<Slice<'b>>) -> Option<SplitUnit<'b>> {
        let section = |prefix: &str, section: SectionId| {
            let name = format!("{prefix}{}", section.dwo_name().unwrap_or_default());
            let content = if name == prefix { None } else { self.0.get(name.as_bytes()) };
            Ok::<_, gimli::Error>(Slice::new(content.map_or(&[], |it| it), LittleEndian))
        };
        let dwarf = if self.0.contains_key(&b".debug_cu_index"[..]) {
            let package = DwarfPackage::load(|it| section("", it), Slice::new(&[], LittleEndian));
            package.ok()?.find_cu(id, parent).ok()??
        } else {
            let mut dwarf = Dwarf::load(|it| section(&prefix(id), it)).ok()?;
            dwarf.make_dwo(parent);
            dwarf
        };
        let unit = dwarf.unit(dwarf.units().next().ok()??).ok()?;
        (unit.dwo_id == Some(id)).then_some((dwarf, unit))
    }

    /// The split unit that a skeleton unit refers to, with the skeleton's base addresses.
    pub fn full_unit<'b>(
        &'b self,
        skeleton: &Unit<Slice<'b>>,
        parent: &Dwarf<Slice<'b>>,
    ) -> Option<SplitUnit<'b>> {
        let (dwarf, mut full) = self.unit(skeleton.dwo_id?, parent)?;
        full.copy_relocated_attributes(skeleton);
        Some((dwarf, full))
    }
}
