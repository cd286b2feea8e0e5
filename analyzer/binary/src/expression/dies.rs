//! Finds DWARF's debugging information entries (DIEs) by name, and reads their attributes. Units
//! are read in order and only until one has the name, which in a large kernel is usually early.

use std::rc::Rc;

use addr2line::gimli::{self, AttributeValue, DwAt, DwTag, Dwarf, Operation, Unit, UnitOffset};

use crate::symbols::{Slice, SplitSections, units};

/// How many references between DIEs are followed in a row. Only broken DWARF needs more.
pub const LONGEST_CHAIN: usize = 32;

#[derive(Clone)]
pub struct Die<'a> {
    dwarf: Rc<Dwarf<Slice<'a>>>,
    unit: Rc<Unit<Slice<'a>>>,
    offset: UnitOffset,
}

pub struct DieFinder<'a> {
    pub dwarf: Rc<Dwarf<Slice<'a>>>,
    pub split: &'a SplitSections<'a>,
}

impl<'a> DieFinder<'a> {
    /// The entries with one of these tags whose names end in `path`, such as `sched::TASK`. A name's
    /// generic arguments are left out.
    pub fn named(&self, tags: &[DwTag], path: &str) -> impl Iterator<Item = Die<'a>> {
        self.matching(tags, move |whole| {
            let bare = whole.split('<').next().unwrap_or_default();
            bare.strip_suffix(path).is_some_and(|start| start.ends_with("::"))
        })
    }

    /// The entries with one of these tags whose paths, such as `::sched::TASK`, are wanted.
    pub fn matching(
        &self,
        tags: &[DwTag],
        is_wanted: impl Fn(&str) -> bool,
    ) -> impl Iterator<Item = Die<'a>> {
        units(&self.dwarf).flat_map(move |unit| {
            let (dwarf, unit) = match self.split.full_unit(&unit, &self.dwarf) {
                Some((dwarf, full)) => (Rc::new(dwarf), full),
                None => (self.dwarf.clone(), unit),
            };
            let root = Die { dwarf, offset: unit.header.root_offset(), unit: Rc::new(unit) };
            let (mut found, mut scopes) = (Vec::new(), vec![(root, String::new())]);
            while let Some((scope, prefix)) = scopes.pop() {
                for child in scope.children_tagged(&[tags, &[gimli::DW_TAG_namespace]].concat()) {
                    let whole = format!("{prefix}::{}", child.name().unwrap_or_default());
                    if child.tag() == gimli::DW_TAG_namespace {
                        scopes.push((child, whole));
                    } else if is_wanted(&whole) {
                        found.push(child);
                    }
                }
            }
            found
        })
    }
}

impl<'a> Die<'a> {
    pub fn tag(&self) -> DwTag {
        self.unit.entry(self.offset).map_or(gimli::DW_TAG_null, |entry| entry.tag())
    }

    pub fn name(&self) -> Option<String> {
        let name = self.dwarf.attr_string(&self.unit, self.inherited(gimli::DW_AT_name)?.1).ok()?;
        Some(name.to_string_lossy().into_owned())
    }

    pub fn number(&self, name: DwAt) -> Option<u64> {
        self.value(name)?.udata_value()
    }

    pub fn has(&self, name: DwAt) -> bool {
        self.value(name).is_some()
    }

    pub fn declared_type(&self) -> Option<Self> {
        let (owner, reference) = self.inherited(gimli::DW_AT_type)?;
        owner.referred(reference)
    }

    /// A variable's linked address.
    pub fn address(&self) -> Option<u64> {
        let location = self.value(gimli::DW_AT_location)?.exprloc_value()?;
        let mut operations = location.operations(self.unit.encoding());
        let address = match operations.next().ok()?? {
            Operation::Address { address } => address,
            Operation::AddressIndex { index } => self.dwarf.address(&self.unit, index).ok()?,
            _ => return None,
        };
        // A compiler may merge variables, and then each is at an offset from the first.
        match operations.next().ok()? {
            None => Some(address),
            Some(Operation::PlusConstant { value }) => address.checked_add(value),
            Some(_) => None,
        }
    }

    /// A member's distance from the start of its record, if that is fixed.
    pub fn member_offset(&self) -> Option<u64> {
        let Some(location) = self.value(gimli::DW_AT_data_member_location) else {
            // A union's members have no location. Nor has a static member, which lies elsewhere.
            return (!self.has(gimli::DW_AT_declaration)).then_some(0);
        };
        // DWARF 2 gives the offset as an expression that adds a constant.
        let Some(expression) = location.exprloc_value() else { return location.udata_value() };
        let mut operations = expression.operations(self.unit.encoding());
        match (operations.next().ok()?, operations.next().ok()?) {
            (Some(Operation::PlusConstant { value }), None) => Some(value),
            _ => None,
        }
    }

    pub fn children_tagged(&self, tags: &[DwTag]) -> Vec<Self> {
        let mut found = Vec::new();
        let Ok(mut tree) = self.unit.entries_tree(Some(self.offset)) else { return found };
        let Ok(mut children) = tree.root().map(|root| root.children()) else { return found };
        while let Ok(Some(child)) = children.next() {
            if tags.contains(&child.entry().tag()) {
                found.push(Self { offset: child.entry().offset(), ..self.clone() });
            }
        }
        found
    }

    fn value(&self, name: DwAt) -> Option<AttributeValue<Slice<'a>>> {
        self.unit.entry(self.offset).ok()?.attr_value(name)
    }

    /// An attribute, with the entry that has it: this entry or the declaration that it completes.
    fn inherited(&self, name: DwAt) -> Option<(Self, AttributeValue<Slice<'a>>)> {
        let declaration = || self.referred(self.value(gimli::DW_AT_specification)?);
        let own = |entry: Self| entry.value(name).map(|value| (entry, value));
        own(self.clone()).or_else(|| own(declaration()?))
    }

    fn referred(&self, reference: AttributeValue<Slice<'a>>) -> Option<Self> {
        match reference {
            AttributeValue::UnitRef(offset) => Some(Self { offset, ..self.clone() }),
            AttributeValue::DebugInfoRef(offset) => {
                let mut headers = self.dwarf.units().map_while(Result::ok);
                let (offset, header) =
                    headers.find_map(|it| Some((offset.to_unit_offset(&it)?, it)))?;
                let unit = Rc::new(self.dwarf.unit(header).ok()?);
                Some(Self { dwarf: self.dwarf.clone(), unit, offset })
            }
            _ => None,
        }
    }
}
