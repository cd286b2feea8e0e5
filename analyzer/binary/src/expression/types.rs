//! The types of C and Rust, as far as reading a value needs them.

use addr2line::gimli::{self, DwTag};

use super::entries::{Entries, Entry, LONGEST_CHAIN};

const RECORDS: [DwTag; 3] =
    [gimli::DW_TAG_structure_type, gimli::DW_TAG_union_type, gimli::DW_TAG_class_type];

#[derive(Clone)]
pub enum Type<'a> {
    /// Of this many bytes.
    Number(u64),
    Pointer(Box<Self>),
    Array(Box<Self>, u64),
    Record(Entry<'a>),
    /// Such as `void`, or a function.
    Opaque,
}

pub struct Field<'a> {
    pub name: String,
    pub offset: u64,
    pub of_type: Type<'a>,
    pub is_bit_field: bool,
}

pub struct Types<'a> {
    pub entries: Entries<'a>,
    /// The size of a pointer.
    pub word: u64,
}

impl<'a> Types<'a> {
    pub fn named(&self, name: &str) -> Option<Type<'a>> {
        let tags = [&RECORDS[..], &[gimli::DW_TAG_typedef, gimli::DW_TAG_base_type]].concat();
        self.entries.named(&tags, name).next().map(|entry| described(Some(entry), 0))
    }

    pub fn of(&self, entry: &Entry<'a>) -> Type<'a> {
        described(entry.its_type(), 0)
    }

    pub fn size(&self, of_type: &Type<'a>) -> u64 {
        match of_type {
            Type::Number(size) => *size,
            Type::Pointer(_) => self.word,
            Type::Array(element, count) => self.size(element).wrapping_mul(*count),
            Type::Record(record) => {
                self.defined(record).number(gimli::DW_AT_byte_size).unwrap_or(0)
            }
            Type::Opaque => 1,
        }
    }

    /// With those of a nameless member in its place. A Rust enum's fields are its variants.
    pub fn fields(&self, record: &Entry<'a>) -> Vec<Field<'a>> {
        let (mut fields, mut scopes) = (Vec::new(), vec![(self.defined(record), 0_u64, 0)]);
        while let Some((scope, start, depth)) = scopes.pop().filter(|it| it.2 < LONGEST_CHAIN) {
            let variants = |tag| tag == gimli::DW_TAG_variant_part || tag == gimli::DW_TAG_variant;
            scopes.extend(
                scope.children_tagged(variants).into_iter().map(|it| (it, start, depth + 1)),
            );
            for member in scope.children_tagged(|tag| {
                tag == gimli::DW_TAG_member || tag == gimli::DW_TAG_inheritance
            }) {
                let Some(offset) = member.member_offset() else { continue };
                let offset = start.wrapping_add(offset);
                match (member.name(), self.of(&member)) {
                    (Some(name), of_type) => fields.push(Field {
                        // Rust calls a tuple's first field `__0`.
                        name: name
                            .strip_prefix("__")
                            .filter(|it| it.parse::<u32>().is_ok())
                            .unwrap_or(&name)
                            .into(),
                        offset,
                        of_type,
                        is_bit_field: member.has(gimli::DW_AT_bit_size),
                    }),
                    (None, Type::Record(inner)) => scopes.push((inner, offset, depth + 1)),
                    (None, _) => {}
                }
            }
        }
        fields
    }

    /// What a type wraps, such as an `UnsafeCell` or an atomic: its only field that has any bytes.
    /// For an `Option` of a pointer that is the pointer, which is null for `None`.
    pub fn wrapped(&self, of_type: &Type<'a>) -> Option<Field<'a>> {
        let Type::Record(record) = of_type else { return None };
        let mut fields = self.fields(record);
        fields.retain(|field| self.size(&field.of_type) > 0 && field.name != "None");
        fields.pop().filter(|_| fields.is_empty())
    }

    /// A unit may only declare a struct that another defines.
    fn defined(&self, record: &Entry<'a>) -> Entry<'a> {
        let name = record.name().filter(|_| record.has(gimli::DW_AT_declaration));
        let definition = name.and_then(|name| {
            self.entries.named(&RECORDS, &name).find(|it| !it.has(gimli::DW_AT_declaration))
        });
        definition.unwrap_or_else(|| record.clone())
    }
}

fn described(entry: Option<Entry<'_>>, depth: usize) -> Type<'_> {
    let Some(entry) = entry.filter(|_| depth < LONGEST_CHAIN) else { return Type::Opaque };
    let inner = || described(entry.its_type(), depth + 1);
    match entry.tag() {
        gimli::DW_TAG_base_type | gimli::DW_TAG_enumeration_type => {
            Type::Number(entry.number(gimli::DW_AT_byte_size).unwrap_or(0))
        }
        gimli::DW_TAG_pointer_type | gimli::DW_TAG_reference_type => Type::Pointer(inner().into()),
        gimli::DW_TAG_array_type => {
            let dimensions = entry.children_tagged(|tag| tag == gimli::DW_TAG_subrange_type);
            dimensions.iter().rfold(inner(), |element, range| {
                let from_bound = || range.number(gimli::DW_AT_upper_bound)?.checked_add(1);
                Type::Array(
                    element.into(),
                    range.number(gimli::DW_AT_count).or_else(from_bound).unwrap_or(0),
                )
            })
        }
        tag if RECORDS.contains(&tag) => Type::Record(entry),
        gimli::DW_TAG_subroutine_type => Type::Opaque,
        _ => inner(),
    }
}

impl Type<'_> {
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
