//! Turns an expression's syntax into steps.

use std::rc::Rc;

use addr2line::gimli;
use qperf_format::tasks::{Operator, Step};

use super::entries::{Entries, LONGEST_CHAIN};
use super::error::ExpressionError;
use super::syntax::{Syntax, parse};
use super::types::{Field, Type, Types};
use crate::files::Binary;
use crate::symbols::{DebugInfo, SplitFile, split_file};

/// The length that is assumed of a name which ends in a NUL.
const LONGEST_NAME: u64 = 64;

type Compiled<T> = Result<T, ExpressionError>;

/// Steps that leave a value of this type, or if it `is_place`, the address of one.
#[derive(Clone)]
struct Value<'a> {
    steps: Vec<Step>,
    of_type: Type<'a>,
    is_place: bool,
}

impl<'a> Value<'a> {
    fn then(
        mut self,
        steps: impl IntoIterator<Item = Step>,
        of_type: Type<'a>,
        is_place: bool,
    ) -> Self {
        self.steps.extend(steps);
        Self { steps: self.steps, of_type, is_place }
    }

    fn field(self, field: Field<'a>) -> Self {
        self.then([Step::Number(field.offset), Step::Binary(Operator::Add)], field.of_type, true)
    }

    fn misfit(&self, operation: impl Into<String>, needed: &'static str) -> ExpressionError {
        ExpressionError::WrongType {
            operation: operation.into(),
            needed,
            given: self.of_type.description(),
        }
    }
}

pub struct Expressions<'a> {
    kernel: &'a Binary,
    types: Types<'a>,
}

impl<'a> Expressions<'a> {
    /// Lends a compiler for expressions over this kernel.
    pub fn over<T>(kernel: &Binary, use_it: impl FnOnce(&Expressions) -> T) -> T {
        let (info, split) = (DebugInfo::unchecked(kernel), split_file(kernel));
        let split = split.as_ref().map(SplitFile::sections).unwrap_or_default();
        let entries = Entries { dwarf: Rc::new(info.dwarf()), split: &split };
        use_it(&Expressions { kernel, types: Types { entries, word: kernel.arch().word.into() } })
    }

    /// Steps that leave a number or a pointer.
    pub fn id(&self, text: &str) -> Compiled<Vec<Step>> {
        let value = self.loaded(self.value(&parse(text)?)?, "a task's id")?;
        let is_pointer = matches!(value.of_type, Type::Pointer(_));
        Ok(value.steps.into_iter().chain(is_pointer.then_some(Step::NotNull)).collect())
    }

    /// Steps that leave the address of some text, and then its greatest length.
    pub fn name(&self, text: &str) -> Compiled<Vec<Step>> {
        let given = self.value(&parse(text)?)?;
        let text = self.unwrapping(given.clone()).find_map(|value| match &value.of_type {
            Type::Array(element, count) if matches!(**element, Type::Number(1)) => Some([
                value.steps.clone(),
                vec![Step::Number(if *count == 0 { LONGEST_NAME } else { *count })],
            ]),
            Type::Pointer(target) if matches!(**target, Type::Number(1)) => {
                Some([self.loaded(value, "").ok()?.steps, vec![Step::Number(LONGEST_NAME)]])
            }
            _ => self.counted_text(&value),
        });
        let needed = "an array of characters, a pointer to one, a `&str` or a `String`";
        text.map(|steps| steps.concat()).ok_or_else(|| given.misfit("a task's name", needed))
    }

