//! Tells from DWARF whether a function takes any argument, and in which register one arrives.

use std::rc::Rc;

use addr2line::gimli::{self, AttributeValue, Dwarf, Operation, Unit, UnitOffset};
use qperf_format::rule::Register;

use super::dwarf::{DebugInfo, Slice, units};
use crate::files::Binary;

/// How many references are followed to a declaration or a type. Only broken DWARF needs more.
const LONGEST_CHAIN: usize = 8;

/// What DWARF says of one parameter at its function's first instruction.
#[derive(Clone, Copy, Default)]
pub struct Parameter {
    pub kind: ParameterKind,
    pub register: Option<Register>,
    /// Whether the compiler has changed the function's arguments, so that the ABI does not hold.
    pub has_other_convention: bool,
}

#[derive(Clone, Copy, Default)]
pub enum ParameterKind {
    Missing,
    Pointer,
    /// This is also the kind where an earlier parameter may take several registers.
    #[default]
    Other,
}

/// Whether the function at address `start` has parameters. This is `None` if no DWARF describes the
/// function, or if its compile unit lists no parameters for any function.
pub fn has_parameters(binary: &Binary, start: u64) -> Option<bool> {
    let info = DebugInfo::unchecked(binary);
    let dwarf = info.dwarf();
    let function = Entry::of_function(&dwarf, start)?;
    if !function.children(gimli::DW_TAG_formal_parameter).is_empty() {
        return Some(true);
    }
    // Assemblers, and compilers that emit only line tables, list no function's parameters.
    let mut entries = function.unit.entries();
    let mut tags = std::iter::from_fn(|| Some(entries.next_dfs().ok()??.tag()));
    tags.any(|tag| tag == gimli::DW_TAG_formal_parameter).then_some(false)
}

/// The parameter with this index in the source, or one `field` of it, of the function at address `start`.
pub fn parameter(binary: &Binary, start: u64, index: usize, field: Option<&str>) -> Parameter {
    let info = DebugInfo::with_locations(binary);
    let dwarf = info.dwarf();
    let Some(function) = Entry::of_function(&dwarf, start) else { return Parameter::default() };
    let mut declarations =
        std::iter::successors(Some(function.clone()), Entry::declaration).take(LONGEST_CHAIN);
    let convention = declarations.find_map(|it| it.attribute(gimli::DW_AT_calling_convention));
    // A function that was also inlined lists its parameters once, and each copy refers to some of them.
    let source = function.follow(gimli::DW_AT_abstract_origin).unwrap_or(function.clone());
    let all = source.children(gimli::DW_TAG_formal_parameter);
    let word = u64::from(binary.arch().word);
    let fits = |it: &Entry| {
        let size = it.plain_type().and_then(|it| it.attribute(gimli::DW_AT_byte_size));
        size.and_then(|it| it.udata_value()).is_none_or(|size| size <= word)
    };
    let kind = match all.get(index).map(|it| it.plain_type()?.tag()) {
        _ if all.is_empty() || !all.iter().take(index).all(fits) => ParameterKind::Other,
        None => ParameterKind::Missing,
        Some(Some(gimli::DW_TAG_pointer_type)) => ParameterKind::Pointer,
        Some(_) => ParameterKind::Other,
    };
    let register = || {
        let declared = all.get(index)?;
        let is_own = |it: &Entry| {
            it.follow(gimli::DW_AT_abstract_origin).unwrap_or(it.clone()).position()
                == declared.position()
        };
        let own = function.children(gimli::DW_TAG_formal_parameter).into_iter().find(is_own)?;
        own.register_at(start, field.map_or(Some(0), |name| declared.offset_of(name))?)
    };
    Parameter {
        kind,
        register: register(),
        has_other_convention: convention
            == Some(AttributeValue::CallingConvention(gimli::DW_CC_nocall)),
    }
}

/// A debugging information entry, which may refer to those of other units.
#[derive(Clone)]
struct Entry<'a, 'b> {
    dwarf: &'b Dwarf<Slice<'a>>,
    unit: Rc<Unit<Slice<'a>>>,
    offset: UnitOffset,
}

