//! Finds the code of a unit's functions, and counts their entries. A *body* is a copy of a function
//! that is not inlined, and a *scope* is either a body or an inlined copy.

use std::collections::BTreeMap;
use std::ops::Range;

use addr2line::gimli::{self, AttributeValue, UnitOffset};

use super::declarations::{Declaration, Declarations, Die, OpenUnit, Position};
use crate::decode::Function;
use crate::files::{Binary, SymbolTable};

/// A binary, with how often the instruction at each address ran.
pub struct CountedCode<'a> {
    pub binary: &'a Binary,
    symbols: SymbolTable,
    sections: Vec<Range<u64>>,
    counts: &'a BTreeMap<u64, u64>,
}

impl<'a> CountedCode<'a> {
    pub fn new(binary: &'a Binary, counts: &'a BTreeMap<u64, u64>) -> Self {
        let sections = binary.code_ranges().into_iter();
        let sections = sections.map(|(start, bytes)| start..start + bytes.len() as u64).collect();
        Self { binary, symbols: binary.symbols(), sections, counts }
    }

    pub fn holds(&self, address: u64) -> bool {
        self.sections.iter().any(|section| section.contains(&address))
    }

    pub fn count_at(&self, address: u64) -> u64 {
        self.counts.get(&address).copied().unwrap_or(0)
    }

    pub fn starts_symbol(&self, address: u64) -> bool {
        self.symbols.at(address).is_some_and(|symbol| symbol.start == address)
    }

    /// Whether a function's code was linked. A linker moves the DWARF of a discarded function out of
    /// the code or to address zero, where only a symbol can tell it from a function that is there.
    fn is_linked(&self, code: &Range<u64>, stem: &[u8]) -> bool {
        let has_symbol = || {
            self.symbols.at(0).is_some_and(|symbol| {
                let stem = String::from_utf8_lossy(stem);
                symbol.end == code.end && symbol.names.iter().any(|name| name.contains(&*stem))
            })
        };
        self.holds(code.start) && (code.start != 0 || has_symbol())
    }

    /// How often the body at `start` was entered, or zero if the counts cannot tell. A piece that was
    /// split off a function has no entries, because the function's first part has counted them.
    pub fn entries_at(&self, start: u64) -> u64 {
        if self.count_at(start) == 0 || self.symbols.at(start).is_some_and(|it| it.is_piece()) {
            return 0;
        }
        let function = Function::at(self.binary, &self.symbols, start);
        function.entries(|address| self.count_at(address)).unwrap_or(0)
    }
}

pub struct Scope<'a> {
    pub declaration: Declaration<'a>,
    pub ranges: Vec<Range<u64>>,
}

pub struct Body<'a> {
    pub has_run: bool,
    /// The body itself, and then, only if it ran, the copies inlined there with the outer ones first.
    pub scopes: Vec<Scope<'a>>,
    /// The line of each inlined call, and an address at which its copy starts. LLVM's line table has
    /// no row for a line that only makes such a call. GCC's has, so this is empty for it.
    pub calls: Vec<(Position, u64)>,
}

/// The linked bodies of a unit. A broken unit is read up to its first error.
pub fn bodies<'a>(
    unit: &OpenUnit<'a>,
    code: &CountedCode,
    declarations: &mut Declarations<'a>,
) -> Vec<Body<'a>> {
    let mut walk = Walk { unit, code, declarations, bodies: Vec::new(), open: Vec::new() };
    _ = walk.read_entries();
    walk.bodies
}

/// An entry of a function or an inlined copy, whose children are being read.
#[derive(Clone, Copy)]
struct OpenEntry {
    depth: isize,
    function: Option<usize>,
    /// The index of the body that the entry is in, if the copies inlined there are needed.
    body: Option<usize>,
}

struct Walk<'a, 'b> {
    unit: &'b OpenUnit<'a>,
    code: &'b CountedCode<'b>,
    declarations: &'b mut Declarations<'a>,
    bodies: Vec<Body<'a>>,
    open: Vec<OpenEntry>,
}