    /// Rust's strings have a length, and somewhere in their other field a pointer to the bytes.
    fn counted_text(&self, value: &Value<'a>) -> Option<[Vec<Step>; 2]> {
        let fields = |value: &Value<'a>| match &value.of_type {
            Type::Record(record) => self.types.fields(record),
            _ => Vec::new(),
        };
        let (lengths, others): (Vec<_>, _) =
            fields(value).into_iter().partition(|it| ["len", "length"].contains(&&*it.name));
        let length = value.clone().field(lengths.into_iter().next().filter(|_| others.len() == 1)?);
        let mut level = Vec::from_iter(others.into_iter().map(|it| value.clone().field(it)));
        for _ in 0..LONGEST_CHAIN {
            let is_text = |it: &&Value| matches!(&it.of_type, Type::Pointer(target) if matches!(**target, Type::Number(1)));
            if let Some(pointer) = level.iter().find(is_text) {
                return Some([
                    self.loaded(pointer.clone(), "").ok()?.steps,
                    self.loaded(length, "").ok()?.steps,
                ]);
            }
            level = level
                .iter()
                .flat_map(|outer| fields(outer).into_iter().map(|it| outer.clone().field(it)))
                .collect();
        }
        None
    }

    fn value(&self, syntax: &Syntax) -> Compiled<Value<'a>> {
        let number = |step| Value {
            steps: vec![step],
            of_type: Type::Number(self.types.word),
            is_place: false,
        };
        Ok(match syntax {
            Syntax::Number(value) => number(Step::Number(*value)),
            Syntax::Register("cpu") => number(Step::Cpu),
            Syntax::Register(name) => number(self.register(name)?),
            Syntax::Variable(name) => self.variable(name)?,
            Syntax::ThisCpu(inner) => {
                let mut value = self.place(inner, "`this_cpu`")?;
                // Linux for x86 may link these from address zero, and they then do not move with it.
                if let Some(&Step::KernelAddress(address)) = value.steps.first()
                    && address < self.kernel.entry() / 2
                {
                    value.steps[0] = Step::Number(address);
                }
                value.steps.extend([Step::PerCpuBase, Step::Binary(Operator::Add)]);
                value
            }
            Syntax::Cast(name, stars, inner) => {
                let named = self
                    .types
                    .named(name)
                    .ok_or_else(|| self.missing(ExpressionError::NoType, name))?;
                let of_type = (0..*stars).fold(named, |target, _| Type::Pointer(target.into()));
                self.loaded(self.value(inner)?, "a cast")?.then([], of_type, false)
            }
            Syntax::Field(record, name) => self.field(self.value(record)?, name)?,
            Syntax::Index(array, index) => {
                let sum =
                    self.binary(Operator::Add, self.pointer(self.value(array)?, "`[]`")?, index)?;
                self.follow(sum)?
            }
            Syntax::Follow(pointer) => self.follow(self.value(pointer)?)?,
            Syntax::AddressOf(inner) => {
                let place = self.place(inner, "`&`")?;
                let of_type = Type::Pointer(place.of_type.clone().into());
                place.then([], of_type, false)
            }
            Syntax::Complement(inner) => {
                self.binary(Operator::Subtract, number(Step::Number(u64::MAX)), inner)?
            }
            Syntax::Binary(operator, left, right) => {
                self.binary(*operator, self.value(left)?, right)?
            }
        })
    }

    fn place(&self, syntax: &Syntax, operation: &str) -> Compiled<Value<'a>> {
        let value = self.value(syntax)?;
        if value.is_place {
            Ok(value)
        } else {
            Err(value.misfit(operation, "a variable or a field"))
        }
    }

    fn register(&self, name: &str) -> Compiled<Step> {
        let arch = self.kernel.arch();
        let known = [arch.registers, arch.per_cpu_bases, arch.task_registers].concat();
        match known.iter().find(|it| it.eq_ignore_ascii_case(name)) {
            Some(&name) => Ok(Step::Register(name.into())),
            None => Err(ExpressionError::NoRegister { name: name.into(), known }),
        }
    }

    fn variable(&self, name: &str) -> Compiled<Value<'a>> {
        // With the symbol's address, the first declaration is enough.
        let [in_table] = self.kernel.addresses_of([name]);
        let found = self.types.entries.named(&[gimli::DW_TAG_variable], name).find_map(|entry| {
            let declared = in_table.filter(|_| entry.has(gimli::DW_AT_declaration));
            let steps = vec![Step::KernelAddress(entry.address().or(declared)?)];
            Some(Value { steps, of_type: self.types.of(&entry), is_place: true })
        });
        found.ok_or_else(|| self.missing(ExpressionError::NoVariable, name))
    }

    fn missing(&self, error: fn(String) -> ExpressionError, name: &str) -> ExpressionError {
        if self.kernel.has_dwarf() { error(name.into()) } else { ExpressionError::NoDwarf }
    }

    /// The value, then what it wraps, and so on.
    fn unwrapping(&self, value: Value<'a>) -> impl Iterator<Item = Value<'a>> {
        let inner =
            |outer: &Value<'a>| Some(outer.clone().field(self.types.wrapped(&outer.of_type)?));
        std::iter::successors(Some(value), inner).take(LONGEST_CHAIN)
    }

    fn field(&self, value: Value<'a>, name: &str) -> Compiled<Value<'a>> {
        let mut error =
            value.misfit(format!("`.{name}`"), "a struct, or `->` for a pointer to one");
        for value in self.unwrapping(value) {
            let Type::Record(record) = &value.of_type else { break };
            let mut fields = self.types.fields(record);
            match fields.iter().position(|field| field.name == name) {
                Some(index) if fields[index].is_bit_field => {
                    return Err(ExpressionError::BitField(name.into()));
                }
                Some(index) => return Ok(value.field(fields.swap_remove(index))),
                None => {
                    let (record, field) =
                        (record.name().unwrap_or("the struct".into()), name.into());
                    let fields = fields.into_iter().map(|field| field.name).collect();
                    error = ExpressionError::NoField { record, field, fields };
                }
            }
        }
        Err(error)
    }

    fn follow(&self, value: Value<'a>) -> Compiled<Value<'a>> {
        let pointer = self.pointer(value, "`->` or `*`")?;
        let Type::Pointer(target) = pointer.of_type.clone() else {
            unreachable!("it is a pointer")
        };
        Ok(pointer.then([Step::NotNull], *target, true))
    }

    fn pointer(&self, value: Value<'a>, operation: &str) -> Compiled<Value<'a>> {
        let loaded = self.loaded(value.clone(), operation).ok();
        let pointer = loaded.filter(|it| matches!(it.of_type, Type::Pointer(_)));
        pointer.ok_or_else(|| value.misfit(operation, "a pointer or an array"))
    }

    /// The number or the pointer itself, and no longer its place. An array gives its start.
    fn loaded(&self, value: Value<'a>, operation: &str) -> Compiled<Value<'a>> {
        let inner = self.unwrapping(value.clone()).last().unwrap_or(value.clone());
        match inner.of_type.clone() {
            Type::Array(element, _) => Ok(inner.then([], Type::Pointer(element), false)),
            of_type @ (Type::Number(1..9) | Type::Pointer(_)) => {
                let load = inner.is_place.then(|| Step::Load(self.types.size(&of_type) as u8));
                Ok(inner.then(load, of_type, false))
            }
            _ => Err(value.misfit(operation, "a number or a pointer")),
        }
    }

    fn binary(&self, operator: Operator, left: Value<'a>, right: &Syntax) -> Compiled<Value<'a>> {
        let (left, right) =
            (self.loaded(left, "arithmetic")?, self.loaded(self.value(right)?, "arithmetic")?);
        let mut steps = right.steps;
        let of_type = match (&left.of_type, &right.of_type, operator) {
            (Type::Pointer(target), Type::Number(_), Operator::Add | Operator::Subtract) => {
                steps.extend([
                    Step::Number(self.types.size(target)),
                    Step::Binary(Operator::Multiply),
                ]);
                left.of_type.clone()
            }
            _ => Type::Number(self.types.word),
        };
        Ok(left.then(steps.into_iter().chain([Step::Binary(operator)]), of_type, false))
    }
}
