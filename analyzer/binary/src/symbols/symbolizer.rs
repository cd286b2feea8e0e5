//! Gives addresses their functions, inlined callers and source lines.

use std::sync::Arc;

use addr2line::{Context, LookupContinuation, LookupResult, gimli};

use super::dwarf::{DebugInfo, Slice};
use super::split::{SplitFile, SplitSections, split_file};
use crate::files::{Binary, Symbol};

/// A linker leaves the debug information of functions that it discarded at address zero, where
/// it overlaps real code in firmware. No discarded function is long enough to pass this address.
const DISCARDED_CODE_END: u64 = 1 << 20;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SourceFrame {
    /// The function's name, still mangled.
    pub name: String,
    pub file: Option<String>,
    pub line: Option<u32>,
}

/// What was found to be wrong with a file's DWARF.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct DwarfDefects {
    pub is_damaged: bool,
    /// Whether a `.dwo` file was missing, or from another build.
    pub lacks_split_units: bool,
    /// Whether a `.dwo` file gives every function a length of zero, as GCC's for RISC-V can.
    pub lacks_split_lengths: bool,
}

/// Calls `each` with every address's tag, frames and enclosing symbol. The frames come outermost
/// first, and an address without a name has none. Returns what was wrong with the DWARF.
pub fn symbolize<T>(
    binary: &Binary,
    addresses: Vec<(u64, T)>,
    mut each: impl FnMut(T, &[SourceFrame], Option<&Symbol>),
) -> DwarfDefects {
    let (symbols, info, split) = (binary.symbols(), DebugInfo::load(binary), split_file(binary));
    let split = split.as_ref().map(SplitFile::sections).unwrap_or_default();
    let mut defects = DwarfDefects { is_damaged: info.is_damaged(), ..DwarfDefects::default() };
    let mut described = vec![Vec::new(); addresses.len()];
    for context in info.batches().map(Context::from_dwarf) {
        let Ok(context) = context.inspect_err(|_| defects.is_damaged = true) else { continue };
        let wanted = addresses.iter().zip(&mut described).filter(|(_, frames)| frames.is_empty());
        for (&(address, _), frames) in wanted {
            let found = dwarf_frames(&context, &split, address, &mut defects);
            defects.is_damaged |= found.is_err();
            *frames = found.unwrap_or_default();
        }
    }
    for ((address, tag), mut frames) in addresses.into_iter().zip(described) {
        let symbol = symbols.at(address);
        if let Some(symbol) = symbol {
            name_outermost(&mut frames, symbol);
        }
        frames.retain(|frame| !frame.name.is_empty());
        each(tag, &frames, symbol);
    }
    defects
}

fn dwarf_frames<'a>(
    context: &Context<Slice<'a>>,
    split: &'a SplitSections,
    address: u64,
    defects: &mut DwarfDefects,
) -> gimli::Result<Vec<SourceFrame>> {
    let mut lookup = context.find_frames(address);
    let mut found = loop {
        match lookup {
            LookupResult::Output(found) => break found?,
            LookupResult::Load { load, continuation } => {
                let unit = split.unit(load.dwo_id, &load.parent);
                defects.lacks_split_units |= unit.is_none();
                defects.lacks_split_lengths |=
                    unit.as_ref().is_some_and(|(_, it)| lacks_lengths(it));
                lookup = continuation.resume(unit.map(|(dwarf, _)| Arc::new(dwarf)));
            }
        }
    };
    let mut frames = Vec::new();
    while let Some(frame) = found.next()? {
        let name = frame.function.map(|function| function.name.to_string_lossy().into_owned());
        frames.push(SourceFrame {
            name: name.unwrap_or_default(),
            file: frame.location.as_ref().and_then(|location| location.file).map(str::to_owned),
            line: frame.location.and_then(|location| location.line),
        });
    }
    frames.reverse();
    Ok(frames)
}

fn lacks_lengths(unit: &gimli::Unit<Slice>) -> bool {
    let mut entries = unit.entries();
    let lengths =
        std::iter::from_fn(|| Some(entries.next_dfs().ok()??.attr_value(gimli::DW_AT_high_pc)));
    let mut lengths = lengths.flatten().filter_map(|length| length.udata_value());
    lengths.next() == Some(0) && lengths.all(|length| length == 0)
}

/// Names the outermost frame after the symbol, because DWARF may have a short name or none. Of a
/// symbol's several names, this takes the name that DWARF uses.
fn name_outermost(frames: &mut Vec<SourceFrame>, symbol: &Symbol) {
    let described = frames.first().map_or("", |frame| &frame.name);
    let stem = described.split(['<', '{']).next().unwrap_or_default();
    let alias = symbol.names.iter().find(|name| *name == described);
    let is_same_function = symbol.names.iter().any(|name| name.contains(stem));
    if symbol.start < DISCARDED_CODE_END && !is_same_function {
        frames.clear();
    }
    if frames.is_empty() {
        frames.push(SourceFrame::default());
    }
    frames[0].name.clone_from(alias.unwrap_or(&symbol.names[0]));
}
