//! Makes an ELF of a list of symbols: `System.map`, `/proc/kallsyms`, or what `nm` prints.
//!
//! A list has no code, so that comes from the booted image. The targets of the image's calls show
//! how far the list's addresses are shifted, and that the list is from the same build.

use std::cmp::Reverse;
use std::ops::Range;
use std::path::Path;

use goblin::elf::section_header::SHF_ALLOC;
use goblin::elf::sym::{STB_GLOBAL, STB_LOCAL, STT_FUNC, STT_NOTYPE};
use itertools::Itertools;
use qperf_format::arch::{self, Arch};
use rustc_hash::FxHashSet;

use super::boot_image::unwrapped;
use crate::decode::{Decoders, Flow, Listing};
use crate::error::{Error, Flaw};
use crate::files::{CODE, ET_CONVERTED, ElfBuilder, ElfFile, NewSection, holds_code};

/// How much of an image is decoded to collect call targets.
const DECODED_BYTES: usize = 1 << 20;
/// With fewer call targets than this, a match would prove nothing.
const FEWEST_TARGETS: usize = 3;
/// Linux for x86 has such a symbol before every function, so a wrong shift would match these too.
const PADDING: &str = "__pfx_";
/// The symbols at which Linux's code ends. In a list without data symbols, nothing else shows that.
const ENDS_OF_CODE: [&str; 2] = ["_etext", "_einittext"];
/// Linux's tables for unwinding, which an image without sections has between these symbols.
const TABLES: [[&str; 3]; 2] = [
    [".orc_unwind_ip", "__start_orc_unwind_ip", "__stop_orc_unwind_ip"],
    [".orc_unwind", "__start_orc_unwind", "__stop_orc_unwind"],
];

struct ListedSymbol<'a> {
    address: u64,
    kind: char,
    name: &'a str,
}

impl ListedSymbol<'_> {
    fn is_code(&self) -> bool {
        "tTwW".contains(self.kind)
    }
}

pub struct SymbolList<'a>(Vec<ListedSymbol<'a>>);

impl<'a> SymbolList<'a> {
    /// Parses lines of `ADDRESS TYPE NAME`. Skips console noise, and lines that end in `[module]`.
    pub fn parse(text: &'a str) -> Option<Self> {
        let symbols = text.trim_start_matches('\u{feff}').lines().filter_map(|line| {
            let [address, kind, name] = *Vec::from_iter(line.split_whitespace()) else {
                return None;
            };
            let address = u64::from_str_radix(address, 16).ok()?;
            Some(ListedSymbol { address, kind: kind.parse().ok()?, name })
        });
        let symbols = Vec::from_iter(symbols.sorted_by_key(|it| it.address));
        symbols.iter().any(ListedSymbol::is_code).then_some(Self(symbols))
    }

    /// An ELF with these symbols and the image's code.
    pub fn to_elf(&self, path: &Path, image: Option<&Path>) -> Result<ElfFile, Error> {
        let unusable = |flaw| Error::unusable(path, flaw);
        if self.0.iter().all(|it| it.address == 0) {
            return Err(unusable(Flaw::HiddenAddresses));
        }
        let image = image.ok_or_else(|| unusable(Flaw::ListWithoutImage))?;
        let kernel = unwrapped(image)?;
        let file;
        let fitted = if kernel.starts_with(goblin::elf::header::ELFMAG) {
            file = ElfFile::parse(image, kernel)?;
            self.fit_elf(&file)
        } else {
            self.fit_raw_image(&kernel)
        };
        let (mut elf, shift) = fitted.ok_or_else(|| unusable(Flaw::ListMismatch(image.into())))?;
        for symbol in &self.0 {
            let binding = if symbol.kind.is_uppercase() { STB_GLOBAL } else { STB_LOCAL };
            let kind = if symbol.is_code() { STT_FUNC } else { STT_NOTYPE };
            let address = symbol.address.wrapping_sub(shift);
            elf.add_symbol(symbol.name.as_bytes(), address, 0, binding << 4 | kind);
        }
        elf.finish(path)
    }

