//! PE/COFF images, which UEFI runs. Names come from COFF symbols, DWARF, or a PDB file.

use std::fs::File;
use std::path::Path;

use goblin::elf::section_header::SHF_ALLOC;
use goblin::elf::sym::{STB_GLOBAL, STT_FUNC, STT_NOTYPE};
use goblin::pe::options::ParseOptions;
use goblin::pe::section_table::{IMAGE_SCN_MEM_EXECUTE, SectionTable};
use goblin::pe::{PE, header};
use pdb2::{FallibleIterator, PDB, SymbolData};
use qperf_format::arch::{self, Arch};

use crate::error::{Error, Flaw};
use crate::files::{CODE, Draft, ET_CONVERTED, ElfFile, Part};

const FUNCTION: u8 = STB_GLOBAL << 4 | STT_FUNC;
const BASE_RELOCATION_PADDING: u8 = 0;
const BASE_RELOCATION_32_BITS: u8 = 3;

pub fn convert(path: &Path, bytes: &[u8]) -> Result<ElfFile, Error> {
    let mut options = ParseOptions::default();
    options.parse_attribute_certificates = false;
    let damaged = |error| Error::unusable(path, error);
    let image = PE::parse_with_opts(bytes, &options).map_err(damaged)?;
    let arch = architecture(&image).map_err(|flaw| Error::unusable(path, flaw))?;
    // The draft gets no entry point, as that would be a root, and firmware calls this one.
    let mut draft = Draft::new(arch, ET_CONVERTED);
    for section in &image.sections {
        let part = part(&image, section, bytes);
        draft.parts.push(part.ok_or_else(|| Error::damaged(path, "a section is cut short"))?);
    }
    for block in image.relocation_data.iter().flat_map(|data| data.blocks()).flatten() {
        for word in block.words().flatten().filter(|it| it.reloc_type() != BASE_RELOCATION_PADDING)
        {
            let start =
                image.image_base.wrapping_add(u64::from(block.rva) + u64::from(word.offset()));
            let length = if word.reloc_type() == BASE_RELOCATION_32_BITS { 4 } else { 8 };
            draft.loose.push(start..start.saturating_add(length));
        }
    }
    add_coff_symbols(&image, bytes, &mut draft).map_err(damaged)?;
    if let Some(pdb) = find_pdb(path, &image) {
        let added = add_pdb_symbols(pdb, image.image_base, &mut draft);
        added.map_err(|error| Error::damaged(path, &format!("its PDB file: {error}")))?;
    }
    if draft.labels.is_empty() && !draft.parts.iter().any(|part| part.name == b".debug_info") {
        return Err(Error::unusable(path, Flaw::Nameless));
    }
    draft.finish(path)
}

fn architecture(image: &PE) -> Result<&'static Arch, Flaw> {
    const LOONGARCH64: u16 = 0x6264;
    match image.header.coff_header.machine {
        header::COFF_MACHINE_X86_64 => Ok(&arch::X86_64),
        header::COFF_MACHINE_X86 => Ok(&arch::I386),
        header::COFF_MACHINE_ARM64 => Ok(&arch::AARCH64),
        header::COFF_MACHINE_RISCV64 => Ok(&arch::RISCV64),
        header::COFF_MACHINE_RISCV32 => Ok(&arch::RISCV32),
        LOONGARCH64 => Ok(&arch::LOONGARCH64),
        other => Err(Flaw::OtherArchitecture {
            bits: if image.is_64 { 64 } else { 32 },
            machine: header::machine_to_str(other),
        }),
    }
}

fn part<'a>(image: &PE, section: &SectionTable, bytes: &'a [u8]) -> Option<Part<'a>> {
    let length = section.size_of_raw_data.min(section.virtual_size) as usize;
    let content = bytes.get(section.pointer_to_raw_data as usize..)?.get(..length)?;
    let address = image.image_base.checked_add(section.virtual_address.into())?;
    // A linker that writes no string table cuts long names short.
    let name = section.name().unwrap_or_default();
    let name = if name == ".eh_fram" { ".eh_frame" } else { name };
    let flags = match section.characteristics & IMAGE_SCN_MEM_EXECUTE {
        _ if name.starts_with(".debug_") => 0,
        0 => SHF_ALLOC,
        _ => CODE,
    };
    Some(Part::new(name, flags, address, content.into()))
}

fn add_coff_symbols(image: &PE, bytes: &[u8], draft: &mut Draft) -> goblin::error::Result<()> {
    let coff = &image.header.coff_header;
    let (Some(symbols), Some(strings)) = (coff.symbols(bytes)?, coff.strings(bytes)?) else {
        return Ok(());
    };
    for (_, _, symbol) in symbols.iter() {
        let index = usize::try_from(symbol.section_number).ok().and_then(|it| it.checked_sub(1));
        let name = symbol.name(&strings)?;
        if let Some(part) =
            index.and_then(|it| draft.parts.get(it)).filter(|_| !name.starts_with('.'))
        {
            let info = if symbol.derived_type() == 2 { FUNCTION } else { STT_NOTYPE };
            let address = part.address.wrapping_add(symbol.value.into());
            draft.label(name.as_bytes().to_vec().into(), address, 0, info);
        }
    }
    Ok(())
}

/// The PDB file of this very build, where the image says or beside it.
fn find_pdb(path: &Path, image: &PE) -> Option<PDB<'static, File>> {
    let link = image.debug_data.as_ref()?.codeview_pdb70_debug_info?;
    let stated = String::from_utf8_lossy(link.filename).trim_end_matches('\0').replace('\\', "/");
    let beside = path.with_file_name(Path::new(&stated).file_name()?);
    [beside, path.with_extension("pdb"), stated.into()].iter().find_map(|path| {
        let mut pdb = PDB::open(File::open(path).ok()?).ok()?;
        (pdb.pdb_information().ok()?.guid.to_bytes_le() == link.signature).then_some(pdb)
    })
}

fn add_pdb_symbols(mut pdb: PDB<'static, File>, base: u64, draft: &mut Draft) -> pdb2::Result<()> {
    let addresses = pdb.address_map()?;
    let mut add = |symbol: pdb2::Symbol| {
        let (name, offset, size) = match symbol.parse() {
            Ok(SymbolData::Public(it)) if it.function => (it.name, it.offset, 0),
            Ok(SymbolData::Procedure(it)) => (it.name, it.offset, it.len),
            _ => return Ok(()),
        };
        if let Some(offset) = offset.to_rva(&addresses) {
            let address = base.wrapping_add(offset.0.into());
            draft.label(name.as_bytes().to_vec().into(), address, size.into(), FUNCTION);
        }
        Ok(())
    };
    pdb.global_symbols()?.iter().for_each(&mut add)?;
    let information = pdb.debug_information()?;
    let mut modules = information.modules()?;
    while let Some(module) = modules.next()? {
        if let Some(module) = pdb.module_info(&module)? {
            module.symbols()?.for_each(&mut add)?;
        }
    }
    Ok(())
}
