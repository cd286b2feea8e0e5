//! `System.map`, `/proc/kallsyms`, or what `nm` prints. A list has no code, so the image that is
//! booted gives that. The calls in it show where the list's addresses lie, and that they fit.

use std::ops::Range;
use std::path::Path;

use goblin::elf::section_header::SHF_ALLOC;
use goblin::elf::sym::{STB_GLOBAL, STB_LOCAL, STT_FUNC, STT_NOTYPE};
use qperf_format::arch::{self, Arch};
use rustc_hash::{FxHashMap, FxHashSet};

use super::boot_image::unwrapped;
use crate::decode::{Flow, Listing, Reader};
use crate::error::{Error, Flaw};
use crate::files::{CODE, Draft, ET_CONVERTED, ElfFile, Part, holds_code};

/// How much of an image is decoded for its calls.
const SURVEYED_BYTES: usize = 1 << 20;
const FEWEST_TARGETS: usize = 3;
/// Linux for x86 has such a symbol before every function, so a wrong shift would fit those.
const PADDING: &str = "__pfx_";
/// Where Linux's code ends. A list may have nothing but code, and then shows no other end.
const ENDS_OF_CODE: [&str; 2] = ["_etext", "_einittext"];
/// Linux's tables for unwinding, which an image without sections has between these symbols.
const TABLES: [[&str; 3]; 2] = [
    [".orc_unwind_ip", "__start_orc_unwind_ip", "__stop_orc_unwind_ip"],
    [".orc_unwind", "__start_orc_unwind", "__stop_orc_unwind"],
];

struct Line<'a> {
    address: u64,
    kind: char,
    name: &'a str,
}

impl Line<'_> {
    fn is_code(&self) -> bool {
        "tTwW".contains(self.kind)
    }
}

pub struct SymbolList<'a>(Vec<Line<'a>>);

impl<'a> SymbolList<'a> {
    /// Other lines are skipped, as a list may have been cut from a console. So are a module's.
    pub fn parse(text: &'a str) -> Option<Self> {
        let lines = text.trim_start_matches('\u{feff}').lines().filter_map(|line| {
            let [address, kind, name] = *Vec::from_iter(line.split_whitespace()) else {
                return None;
            };
            Some(Line {
                address: u64::from_str_radix(address, 16).ok()?,
                kind: kind.parse().ok()?,
                name,
            })
        });
        let mut lines = Vec::from_iter(lines);
        lines.sort_by_key(|line| line.address);
        lines.iter().any(Line::is_code).then_some(Self(lines))
    }

    /// An ELF with these symbols and the image's code.
    pub fn join(&self, path: &Path, image: Option<&Path>) -> Result<ElfFile, Error> {
        let refuse = |flaw| Error::unusable(path, flaw);
        if self.0.iter().all(|line| line.address == 0) {
            return Err(refuse(Flaw::HiddenAddresses));
        }
        let image = image.ok_or_else(|| refuse(Flaw::ListWithoutImage))?;
        let (kernel, elf) = (unwrapped(image)?, &mut None);
        let draft = match kernel.starts_with(goblin::elf::header::ELFMAG) {
            true => self.over_elf(elf.insert(ElfFile::parse(image, kernel)?)),
            false => return self.finish(self.over_raw(&kernel), path, image),
        };
        self.finish(draft, path, image)
    }

    fn finish(
        &self,
        fitted: Option<(Draft<'_>, u64)>,
        path: &Path,
        image: &Path,
    ) -> Result<ElfFile, Error> {
        let misfit = || Error::unusable(path, Flaw::ListOfAnother(image.into()));
        let (mut draft, shift) = fitted.ok_or_else(misfit)?;
        for line in &self.0 {
            let binding = if line.kind.is_uppercase() { STB_GLOBAL } else { STB_LOCAL };
            let kind = if line.is_code() { STT_FUNC } else { STT_NOTYPE };
            let name = line.name.as_bytes().to_vec();
            draft.label(name.into(), line.address.wrapping_sub(shift), 0, binding << 4 | kind);
        }
        draft.finish(path)
    }

    /// The draft without symbols, and how far the list's addresses are above its own.
    fn over_elf<'b>(&self, elf: &'b ElfFile) -> Option<(Draft<'b>, u64)> {
        let largest = elf.code_sections().max_by_key(|section| section.sh_size)?;
        let shift = self.shift(elf.arch, largest.sh_addr, elf.stored(largest)?)?;
        let mut draft = Draft { entry: elf.header.e_entry, ..Draft::new(elf.arch, ET_CONVERTED) };
        for section in elf.sections.iter().filter(|section| section.is_alloc()) {
            let Some(bytes) = elf.stored(section) else { continue };
            let flags = if holds_code(section) { CODE } else { SHF_ALLOC };
            let part = Part::new(elf.name_of(section), flags, section.sh_addr, bytes.into());
            draft.parts.push(Part { load_address: elf.load_address_of(part.address), ..part });
        }
        Some((draft, shift))
    }