impl<'a> Walk<'a, '_> {
    fn read_entries(&mut self) -> gimli::Result<()> {
        let (_, unit) = self.unit.described(self.declarations.dwarf);
        let (mut entries, mut entry, mut base_depth) = (unit.entries_raw(None)?, Die::null(), 0);
        while !entries.is_empty() {
            let depth = base_depth + entries.next_depth();
            let Some(kind) = entries.read_abbreviation()? else { continue };
            while self.open.pop_if(|it| it.depth >= depth).is_some() {}
            let has = |name| kind.attributes().iter().any(|it| it.name() == name);
            let outer = self.open.last().copied();
            let mut needs_children = false;
            match (kind.tag(), outer.and_then(|it| it.body)) {
                (gimli::DW_TAG_subprogram, _) if !has(gimli::DW_AT_declaration) => {
                    entries.read_attributes(kind.attributes(), &mut entry.attrs)?;
                    let opened = self.add_function(&entry, depth);
                    needs_children = opened.body.is_some();
                    self.open.push(opened);
                }
                (gimli::DW_TAG_inlined_subroutine, body @ Some(index)) => {
                    entries.read_attributes(kind.attributes(), &mut entry.attrs)?;
                    let function = self.add_copy(&entry, index, outer.and_then(|it| it.function));
                    needs_children = true;
                    self.open.push(OpenEntry { depth, function, body });
                }
                (gimli::DW_TAG_structure_type | gimli::DW_TAG_enumeration_type, _)
                    if has(gimli::DW_AT_sibling) =>
                {
                    entries.read_attributes(kind.attributes(), &mut entry.attrs)?;
                }
                _ => {
                    entries.skip_attributes(kind.attributes())?;
                    continue;
                }
            }
            // Most entries are members of types, or are in functions that never ran. GCC says where
            // such children end.
            if !needs_children && let Some(next) = sibling(&entry, entries.next_offset()) {
                (entries, base_depth) = (unit.entries_raw(Some(next))?, depth);
            }
        }
        Ok(())
    }

    fn add_function(&mut self, entry: &Die<'a>, depth: isize) -> OpenEntry {
        let mut opened = OpenEntry { depth, function: None, body: None };
        let Some(declaration) = self.declarations.of_entry(self.unit, entry) else { return opened };
        opened.function = Some(declaration.function);
        // A function inside another is left without a name, so it counts as lines of the outer one.
        if self.open.is_empty() {
            self.declarations.define(&declaration);
        }
        let ranges = self.ranges(entry);
        let Some(first) = ranges.first().filter(|it| self.code.is_linked(it, declaration.stem))
        else {
            return opened;
        };
        let has_run = ranges.iter().any(|it| self.code.counts.range(it.clone()).next().is_some());
        let count = self.declarations.count_of(declaration.function);
        count.entries = count.entries.saturating_add(self.code.entries_at(first.start));
        count.has_body = true;
        count.has_run |= has_run;
        opened.body = (has_run || !self.unit.is_from_gcc).then_some(self.bodies.len());
        let scopes = vec![Scope { declaration, ranges }];
        self.bodies.push(Body { has_run, scopes, calls: Vec::new() });
        opened
    }

    /// Adds an inlined copy to a body. Returns the copy's function if the body ran.
    fn add_copy(&mut self, entry: &Die<'a>, body: usize, outer: Option<usize>) -> Option<usize> {
        let ranges = self.ranges(entry);
        if !self.unit.is_from_gcc {
            let call = self.call_of(entry, &ranges);
            self.bodies[body].calls.extend(call);
        }
        if !self.bodies[body].has_run {
            return None;
        }
        let declaration = self.declarations.of_entry(self.unit, entry)?;
        // GCC describes a piece that it split off and then took back as a copy of the function in itself.
        if outer != Some(declaration.function) {
            let (dwarf, unit) = self.unit.described(self.declarations.dwarf);
            let stated = entry.attr_value(gimli::DW_AT_entry_pc);
            let stated = stated.and_then(|it| dwarf.attr_address(unit, it).ok()?);
            let start = stated.or(ranges.first().map(|it| it.start));
            let count = self.declarations.count_of(declaration.function);
            count.entries =
                count.entries.saturating_add(start.map_or(0, |it| self.code.count_at(it)));
            self.bodies[body].scopes.push(Scope { declaration, ranges });
        }
        Some(declaration.function)
    }

    fn call_of(&mut self, copy: &Die<'a>, ranges: &[Range<u64>]) -> Option<(Position, u64)> {
        let number = |name| copy.attr(name)?.udata_value();
        let line = u32::try_from(number(gimli::DW_AT_call_line)?).ok().filter(|&line| line > 0)?;
        let file = self.declarations.file(self.unit, number(gimli::DW_AT_call_file)?)?;
        // A copy in several pieces may be entered at a later one.
        let piece = ranges.iter().find(|it| self.code.count_at(it.start) > 0).or(ranges.first())?;
        Some((Position { file, line }, piece.start))
    }

    /// The entry's addresses, with those at which a function starts first.
    fn ranges(&self, entry: &Die<'a>) -> Vec<Range<u64>> {
        let (dwarf, unit) = self.unit.described(self.declarations.dwarf);
        let ranges = dwarf.die_ranges(unit, entry).into_iter().flatten().map_while(Result::ok);
        let thumb = self.code.binary.arch().instruction_set_bits;
        let ranges = ranges.map(|it| it.begin & !thumb..it.end & !thumb);
        ranges.filter(|it| !it.is_empty()).collect()
    }
}

/// Where the entry's next sibling starts, if the entry says so and that is past `read_until`.
fn sibling(entry: &Die, read_until: UnitOffset) -> Option<UnitOffset> {
    match entry.attr_value(gimli::DW_AT_sibling)? {
        AttributeValue::UnitRef(offset) if offset > read_until => Some(offset),
        _ => None,
    }
}
