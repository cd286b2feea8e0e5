//! Finds the file, line and name at which a function was declared. All copies of a function, in
//! any unit and with any generic arguments, get one number.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::path::{Component, PathBuf};
use std::rc::Rc;

use addr2line::gimli::{self, AttributeValue, Dwarf, LineProgramHeader, Unit, UnitHeader};
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::source_file::{FunctionCount, SourceCounts};
use crate::symbols::{LONGEST_CHAIN, Slice, demangle};

pub type Die<'a> = gimli::DebuggingInformationEntry<Slice<'a>>;

/// A line, in the file with this index among [`Declarations`].
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Position {
    pub file: usize,
    pub line: u32,
}

/// What an entry and the entries that it refers to say of a function.
#[derive(Clone, Copy)]
pub struct Declaration<'a> {
    /// The function's index among [`Declarations`].
    pub function: usize,
    pub position: Position,
    /// The name in the source, without generic arguments.
    pub stem: &'a [u8],
    symbol: &'a [u8],
    pub returns_value: bool,
}

/// A compile unit, with the files of its line table.
pub struct OpenUnit<'a> {
    pub unit: Unit<Slice<'a>>,
    /// The DWARF and the unit that have this unit's entries, if those were split off.
    split: Option<(Dwarf<Slice<'a>>, Unit<Slice<'a>>)>,
    pub is_from_gcc: bool,
    /// Most files of a table only declare types, so each is looked up on first use.
    files: Vec<OnceCell<Option<usize>>>,
}

impl<'a> OpenUnit<'a> {
    pub fn new(
        dwarf: &Dwarf<Slice<'a>>,
        unit: Unit<Slice<'a>>,
        split: Option<(Dwarf<Slice<'a>>, Unit<Slice<'a>>)>,
    ) -> Self {
        let count = unit.line_program.as_ref().map_or(0, |it| it.header().file_names().len());
        // Before DWARF 5, the numbers of files start at one.
        let files = vec![OnceCell::new(); count + 1];
        let this = Self { unit, split, is_from_gcc: false, files };
        let is_gcc = |name: Slice| name.starts_with(b"GNU ") && !name.starts_with(b"GNU AS");
        Self { is_from_gcc: this.producer(dwarf).is_some_and(is_gcc), ..this }
    }

    fn producer(&self, dwarf: &Dwarf<Slice<'a>>) -> Option<Slice<'a>> {
        let (dwarf, unit) = self.described(dwarf);
        let root = unit.entry(unit.header.root_offset()).ok()?;
        dwarf.attr_string(unit, root.attr_value(gimli::DW_AT_producer)?).ok()
    }

    /// The DWARF and the unit that have the entries.
    pub fn described<'b>(
        &'b self,
        dwarf: &'b Dwarf<Slice<'a>>,
    ) -> (&'b Dwarf<Slice<'a>>, &'b Unit<Slice<'a>>) {
        self.split.as_ref().map_or((dwarf, &self.unit), |(dwarf, unit)| (dwarf, unit))
    }
}

#[derive(Default)]
struct Function<'a> {
    /// The symbol of the first definition that was met, which is the same in every run.
    symbol: Option<&'a [u8]>,
    count: FunctionCount,
}

/// A binary's source files and functions, with their counts so far.
pub struct Declarations<'a> {
    pub dwarf: &'a Dwarf<Slice<'a>>,
    headers: Vec<UnitHeader<Slice<'a>>>,
    /// The units that others refer to, by their index in `headers`.
    referred: FxHashMap<usize, Rc<OpenUnit<'a>>>,
    files: IndexMap<PathBuf, SourceCounts, FxBuildHasher>,
    functions: IndexMap<(Position, &'a [u8]), Function<'a>, FxBuildHasher>,
    /// The function at each position, or `None` where a macro declares several on one line.
    positions: BTreeMap<Position, Option<usize>>,
}

impl<'a> Declarations<'a> {
    pub fn new(dwarf: &'a Dwarf<Slice<'a>>) -> Self {
        let headers = dwarf.units().map_while(Result::ok).collect();
        let (referred, files, functions, positions) = Default::default();
        Self { dwarf, headers, referred, files, functions, positions }
    }

    /// The index of the file that has this number in the unit's line table.
    pub fn file(&mut self, unit: &OpenUnit<'a>, number: u64) -> Option<usize> {
        *unit.files.get(usize::try_from(number).ok()?)?.get_or_init(|| {
            let table = unit.unit.line_program.as_ref()?.header();
            let entry = self.files.entry(path_of(self.dwarf, &unit.unit, table, number)?);
            let index = entry.index();
            entry.or_default();
            Some(index)
        })
    }