impl<'a, 'b> Entry<'a, 'b> {
    fn of_function(dwarf: &'b Dwarf<Slice<'a>>, start: u64) -> Option<Self> {
        let mut covering = units(dwarf).filter(|unit| {
            let ranges = dwarf.unit_ranges(unit).into_iter().flatten();
            ranges.map_while(Result::ok).any(|it| (it.begin..it.end).contains(&start))
        });
        covering.find_map(|unit| {
            let mut entries = unit.entries();
            let offset = loop {
                let found = entries.next_dfs().ok()??;
                // Bit 0 of an address only marks Thumb code.
                if found.tag() == gimli::DW_TAG_subprogram
                    && let Ok(ranges) = dwarf.die_ranges(&unit, found)
                    && ranges.map_while(Result::ok).any(|it| it.begin & !1 == start & !1)
                {
                    break found.offset();
                }
            };
            Some(Self { dwarf, unit: unit.into(), offset })
        })
    }

    fn position(&self) -> usize {
        self.unit.header.offset().0 + self.offset.0
    }

    fn attribute(&self, name: gimli::DwAt) -> Option<AttributeValue<Slice<'a>>> {
        self.unit.entry(self.offset).ok()?.attr_value(name)
    }

    fn follow(&self, name: gimli::DwAt) -> Option<Self> {
        match self.attribute(name)? {
            AttributeValue::UnitRef(offset) => Some(Self { offset, ..self.clone() }),
            AttributeValue::DebugInfoRef(target) => {
                let header = self
                    .dwarf
                    .units()
                    .map_while(Result::ok)
                    .take_while(|it| it.offset().0 <= target.0)
                    .last()?;
                let offset = UnitOffset(target.0 - header.offset().0);
                Some(Self { unit: self.dwarf.unit(header).ok()?.into(), offset, dwarf: self.dwarf })
            }
            _ => None,
        }
    }

    fn tag(&self) -> Option<gimli::DwTag> {
        Some(self.unit.entry(self.offset).ok()?.tag())
    }

    /// The variable's type, without its aliases and qualifiers.
    fn plain_type(&self) -> Option<Self> {
        let types = std::iter::successors(self.follow(gimli::DW_AT_type), |it| {
            it.follow(gimli::DW_AT_type)
        });
        types.take(LONGEST_CHAIN).find(|it| {
            !matches!(
                it.tag(),
                Some(
                    gimli::DW_TAG_typedef | gimli::DW_TAG_const_type | gimli::DW_TAG_volatile_type
                )
            )
        })
    }

    fn declaration(&self) -> Option<Self> {
        self.follow(gimli::DW_AT_abstract_origin)
            .or_else(|| self.follow(gimli::DW_AT_specification))
    }

    fn children(&self, tag: gimli::DwTag) -> Vec<Self> {
        let (mut found, mut tree) = (Vec::new(), self.unit.entries_tree(Some(self.offset)));
        let Some(mut children) = tree.as_mut().ok().and_then(|it| Some(it.root().ok()?.children()))
        else {
            return found;
        };
        while let Ok(Some(child)) = children.next() {
            found.extend(
                (child.entry().tag() == tag)
                    .then(|| Self { offset: child.entry().offset(), ..self.clone() }),
            );
        }
        found
    }

    /// The offset of a field in this variable.
    fn offset_of(&self, field: &str) -> Option<u64> {
        let is_named = |it: &Self| {
            let name = it
                .attribute(gimli::DW_AT_name)
                .and_then(|name| self.dwarf.attr_string(&it.unit, name).ok());
            name.is_some_and(|name| name.slice() == field.as_bytes())
        };
        let member = self
            .follow(gimli::DW_AT_type)?
            .children(gimli::DW_TAG_member)
            .into_iter()
            .find(is_named)?;
        member.attribute(gimli::DW_AT_data_member_location)?.udata_value()
    }

    /// The register that holds this variable's bytes from `offset` on, at this address.
    fn register_at(&self, address: u64, offset: u64) -> Option<Register> {
        let location = self.attribute(gimli::DW_AT_location)?;
        let expression = location.exprloc_value().or_else(|| {
            let mut list = self.dwarf.attr_locations(&self.unit, location).ok()??;
            let mut entries = std::iter::from_fn(|| list.next().ok()?);
            Some(entries.find(|it| it.range.begin & !1 == address & !1)?.data)
        })?;
        let (mut operations, mut start, mut register) =
            (expression.operations(self.unit.encoding()), 0, None);
        while let Some(operation) = operations.next().ok()? {
            match operation {
                Operation::Register { register: it } => register = it.0.try_into().ok(),
                Operation::Piece { .. } if start == offset => break,
                Operation::Piece { size_in_bits, .. } => {
                    (start, register) = (start + size_in_bits / 8, None)
                }
                _ => register = None,
            }
        }
        register.filter(|_| start == offset)
    }
}
