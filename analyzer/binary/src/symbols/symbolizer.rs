//! Gives addresses their functions, inlined callers and source lines.

use addr2line::{Context, gimli};

use super::dwarf::{DebugInfo, Slice};
use crate::files::{Binary, Symbol};

/// A linker leaves the debug information of functions that it discarded at address zero, where
/// it overlaps real code in firmware. No function is so long that it would reach past this.
const DISCARDED_CODE_END: u64 = 1 << 20;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SourceFrame {
    /// The function's name, still mangled.
    pub name: String,
    pub file: Option<String>,
    pub line: Option<u32>,
}

/// Calls `each` with every address's tag, its frames (outermost first, none if it has no name), and
/// whether it is a function's first instruction. Returns whether any DWARF was broken.
pub fn symbolize<T>(
    binary: &Binary,
    addresses: Vec<(u64, T)>,
    mut each: impl FnMut(T, &[SourceFrame], bool),
) -> bool {
    let (symbols, info) = (binary.symbols(), DebugInfo::load(binary));
    let mut is_damaged = info.is_damaged;
    let mut described = vec![Vec::new(); addresses.len()];
    for context in info.batches().map(Context::from_dwarf) {
        let Ok(context) = context.inspect_err(|_| is_damaged = true) else { continue };
        let wanted = addresses.iter().zip(&mut described).filter(|(_, frames)| frames.is_empty());
        for (&(address, _), frames) in wanted {
            let found = dwarf_frames(&context, address);
            is_damaged |= found.is_err();
            *frames = found.unwrap_or_default();
        }
    }
    for ((address, tag), mut frames) in addresses.into_iter().zip(described) {
        let symbol = symbols.at(address);
        if let Some(symbol) = symbol {
            name_outermost(&mut frames, symbol);
        }
        frames.retain(|frame| !frame.name.is_empty());
        each(tag, &frames, symbol.is_some_and(|symbol| symbol.start == address));
    }
    is_damaged
}

fn dwarf_frames(context: &Context<Slice>, address: u64) -> gimli::Result<Vec<SourceFrame>> {
    let mut found = context.find_frames(address).skip_all_loads()?;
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

/// Names the outermost frame after the symbol, because DWARF may have a short name or none. Where
/// the symbol has several names, the one that DWARF uses is taken.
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
