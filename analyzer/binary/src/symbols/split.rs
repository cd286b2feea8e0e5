//! Split DWARF: the units that a compiler left in `.dwo` files, or that were packed into a `.dwp`.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use addr2line::gimli::{self, Dwarf, DwarfPackage, DwoId, LittleEndian, SectionId, Unit};
use rustc_hash::FxHashMap;

use crate::files::{Binary, Draft, ET_CONVERTED, ElfFile, Part};

pub type Slice<'a> = gimli::EndianSlice<'a, LittleEndian>;

/// A `.dwp` package, or a bundle in which each section's name starts with the id of its unit.
pub struct SplitFile(ElfFile);

impl SplitFile {
    /// Where the package of the ELF at `path` is.
    pub fn path_beside(path: &Path) -> PathBuf {
        let mut name = path.as_os_str().to_owned();
        name.push(".dwp");
        name.into()
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0.bytes
    }

    /// The package beside the binary, or a bundle of those `.dwo` files that are still there.
    pub(super) fn find(binary: &Binary, dwarf: &Dwarf<Slice>) -> Option<Self> {
        let places = binary.debug_path().into_iter().chain([binary.path()]);
        if let Some(package) = places.map(Self::path_beside).find_map(|it| ElfFile::open(&it).ok())
        {
            return Some(Self(package));
        }
        let (mut bundle, mut headers) = (Draft::new(binary.arch(), ET_CONVERTED), dwarf.units());
        while let Ok(Some(header)) = headers.next() {
            let unit = dwarf.unit(header).ok();
            let Some((id, file)) = unit.and_then(|it| it.dwo_id.zip(open_dwo(binary, dwarf, &it)))
            else {
                continue;
            };
            for section in file.sections.iter().filter(|it| file.name_of(it).ends_with(b".dwo")) {
                let name = [prefix(id).as_bytes(), file.name_of(section)].concat();
                let content = file.content_of(section).unwrap_or_default().into_owned();
                bundle.parts.push(Part::new(name, 0, 0, content.into()));
            }
        }
        (!bundle.parts.is_empty()).then(|| bundle.finish(binary.path()).ok().map(Self))?
    }

    pub(crate) fn sections(&self) -> SplitSections<'_> {
        let sections = self.0.sections.iter();
        SplitSections(
            sections.filter_map(|it| Some((self.0.name_of(it), self.0.content_of(it)?))).collect(),
        )
    }
}

fn prefix(id: DwoId) -> String {
    format!("{:016x}", id.0)
}

/// It is where it was compiled, unless it has moved along with the binary.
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
    /// The DWARF with the unit of this id, and that unit. One from another build has another id.
    pub fn unit<'b>(
        &'b self,
        id: DwoId,
        parent: &Dwarf<Slice<'b>>,
    ) -> Option<(Dwarf<Slice<'b>>, Unit<Slice<'b>>)> {
        let section = |prefix: &str, section: SectionId| {
            let name = format!("{prefix}{}", section.dwo_name().unwrap_or_default());
            let content = self.0.get(name.as_bytes()).filter(|_| name != prefix);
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
        let unit =
            dwarf.unit(dwarf.units().next().ok()??).ok().filter(|it| it.dwo_id == Some(id))?;
        Some((dwarf, unit))
    }
}
