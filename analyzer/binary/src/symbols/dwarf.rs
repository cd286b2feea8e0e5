//! Loads DWARF in batches of compile units, to bound memory. A broken unit is left out, so that
//! the others can still be read.

use std::borrow::Cow;
use std::convert::Infallible;

use addr2line::gimli::{self, DebugInfoOffset, DwarfSections, LittleEndian, SectionId};

use crate::files::Binary;

pub type Slice<'a> = gimli::EndianSlice<'a, LittleEndian>;

/// addr2line caches all that it parses, so it gets about this much of `.debug_info` at a time.
const BATCH_BYTES: usize = 16 << 20;

pub struct DebugInfo<'a> {
    sections: DwarfSections<Cow<'a, [u8]>>,
    /// `.debug_info` with the broken units emptied, if any are.
    repaired: Option<Vec<u8>>,
    /// Where in `.debug_info` each batch but the first starts.
    batch_starts: Vec<usize>,
}

impl<'a> DebugInfo<'a> {
    pub fn load(binary: &'a Binary) -> Self {
        let mut info = Self::unchecked(binary);
        (info.repaired, info.batch_starts) = check_units(&info.dwarf());
        info
    }

    /// Loads the DWARF without checking each unit, for a caller that skips broken units itself.
    pub fn unchecked(binary: &'a Binary) -> Self {
        Self::without(
            binary,
            &[SectionId::DebugLoc, SectionId::DebugLocLists, SectionId::DebugMacro],
        )
    }

    /// Like `unchecked`, with the lists of where variables are. Those are large, and may need unpacking.
    pub fn with_locations(binary: &'a Binary) -> Self {
        Self::without(binary, &[SectionId::DebugMacro])
    }

    fn without(binary: &'a Binary, unwanted: &[SectionId]) -> Self {
        let content = |id: SectionId| {
            Some(id).filter(|id| !unwanted.contains(id)).and_then(|id| binary.content(id.name()))
        };
        let load = |id| Ok::<_, Infallible>(content(id).map(|it| it.1).unwrap_or_default());
        let Ok(sections) = DwarfSections::load(load);
        Self { sections, repaired: None, batch_starts: Vec::new() }
    }

    pub fn is_damaged(&self) -> bool {
        self.repaired.is_some()
    }

    pub fn batches(&self) -> impl Iterator<Item = gimli::Dwarf<Slice<'_>>> {
        (0..=self.batch_starts.len()).map(|index| {
            let mut dwarf = self.dwarf();
            if !self.batch_starts.is_empty() {
                let units = gimli::Section::reader(&dwarf.debug_info).slice();
                let start = index.checked_sub(1).map_or(0, |before| self.batch_starts[before]);
                let end = self.batch_starts.get(index).copied().unwrap_or(units.len());
                dwarf.debug_info = Slice::new(&units[start..end], LittleEndian).into();
                // `.debug_aranges` has offsets into all of `.debug_info`, which are wrong for a
                // batch. It can go, because each unit states its own ranges too.
                dwarf.debug_aranges = Slice::new(&[], LittleEndian).into();
            }
            dwarf
        })
    }

    pub fn dwarf(&self) -> gimli::Dwarf<Slice<'_>> {
        let mut dwarf = self.sections.borrow(|content| Slice::new(content, LittleEndian));
        if let Some(repaired) = &self.repaired {
            dwarf.debug_info = Slice::new(repaired, LittleEndian).into();
        }
        dwarf
    }
}

/// The compile units that can be parsed.
pub fn units<'a>(dwarf: &gimli::Dwarf<Slice<'a>>) -> impl Iterator<Item = gimli::Unit<Slice<'a>>> {
    dwarf.units().map_while(Result::ok).filter_map(|header| dwarf.unit(header).ok())
}

/// Replaces each broken unit by an empty unit of the same length, so that offsets stay valid. Also
/// finds where each batch starts. If any unit refers to another, all are one batch.
fn check_units(dwarf: &gimli::Dwarf<Slice>) -> (Option<Vec<u8>>, Vec<usize>) {
    /// A unit's body with version 4, the first abbreviations, 8-byte addresses, and no entry.
    const EMPTY_UNIT: [u8; 8] = [4, 0, 0, 0, 0, 0, 8, 0];
    let original = gimli::Section::reader(&dwarf.debug_info).slice();
    let mut repaired = None::<Vec<u8>>;
    let (mut batch_starts, mut is_interlinked) = (Vec::new(), false);
    let mut start = 0;
    while let Some(length) = original[start..].first_chunk() {
        let header = dwarf.debug_info.header_from_offset(DebugInfoOffset(start));
        let stated = u32::from_le_bytes(*length) as usize + 4;
        let end = start + header.as_ref().map_or(stated, |header| header.length_including_self());
        if start - batch_starts.last().unwrap_or(&0) >= BATCH_BYTES {
            batch_starts.push(start);
        }
        if let Ok(unit) = header.and_then(|header| parse_unit(dwarf, header)) {
            is_interlinked = is_interlinked || refers_to_others(&unit);
        } else {
            let repaired = repaired.get_or_insert_with(|| original.to_vec());
            match repaired.get_mut(start + 4..end).and_then(|body| body.first_chunk_mut()) {
                Some(body) => *body = EMPTY_UNIT,
                None => {
                    // The unit's length is wrong, so nothing shows where the next one starts.
                    repaired.truncate(start);
                    break;
                }
            }
        }
        start = end;
    }
    (repaired, if is_interlinked { Vec::new() } else { batch_starts })
}

fn refers_to_others(unit: &gimli::Unit<Slice>) -> bool {
    let abbreviations = (1..).map_while(|code| unit.abbreviations.get(code));
    abbreviations.flat_map(|it| it.attributes()).any(|it| it.form() == gimli::DW_FORM_ref_addr)
}

fn parse_unit<'a>(
    dwarf: &gimli::Dwarf<Slice<'a>>,
    header: gimli::UnitHeader<Slice<'a>>,
) -> gimli::Result<gimli::Unit<Slice<'a>>> {
    let unit = dwarf.unit(header)?;
    let mut ranges = dwarf.unit_ranges(&unit)?;
    while ranges.next()?.is_some() {}
    Ok(unit)
}
