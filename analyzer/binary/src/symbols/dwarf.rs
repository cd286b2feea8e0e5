//! Loads DWARF in batches of compile units, to bound memory. A broken unit is left out, so that
//! the others can still be read.

use std::borrow::Cow;

use addr2line::gimli::{self, DebugInfoOffset, DwarfSections, LittleEndian, SectionId};

use super::split::{Slice, SplitFile};
use crate::files::Binary;

/// addr2line keeps what it parses of every unit, so it is given about this much at a time.
const BATCH_BYTES: usize = 16 << 20;

pub struct DebugInfo<'a> {
    sections: DwarfSections<Cow<'a, [u8]>>,
    /// `.debug_info` with the broken units emptied, if any are.
    mended: Option<Vec<u8>>,
    /// Where in `.debug_info` each batch but the first starts.
    cuts: Vec<usize>,
    pub is_damaged: bool,
}

impl<'a> DebugInfo<'a> {
    pub fn load(binary: &'a Binary) -> Self {
        let mut info = Self::unchecked(binary);
        (info.mended, info.cuts) = check_units(&info.dwarf());
        info.is_damaged = info.mended.is_some();
        info
    }

    /// For a reader that stops early, and minds no broken unit.
    pub fn unchecked(binary: &'a Binary) -> Self {
        let content = |id: SectionId| match id {
            SectionId::DebugLoc | SectionId::DebugLocLists | SectionId::DebugMacro => {
                Ok(Cow::default())
            }
            _ => Ok(binary.content(id.name()).map(|(_, content)| content).unwrap_or_default()),
        };
        let Ok::<_, std::convert::Infallible>(sections) = DwarfSections::load(content);
        Self { sections, mended: None, cuts: Vec::new(), is_damaged: false }
    }

    pub fn batches(&self) -> impl Iterator<Item = gimli::Dwarf<Slice<'_>>> {
        (0..=self.cuts.len()).map(|index| {
            let mut dwarf = self.dwarf();
            if !self.cuts.is_empty() {
                let units = gimli::Section::reader(&dwarf.debug_info).slice();
                let start = index.checked_sub(1).map_or(0, |before| self.cuts[before]);
                let end = self.cuts.get(index).copied().unwrap_or(units.len());
                dwarf.debug_info = Slice::new(&units[start..end], LittleEndian).into();
                // `.debug_aranges` holds offsets into all of `.debug_info`, which are wrong for a
                // batch. It can go, because each unit states its own ranges too.
                dwarf.debug_aranges = Slice::new(&[], LittleEndian).into();
            }
            dwarf
        })
    }

    pub fn dwarf(&self) -> gimli::Dwarf<Slice<'_>> {
        let mut dwarf = self.sections.borrow(|content| Slice::new(content, LittleEndian));
        if let Some(mended) = &self.mended {
            dwarf.debug_info = Slice::new(mended, LittleEndian).into();
        }
        dwarf
    }
}

/// The binary's split DWARF as one file, if it has any.
pub fn split_file(binary: &Binary) -> Option<SplitFile> {
    // Every split unit has its addresses there.
    binary.content(SectionId::DebugAddr.name())?;
    SplitFile::find(binary, &DebugInfo::unchecked(binary).dwarf())
}

/// Replaces each broken unit by an empty one of the same length, so that offsets still hold.
/// Also finds where each batch starts. If any unit refers to another, all are one batch.
fn check_units(dwarf: &gimli::Dwarf<Slice>) -> (Option<Vec<u8>>, Vec<usize>) {
    /// A unit's body with version 4, the first abbreviations, 8-byte addresses, and no entry.
    const EMPTY_UNIT: [u8; 8] = [4, 0, 0, 0, 0, 0, 8, 0];
    let original = gimli::Section::reader(&dwarf.debug_info).slice();
    let mut mended = None::<Vec<u8>>;
    let (mut cuts, mut is_interlinked) = (Vec::new(), false);
    let mut start = 0;
    while let Some(length) = original[start..].first_chunk() {
        let header = dwarf.debug_info.header_from_offset(DebugInfoOffset(start));
        let stated = u32::from_le_bytes(*length) as usize + 4;
        let end = start + header.as_ref().map_or(stated, |header| header.length_including_self());
        if start - cuts.last().unwrap_or(&0) >= BATCH_BYTES {
            cuts.push(start);
        }
        if let Ok(unit) = header.and_then(|header| checked(dwarf, header)) {
            is_interlinked = is_interlinked || refers_to_others(&unit);
        } else {
            let mended = mended.get_or_insert_with(|| original.to_vec());
            match mended.get_mut(start + 4..end).and_then(|body| body.first_chunk_mut()) {
                Some(body) => *body = EMPTY_UNIT,
                None => {
                    // The unit's length is wrong, so nothing shows where the next one starts.
                    mended.truncate(start);
                    break;
                }
            }
        }
        start = end;
    }
    (mended, if is_interlinked { Vec::new() } else { cuts })
}

fn refers_to_others(unit: &gimli::Unit<Slice>) -> bool {
    let abbreviations = (1..).map_while(|code| unit.abbreviations.get(code));
    abbreviations.flat_map(|it| it.attributes()).any(|it| it.form() == gimli::DW_FORM_ref_addr)
}

fn checked<'a>(
    dwarf: &gimli::Dwarf<Slice<'a>>,
    header: gimli::UnitHeader<Slice<'a>>,
) -> gimli::Result<gimli::Unit<Slice<'a>>> {
    let unit = dwarf.unit(header)?;
    let mut ranges = dwarf.unit_ranges(&unit)?;
    while ranges.next()?.is_some() {}
    Ok(unit)
}