    /// The declaration of a function or of an inlined copy, unless it lacks a name or a line.
    pub fn of_entry(&mut self, home: &OpenUnit<'a>, entry: &Die<'a>) -> Option<Declaration<'a>> {
        let (mut file, mut line, mut name, mut symbol) = (None, None, None, None);
        let (mut returns_value, mut other, mut origin) = (false, None::<Rc<OpenUnit>>, None);
        for _ in 0..LONGEST_CHAIN {
            let (open, mut reference) = (other.as_deref().unwrap_or(home), None);
            let (dwarf, unit) = open.described(self.dwarf);
            let text = |value| Some(dwarf.attr_string(unit, value).ok()?.slice());
            // An entry has only the attributes in which it differs from the one that it refers to.
            for attribute in &origin.as_ref().unwrap_or(entry).attrs {
                match attribute.name() {
                    gimli::DW_AT_decl_file if file.is_none() => {
                        file = self.file(open, attribute.udata_value()?);
                    }
                    gimli::DW_AT_decl_line => line = line.or(attribute.udata_value()),
                    gimli::DW_AT_name => name = name.or_else(|| text(attribute.value())),
                    gimli::DW_AT_linkage_name | gimli::DW_AT_MIPS_linkage_name => {
                        symbol = symbol.or_else(|| text(attribute.value()));
                    }
                    gimli::DW_AT_type => returns_value = true,
                    gimli::DW_AT_abstract_origin | gimli::DW_AT_specification => {
                        reference = Some(attribute.value());
                    }
                    _ => {}
                }
            }
            origin = Some(match reference {
                Some(AttributeValue::UnitRef(offset)) => unit.entry(offset).ok()?,
                Some(AttributeValue::DebugInfoRef(offset)) if home.split.is_none() => {
                    let unit = &other.insert(self.unit_at(offset.0)?).unit;
                    unit.entry(offset.to_unit_offset(&unit.header)?).ok()?
                }
                _ => break,
            });
        }
        let line = u32::try_from(line?).ok().filter(|&line| line > 0)?;
        let (position, name) = (Position { file: file?, line }, name.or(symbol)?);
        let stem = name.split(|&byte| byte == b'<').next().filter(|it| !it.is_empty())?;
        let known = self.functions.entry((position, stem));
        let function = known.index();
        known.or_insert_with(|| {
            self.positions.entry(position).and_modify(|it| *it = None).or_insert(Some(function));
            Function::default()
        });
        Some(Declaration {
            function,
            position,
            stem,
            symbol: symbol.unwrap_or(name),
            returns_value,
        })
    }

    /// Names a function after one of its definitions. A function with no name is not listed.
    pub fn define(&mut self, declaration: &Declaration<'a>) {
        self.functions[declaration.function].symbol.get_or_insert(declaration.symbol);
    }

    /// The position of the nearest function that is declared at or before a line, in the same file.
    pub fn at_or_before(&self, position: Position) -> Option<Position> {
        let (&found, _) = self.positions.range(..=position).next_back()?;
        (found.file == position.file).then_some(found)
    }

    /// The function that is declared at a position, if it is the only one there.
    pub fn only_function_at(&self, position: Position) -> Option<usize> {
        *self.positions.get(&position)?
    }

    pub fn count_of(&mut self, function: usize) -> &mut FunctionCount {
        &mut self.functions[function].count
    }

    /// Lists a line as one that has code, and adds to its count.
    pub fn add_to_line(&mut self, Position { file, line }: Position, count: u64) {
        let sum = self.files[file].lines.entry(line).or_default();
        *sum = sum.saturating_add(count);
    }

    pub fn into_files(mut self) -> BTreeMap<PathBuf, SourceCounts> {
        for ((Position { file, line }, _), Function { symbol, count }) in self.functions {
            let Some(symbol) = symbol else { continue };
            let name = demangle(&String::from_utf8_lossy(symbol));
            self.files[file].add_function((line, name), count, u64::saturating_add);
        }
        self.files.into_iter().collect()
    }

    /// The unit that contains this offset into `.debug_info`.
    fn unit_at(&mut self, offset: usize) -> Option<Rc<OpenUnit<'a>>> {
        let index = self.headers.partition_point(|it| it.offset().0 <= offset).checked_sub(1)?;
        if !self.referred.contains_key(&index) {
            let unit = self.dwarf.unit(self.headers[index]).ok()?;
            self.referred.insert(index, OpenUnit::new(self.dwarf, unit, None).into());
        }
        self.referred.get(&index).cloned()
    }
}

/// A file's path with no `.` or `..` inside, so that a header is one file however it was included.
fn path_of<'a>(
    dwarf: &Dwarf<Slice<'a>>,
    unit: &Unit<Slice<'a>>,
    table: &LineProgramHeader<Slice<'a>>,
    number: u64,
) -> Option<PathBuf> {
    let (file, text) = (table.file(number)?, |value| dwarf.attr_string(unit, value).ok());
    // Folder zero is the unit's own, which must not be added twice if it is relative.
    let folder = if file.directory_index() == 0 { None } else { file.directory(table) };
    let parts = [unit.comp_dir, folder.and_then(text), Some(text(file.path_name())?)];
    let joined =
        PathBuf::from_iter(parts.iter().flatten().map(|it| it.to_string_lossy().into_owned()));
    let mut path = PathBuf::new();
    for part in joined.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir if path.file_name().is_some() => _ = path.pop(),
            _ => path.push(part),
        }
    }
    Some(path)
}
