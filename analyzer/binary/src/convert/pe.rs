//! Converts a PE/COFF image, as UEFI runs, into an ELF. Names come from the image's COFF symbols or
//! DWARF, or from a PDB file.

use std::fs::File;
use std::path::Path;

use goblin::elf::section_header::SHF_ALLOC;
use goblin::elf::sym::{STB_GLOBAL, STT_FUNC, STT_NOTYPE};
use goblin::pe::options::ParseOptions;
use goblin::pe::relocation::{IMAGE_REL_BASED_ABSOLUTE, IMAGE_REL_BASED_HIGHLOW};
use goblin::pe::section_table::{IMAGE_SCN_MEM_EXECUTE, SectionTable};
use goblin::pe::symbol::IMAGE_SYM_DTYPE_FUNCTION;
use goblin::pe::{PE, header};
use pdb2::{FallibleIterator, PDB, SymbolData};
use qperf_format::arch::{self, Arch, ArchId};

use crate::error::{Error, Flaw};
use crate::files::{CODE, ET_CONVERTED, ElfBuilder, ElfFile, NewSection};

const FUNCTION: u8 = STB_GLOBAL << 4 | STT_FUNC;

pub fn convert(path: &Path, bytes: &[u8]) -> Result<ElfFile, Error> {
    let mut options = ParseOptions::default();
    options.parse_attribute_certificates = false;
    let damaged = |error| Error::unusable(path, error);
    let image = PE::parse_with_opts(bytes, &options).map_err(damaged)?;
    let arch = architecture(&image).map_err(|flaw| Error::unusable(path, flaw))?;
    // Unwinding stops at an entry point, but firmware calls this one, so the ELF is given none.
    let mut elf = ElfBuilder::new(arch, ET_CONVERTED);
    for section in &image.sections {
        let section = convert_section(image.image_base, section, bytes);
        elf.sections.push(section.ok_or_else(|| Error::damaged(path, "a section is truncated"))?);
    }
    for block in image.relocation_data.iter().flat_map(|data| data.blocks()).flatten() {
        for word in block.words().flatten() {
            let length = match word.reloc_type().into() {
                // This type only pads a block.
                IMAGE_REL_BASED_ABSOLUTE => continue,
                IMAGE_REL_BASED_HIGHLOW => 4,
                _ => 8,
            };
            let offset = u64::from(block.rva) + u64::from(word.offset());
            let start = image.image_base.wrapping_add(offset);
            elf.patchable.push(start..start.saturating_add(length));
        }
    }
    add_coff_symbols(&image, bytes, &mut elf).map_err(damaged)?;
    if let Some(pdb) = find_pdb(path, &image) {
        let added = add_pdb_symbols(pdb, image.image_base, &mut elf);
        added.map_err(|error| Error::damaged(path, &format!("its PDB file: {error}")))?;
    }
    if elf.symbols.is_empty() && !elf.sections.iter().any(|it| it.name == b".debug_info") {
        return Err(Error::unusable(path, Flaw::Nameless));
    }
    elf.finish(path)
}

fn architecture(image: &PE) -> Result<&'static Arch, Flaw> {
    let machine_of = |arch: &Arch| match arch.id {
        ArchId::X86_64 => Some(header::COFF_MACHINE_X86_64),
        ArchId::I386 => Some(header::COFF_MACHINE_X86),
        ArchId::Aarch64 => Some(header::COFF_MACHINE_ARM64),
        ArchId::Riscv64 => Some(header::COFF_MACHINE_RISCV64),
        ArchId::Riscv32 => Some(header::COFF_MACHINE_RISCV32),
        ArchId::Loongarch64 => Some(header::COFF_MACHINE_LOONGARCH64),
        ArchId::CortexM | ArchId::Arm => None,
    };
    let (machine, bits) = (image.header.coff_header.machine, if image.is_64 { 64 } else { 32 });
    let arch = arch::ALL.into_iter().find(|arch| machine_of(arch) == Some(machine));
    arch.ok_or(Flaw::OtherArchitecture { bits, machine: header::machine_to_str(machine) })
}

fn convert_section<'a>(base: u64, header: &SectionTable, file: &'a [u8]) -> Option<NewSection<'a>> {
    let length = header.size_of_raw_data.min(header.virtual_size) as usize;
    let content = file.get(header.pointer_to_raw_data as usize..)?.get(..length)?;
    let address = base.checked_add(header.virtual_address.into())?;
    // A linker that writes no string table truncates names to eight bytes.
    let name = header.name().unwrap_or_default();
    let name = if name == ".eh_fram" { ".eh_frame" } else { name };
    let flags = match header.characteristics & IMAGE_SCN_MEM_EXECUTE {
        _ if name.starts_with(".debug_") => 0,
        0 => SHF_ALLOC,
        _ => CODE,
    };
    Some(NewSection::new(name, flags, address, content.into()))
}

fn add_coff_symbols(image: &PE, bytes: &[u8], elf: &mut ElfBuilder) -> goblin::error::Result<()> {
    let coff = &image.header.coff_header;
    let (Some(symbols), Some(strings)) = (coff.symbols(bytes)?, coff.strings(bytes)?) else {
        return Ok(());
    };
    for (_, _, symbol) in symbols.iter() {
        let index = usize::try_from(symbol.section_number).ok().and_then(|it| it.checked_sub(1));
        let name = symbol.name(&strings)?;
        if let Some(section) = index.and_then(|it| elf.sections.get(it))
            && !name.starts_with('.')
        {
            let is_function = symbol.derived_type() == IMAGE_SYM_DTYPE_FUNCTION;
            let info = if is_function { FUNCTION } else { STT_NOTYPE };
            let address = section.address.wrapping_add(symbol.value.into());
            elf.add_symbol(name.as_bytes(), address, 0, info);
        }
    }
    Ok(())
}

/// The PDB file of this very build, beside the image or at the path that the image states.
fn find_pdb(path: &Path, image: &PE) -> Option<PDB<'static, File>> {
    let link = image.debug_data.as_ref()?.codeview_pdb70_debug_info?;
    let stated = String::from_utf8_lossy(link.filename).trim_end_matches('\0').replace('\\', "/");
    let beside = path.with_file_name(Path::new(&stated).file_name()?);
    [beside, path.with_extension("pdb"), stated.into()].iter().find_map(|path| {
        let mut pdb = PDB::open(File::open(path).ok()?).ok()?;
        (pdb.pdb_information().ok()?.guid.to_bytes_le() == link.signature).then_some(pdb)
    })
}

fn add_pdb_symbols(mut pdb: PDB<File>, base: u64, elf: &mut ElfBuilder) -> pdb2::Result<()> {
    let addresses = pdb.address_map()?;
    let mut add = |symbol: pdb2::Symbol| {
        let (name, offset, size) = match symbol.parse() {
            Ok(SymbolData::Public(it)) if it.function => (it.name, it.offset, 0),
            Ok(SymbolData::Procedure(it)) => (it.name, it.offset, it.len),
            _ => return Ok(()),
        };
        if let Some(offset) = offset.to_rva(&addresses) {
            let address = base.wrapping_add(offset.0.into());
            elf.add_symbol(name.as_bytes(), address, size.into(), FUNCTION);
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