    fn over_raw<'b>(&self, image: &'b [u8]) -> Option<(Draft<'b>, u64)> {
        let fit = |arch: &'static Arch| Some((arch, self.shift(arch, 0, image)?));
        let is_wide = self.0.iter().any(|line| u32::try_from(line.address).is_err());
        let (arch, base) =
            arch::ALL.into_iter().filter(|it| it.word == 8 || !is_wide).find_map(fit)?;
        let bytes = |addresses: &Range<u64>| {
            let offset =
                |address: u64| address.saturating_sub(base).min(image.len() as u64) as usize;
            image.get(offset(addresses.start)..offset(addresses.end)).unwrap_or_default()
        };
        let part = |name, flags, range: Range<u64>| {
            Part::new(name, flags, range.start.max(base), bytes(&range).into())
        };
        let mut draft = Draft { entry: base, ..Draft::new(arch, ET_CONVERTED) };
        draft.parts.extend(self.stretches_of_code().into_iter().map(|it| part(".text", CODE, it)));
        let address = |name| Some(self.0.iter().find(|line| line.name == name)?.address);
        for [name, start, end] in TABLES {
            let table = address(start).zip(address(end));
            draft.parts.extend(table.map(|(start, end)| part(name, SHF_ALLOC, start..end)));
        }
        draft.parts.push(part(".data", SHF_ALLOC, base..u64::MAX));
        Some((draft, 0))
    }

    fn stretches_of_code(&self) -> Vec<Range<u64>> {
        let (mut stretches, mut start) = (Vec::new(), None);
        for lines in self.0.chunk_by(|one, other| one.address == other.address) {
            let is_end = lines.iter().any(|line| ENDS_OF_CODE.contains(&line.name));
            if lines.iter().any(Line::is_code) && !is_end {
                start.get_or_insert(lines[0].address);
            } else {
                stretches.extend(start.take().map(|start| start..lines[0].address));
            }
        }
        stretches.extend(start.map(|start| start..u64::MAX));
        stretches
    }

    /// What must be added to the targets of the calls in `code` for nearly all to be functions.
    fn shift(&self, arch: &Arch, start: u64, code: &[u8]) -> Option<u64> {
        let is_thumb =
            |line: &Line| line.is_code() && line.address & arch.instruction_set_bits != 0;
        let reader =
            Reader::plain(if self.0.iter().any(is_thumb) { &arch::CORTEX_M } else { arch });
        let mut listing = Listing::default();
        listing.decode(reader, start, &code[..code.len().min(SURVEYED_BYTES)]);
        let mut calls = FxHashMap::<u64, usize>::default();
        for instruction in &listing.instructions {
            if let Flow::Call(Some(target)) = instruction.flow
                && target.wrapping_sub(start) < code.len() as u64
                && target != instruction.end
            {
                *calls.entry(target).or_default() += 1;
            }
        }
        let mut targets = Vec::from_iter(calls.keys().copied());
        targets.sort_unstable_by_key(|target| (std::cmp::Reverse(calls[target]), *target));
        let starts = self.0.iter().filter(|it| it.is_code() && !it.name.starts_with(PADDING));
        let starts = FxHashSet::from_iter(starts.map(|it| it.address & !arch.instruction_set_bits));
        let commonest = *targets.first().filter(|_| targets.len() >= FEWEST_TARGETS)?;
        let mut shifts =
            starts.iter().map(|start| start.wrapping_sub(commonest)).filter(|&shift| {
                are_nearly_all(&targets, |target| starts.contains(&target.wrapping_add(shift)))
            });
        shifts.next().filter(|_| shifts.next().is_none())
    }
}

/// One in ten may fail, as data among the code decodes to calls that lead nowhere. It gives up as
/// soon as the first few look bad, because nearly every shift is wrong.
fn are_nearly_all(targets: &[u64], is_function: impl Fn(u64) -> bool) -> bool {
    let mut misses = 0;
    targets.iter().enumerate().all(|(index, &target)| {
        misses += usize::from(!is_function(target));
        misses <= (index / 10 + 2).min(targets.len() / 10)
    })
}
