//! Reads the types of C and Rust from DWARF, as far as is needed to read a value from the guest.

use addr2line::gimli::{self, DwTag};

use super::dies::{Die, DieFinder, LONGEST_CHAIN};

const RECORDS: [DwTag; 3] =
    [gimli::DW_TAG_structure_type, gimli::DW_TAG_union_type, gimli::DW_TAG_class_type];
const VARIANTS: [DwTag; 2] = [gimli::DW_TAG_variant_part, gimli::DW_TAG_variant];
const MEMBERS: [DwTag; 2] = [gimli::DW_TAG_member, gimli::DW_TAG_inheritance];

#[derive(Clone)]
pub enum Type<'a> {
    /// An integer, a character or an enumeration of this many bytes.
    Number(u64),
    Pointer(Box<Self>),
    Array(Box<Self>, u64),
    /// A struct, a union, a class or a Rust enum.
    Record(Die<'a>),
    /// A type whose values cannot be read, such as `void` or a function.
    Opaque,
}

pub struct Field<'a> {
    pub name: String,
    pub offset: u64,
    pub of_type: Type<'a>,
    pub is_bit_field: bool,
}

pub struct Types<'a> {
    pub entries: DieFinder<'a>,
    /// The size of a pointer.
    pub word: u64,
}

impl<'a> Types<'a> {
    pub fn named(&self, name: &str) -> Option<Type<'a>> {
        let tags = [&RECORDS[..], &[gimli::DW_TAG_typedef, gimli::DW_TAG_base_type]].concat();
        self.entries.named(&tags, name).next().map(|entry| read_type(Some(entry), 0))
    }

    pub fn size(&self, of_type: &Type<'a>) -> u64 {
        match of_type {
            Type::Number(size) => *size,
            Type::Pointer(_) => self.word,
            Type::Array(element, count) => self.size(element).wrapping_mul(*count),
            Type::Record(record) => {
                self.definition(record).number(gimli::DW_AT_byte_size).unwrap_or(0)
            }
            Type::Opaque => 1,
        }
    }

    /// A record's fields, including those of nameless members, or a Rust enum's variants.
    pub fn fields(&self, of_type: &Type<'a>) -> Vec<Field<'a>> {
        let Type::Record(record) = of_type else { return Vec::new() };
        let (mut fields, mut scopes) = (Vec::new(), vec![(self.definition(record), 0_u64, 0)]);
        while let Some((scope, start, depth)) = scopes.pop().filter(|it| it.2 < LONGEST_CHAIN) {
            let variants = scope.children_tagged(&VARIANTS);
            scopes.extend(variants.into_iter().map(|it| (it, start, depth + 1)));
            for member in scope.children_tagged(&MEMBERS) {
                let Some(offset) = member.member_offset() else { continue };
                let offset = start.wrapping_add(offset);
                match (member.name(), Type::of(&member)) {
                    (Some(name), of_type) => {
                        // Rust calls a tuple's first field `__0`.
                        let index = name.strip_prefix("__").filter(|it| it.parse::<u32>().is_ok());
                        let name = index.unwrap_or(&name).into();
                        let is_bit_field = member.has(gimli::DW_AT_bit_size);
                        fields.push(Field { name, offset, of_type, is_bit_field });
                    }
                    (None, Type::Record(inner)) => scopes.push((inner, offset, depth + 1)),
                    (None, _) => {}
                }
            }
        }
        fields
    }

    /// The content of a wrapper such as `UnsafeCell` or an atomic: its only field of nonzero size.
    /// For an `Option` of a pointer that is the pointer, which is null for `None`.
    pub fn wrapped(&self, of_type: &Type<'a>) -> Option<Field<'a>> {
        let mut fields = self.fields(of_type);
        fields.retain(|field| self.size(&field.of_type) > 0 && field.name != "None");
        if fields.len() == 1 { fields.pop() } else { None }
    }

    /// The definition of a record, which may be in another unit than a declaration of it.
    fn definition(&self, record: &Die<'a>) -> Die<'a> {
        let is_declaration = |it: &Die| it.has(gimli::DW_AT_declaration);
        let find = || self.entries.named(&RECORDS, &record.name()?).find(|it| !is_declaration(it));
        is_declaration(record).then(find).flatten().unwrap_or_else(|| record.clone())
    }
}

fn read_type(entry: Option<Die<'_>>, depth: usize) -> Type<'_> {
    let (Some(entry), ..LONGEST_CHAIN) = (entry, depth) else { return Type::Opaque };
    let inner = || read_type(entry.declared_type(), depth + 1);
    match entry.tag() {
        gimli::DW_TAG_base_type | gimli::DW_TAG_enumeration_type => {
            Type::Number(entry.number(gimli::DW_AT_byte_size).unwrap_or(0))
        }
        gimli::DW_TAG_pointer_type | gimli::DW_TAG_reference_type => Type::Pointer(inner().into()),
        gimli::DW_TAG_array_type => {
            let dimensions = entry.children_tagged(&[gimli::DW_TAG_subrange_type]);
            dimensions.iter().rfold(inner(), |element, range| {
                let from_bound = || range.number(gimli::DW_AT_upper_bound)?.checked_add(1);
                let count = range.number(gimli::DW_AT_count).or_else(from_bound);
                Type::Array(element.into(), count.unwrap_or(0))
            })
        }
        tag if RECORDS.contains(&tag) => Type::Record(entry),
        gimli::DW_TAG_subroutine_type => Type::Opaque,
        _ => inner(),
    }
}

impl<'a> Type<'a> {
    /// The type of a variable or a member.
    pub fn of(entry: &Die<'a>) -> Self {
        read_type(entry.declared_type(), 0)
    }

    pub fn is_byte(&self) -> bool {
        matches!(self, Self::Number(1))
    }

    pub fn description(&self) -> String {
        match self {
            Self::Number(_) => "a number".into(),
            Self::Pointer(target) => format!("a pointer to {}", target.description()),
            Self::Array(..) => "an array".into(),
            Self::Record(record) => record.name().map_or("a struct".into(), |it| format!("`{it}`")),
            Self::Opaque => "something of no known type".into(),
        }
    }
}