    /// Copies an ELF's sections. Also returns how far the list's addresses are above the ELF's.
    fn fit_elf<'b>(&self, file: &'b ElfFile) -> Option<(ElfBuilder<'b>, u64)> {
        let largest = file.code_sections().max_by_key(|section| section.sh_size)?;
        let shift = self.shift(file.arch, largest.sh_addr, file.stored(largest)?)?;
        let mut elf =
            ElfBuilder { entry: file.header.e_entry, ..ElfBuilder::new(file.arch, ET_CONVERTED) };
        for section in file.sections.iter().filter(|section| section.is_alloc()) {
            let Some(bytes) = file.stored(section) else { continue };
            let flags = if holds_code(section) { CODE } else { SHF_ALLOC };
            let new = NewSection::new(file.name_of(section), flags, section.sh_addr, bytes.into());
            let load_address = file.load_address_of(new.address);
            elf.sections.push(NewSection { load_address, ..new });
        }
        Some((elf, shift))
    }

    /// Splits a raw image into sections, for the first architecture whose calls match the list.
    fn fit_raw_image<'b>(&self, image: &'b [u8]) -> Option<(ElfBuilder<'b>, u64)> {
        let fit = |arch: &'static Arch| Some((arch, self.shift(arch, 0, image)?));
        let is_wide = self.0.iter().any(|it| u32::try_from(it.address).is_err());
        let (arch, base) =
            arch::ALL.into_iter().filter(|it| it.word == 8 || !is_wide).find_map(fit)?;
        let bytes = |addresses: &Range<u64>| {
            let offset =
                |address: u64| address.saturating_sub(base).min(image.len() as u64) as usize;
            image.get(offset(addresses.start)..offset(addresses.end)).unwrap_or_default()
        };
        let section = |name, flags, range: Range<u64>| {
            NewSection::new(name, flags, range.start.max(base), bytes(&range).into())
        };
        let mut elf = ElfBuilder { entry: base, ..ElfBuilder::new(arch, ET_CONVERTED) };
        elf.sections.extend(self.code_ranges().into_iter().map(|it| section(".text", CODE, it)));
        let address = |name| Some(self.0.iter().find(|it| it.name == name)?.address);
        for [name, start, end] in TABLES {
            let table = address(start).zip(address(end));
            elf.sections.extend(table.map(|(start, end)| section(name, SHF_ALLOC, start..end)));
        }
        elf.sections.push(section(".data", SHF_ALLOC, base..u64::MAX));
        Some((elf, 0))
    }

    fn code_ranges(&self) -> Vec<Range<u64>> {
        let (mut ranges, mut start) = (Vec::new(), None);
        for aliases in self.0.chunk_by(|one, other| one.address == other.address) {
            let is_end = aliases.iter().any(|it| ENDS_OF_CODE.contains(&it.name));
            if aliases.iter().any(ListedSymbol::is_code) && !is_end {
                start.get_or_insert(aliases[0].address);
            } else {
                ranges.extend(start.take().map(|start| start..aliases[0].address));
            }
        }
        ranges.extend(start.map(|start| start..u64::MAX));
        ranges
    }

    /// The offset that maps nearly all call targets in `code` to listed functions, if it is unique.
    fn shift(&self, arch: &Arch, start: u64, code: &[u8]) -> Option<u64> {
        let thumb_bits = arch.instruction_set_bits;
        let is_thumb = self.0.iter().any(|it| it.is_code() && it.address & thumb_bits != 0);
        let decoders = Decoders::plain(if is_thumb { &arch::CORTEX_M } else { arch });
        let listing = Listing::of(decoders, start, &code[..code.len().min(DECODED_BYTES)]);
        let calls = listing.instructions.iter().filter_map(|call| match call.flow {
            Flow::Call(Some(target)) if target != call.end => Some(target),
            _ => None,
        });
        let calls = calls.filter(|target| target.wrapping_sub(start) < code.len() as u64).counts();
        let most_called_first = calls.keys().sorted_by_key(|&it| (Reverse(calls[it]), *it));
        let targets = Vec::from_iter(most_called_first.copied());
        let starts = self.0.iter().filter(|it| it.is_code() && !it.name.starts_with(PADDING));
        let starts = FxHashSet::from_iter(starts.map(|it| it.address & !thumb_bits));
        // The most called target is surely a function, so each function gives a shift to try.
        let fits = |&shift: &u64| {
            are_nearly_all(&targets, |target| starts.contains(&target.wrapping_add(shift)))
        };
        let by_calls = || {
            starts
                .iter()
                .map(|start| start.wrapping_sub(targets[0]))
                .filter(fits)
                .exactly_one()
                .ok()
        };
        // A tiny kernel has too few calls to tell, but it runs where it was linked.
        let linked = if start == 0 { starts.iter().min().copied() } else { Some(0) };
        let by_ends =
            || linked.filter(|shift| fits(shift) && start_after_ends(&listing, &starts, *shift));
        (targets.len() >= FEWEST_TARGETS).then(by_calls).flatten().or_else(by_ends)
    }
}

/// Whether nearly all functions but the first start where other code has ended. Their `starts` are
/// `shift` above the listing's addresses.
fn start_after_ends(listing: &Listing, starts: &FxHashSet<u64>, shift: u64) -> bool {
    let follows_end = |start| {
        let Some(index) = listing.index_of(start) else { return false };
        // Padding has no effects.
        let is_padding = |&it: &usize| {
            listing.instructions[it].flow == Flow::Next && listing.effects(it).is_empty()
        };
        let last =
            (0..index).rev().find(|it| !is_padding(it)).map(|it| listing.instructions[it].flow);
        !matches!(last, Some(Flow::Next | Flow::Branch(_)))
    };
    let later = Vec::from_iter(starts.iter().sorted().skip(1).map(|it| it.wrapping_sub(shift)));
    later.len() >= FEWEST_TARGETS && are_nearly_all(&later, follows_end)
}

/// Whether nine in ten targets are functions, as data among the code decodes to stray calls. This
/// gives up as soon as the first few targets look bad, because nearly every shift is wrong.
fn are_nearly_all(targets: &[u64], is_function: impl Fn(u64) -> bool) -> bool {
    let mut misses = 0;
    targets.iter().enumerate().all(|(index, &target)| {
        misses += usize::from(!is_function(target));
        misses <= (index / 10 + 2).min(targets.len() / 10)
    })
}
