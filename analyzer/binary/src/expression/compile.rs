//! Type-checks an expression against a kernel's DWARF, and compiles it into the [`Step`]s of the
//! stack machine that the plugin runs to read the current task.

use std::rc::Rc;

use addr2line::gimli;
use qperf_format::tasks::{Operator, Step};

use super::dies::{DieFinder, LONGEST_CHAIN};
use super::error::ExpressionError;
use super::parser::{Expr, parse};
use super::types::{Field, Type, Types};
use crate::files::Binary;
use crate::symbols::{DebugInfo, SplitFile, split_file};

/// A name that ends in a NUL is read up to this many bytes.
const LONGEST_NAME: u64 = 64;

type Compiled<T> = Result<T, ExpressionError>;

/// A compiled subexpression. Its steps push a value of this type, or if `is_place`, its address.
#[derive(Clone)]
struct Operand<'a> {
    steps: Vec<Step>,
    of_type: Type<'a>,
    is_place: bool,
}

impl<'a> Operand<'a> {
    /// Appends steps, after which the result is a value of this type.
    fn then_value(mut self, steps: impl IntoIterator<Item = Step>, of_type: Type<'a>) -> Self {
        self.steps.extend(steps);
        Self { steps: self.steps, of_type, is_place: false }
    }

    fn field(self, field: Field<'a>) -> Self {
        let steps = [Step::Number(field.offset), Step::Binary(Operator::Add)];
        Self { is_place: true, ..self.then_value(steps, field.of_type) }
    }

    fn wrong_type(&self, operation: impl Into<String>, needed: &'static str) -> ExpressionError {
        let given = self.of_type.description();
        ExpressionError::WrongType { operation: operation.into(), needed, given }
    }
}

/// A compiler for expressions over one kernel's variables and types.
pub struct Expressions<'a> {
    kernel: &'a Binary,
    pub(super) types: Types<'a>,
}

impl<'a> Expressions<'a> {
    /// Calls `use_it` with a compiler for expressions over this kernel's variables.
    pub fn over<T>(kernel: &Binary, use_it: impl FnOnce(&Expressions) -> T) -> T {
        let (info, split) = (DebugInfo::unchecked(kernel), split_file(kernel));
        let split = split.as_ref().map(SplitFile::sections).unwrap_or_default();
        let entries = DieFinder { dwarf: Rc::new(info.dwarf()), split: &split };
        use_it(&Expressions { kernel, types: Types { entries, word: kernel.arch().word.into() } })
    }

    /// Compiles `--task-id` into steps that push a number or a pointer.
    pub fn id(&self, text: &str) -> Compiled<Vec<Step>> {
        let value = self.value(&parse(text)?)?;
        if let Type::Array(..) = value.of_type {
            return Err(
                value.wrong_type("a task's id", "a number or a pointer, as in `tasks[$cpu]`")
            );
        }
        let value = self.loaded(value, "a task's id")?;
        let is_pointer = matches!(value.of_type, Type::Pointer(_));
        Ok(value.steps.into_iter().chain(is_pointer.then_some(Step::NotNull)).collect())
    }

    /// Compiles `--task-name` into steps that push the address of text, then its maximum length.
    pub fn name(&self, text: &str) -> Compiled<Vec<Step>> {
        let given = self.value(&parse(text)?)?;
        let text = self.unwrapping(given.clone()).find_map(|value| {
            let length = match &value.of_type {
                Type::Array(element, count @ 1..) if element.is_byte() => *count,
                Type::Array(byte, _) | Type::Pointer(byte) if byte.is_byte() => LONGEST_NAME,
                _ => return self.counted_text(&value),
            };
            Some([self.loaded(value, "").ok()?.steps, vec![Step::Number(length)]].concat())
        });
        let needed = "an array of characters, a pointer to one, a `&str` or a `String`";
        text.ok_or_else(|| given.wrong_type("a task's name", needed))
    }

    /// Compiles a Rust string, which has a length and, within its other field, a pointer to bytes.
    fn counted_text(&self, value: &Operand<'a>) -> Option<Vec<Step>> {
        let fields = |value: &Operand<'a>| self.types.fields(&value.of_type);
        let (lengths, mut others): (Vec<_>, Vec<_>) =
            fields(value).into_iter().partition(|it| ["len", "length"].contains(&&*it.name));
        let (Some(length), 1) = (lengths.into_iter().next(), others.len()) else { return None };
        let length = self.loaded(value.clone().field(length), "").ok()?;
        let is_text =
            |it: &&Operand| matches!(&it.of_type, Type::Pointer(target) if target.is_byte());
        let mut level = vec![value.clone().field(others.remove(0))];
        for _ in 0..LONGEST_CHAIN {
            if let Some(pointer) = level.iter().find(is_text) {
                return Some([self.loaded(pointer.clone(), "").ok()?.steps, length.steps].concat());
            }
            for outer in std::mem::take(&mut level) {
                level.extend(fields(&outer).into_iter().map(|it| outer.clone().field(it)));
            }
        }
        None
    }

    fn value(&self, expr: &Expr) -> Compiled<Operand<'a>> {
        let word = Type::Number(self.types.word);
        let number = |step| Operand { steps: vec![step], of_type: word, is_place: false };
        Ok(match expr {
            Expr::Number(value) => number(Step::Number(*value)),
            Expr::Register("cpu") => number(Step::Cpu),
            Expr::Register(name) => number(self.register(name)?),
            Expr::Variable(name) => self.variable(name)?,
            Expr::ThisCpu(inner) => {
                let mut value = self.place(inner, "`this_cpu`")?;
                // x86 Linux may link per-CPU variables from zero, and then does not relocate them.
                if let Some(&Step::KernelAddress(address)) = value.steps.first()
                    && address < self.kernel.entry() / 2
                {
                    value.steps[0] = Step::Number(address);
                }
                value.steps.extend([Step::PerCpuBase, Step::Binary(Operator::Add)]);
                value
            }
            Expr::Cast(name, stars, inner) => {
                let named = self.types.named(name);
                let named = named.ok_or_else(|| self.missing(ExpressionError::NoType, name))?;
                let of_type = (0..*stars).fold(named, |target, _| Type::Pointer(target.into()));
                self.loaded(self.value(inner)?, "a cast")?.then_value([], of_type)
            }
            Expr::Field(record, name) => self.field(self.value(record)?, name)?,
            Expr::Index(array, index) => {
                let start = self.pointer(self.value(array)?, "`[]`")?;
                self.dereference(self.binary(Operator::Add, start, index)?)?
            }
            Expr::Dereference(pointer) => self.dereference(self.value(pointer)?)?,
            Expr::AddressOf(inner) => {
                let place = self.place(inner, "`&`")?;
                let of_type = Type::Pointer(place.of_type.clone().into());
                place.then_value([], of_type)
            }
            Expr::Binary(operator, left, right) => {
                self.binary(*operator, self.value(left)?, right)?
            }
        })
    }

    /// Compiles an expression that must have an address, like an lvalue in C.
    fn place(&self, expr: &Expr, operation: &str) -> Compiled<Operand<'a>> {
        match self.value(expr)? {
            place if place.is_place => Ok(place),
            value => Err(value.wrong_type(operation, "a variable or a field")),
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

    fn variable(&self, name: &str) -> Compiled<Operand<'a>> {
        // If the symbol table has the address, a declaration is enough, and is found sooner.
        let [in_table] = self.kernel.addresses_of([name]);
        let found = self.types.entries.named(&[gimli::DW_TAG_variable], name).find_map(|entry| {
            let is_declaration = entry.has(gimli::DW_AT_declaration);
            // A linker leaves a variable that it has discarded at address zero.
            let address = entry.address().filter(|&it| it != 0 || in_table == Some(0));
            let address = address.or(if is_declaration { in_table } else { None })?;
            let steps = vec![Step::KernelAddress(address)];
            Some(Operand { steps, of_type: Type::of(&entry), is_place: true })
        });
        found.ok_or_else(|| self.missing(ExpressionError::NoVariable, name))
    }

    fn missing(&self, error: fn(String) -> ExpressionError, name: &str) -> ExpressionError {
        if self.kernel.has_dwarf() { error(name.into()) } else { ExpressionError::NoDwarf }
    }

    /// The value, then the field that it wraps, and so on, as for `Mutex<UnsafeCell<u32>>`.
    fn unwrapping(&self, value: Operand<'a>) -> impl Iterator<Item = Operand<'a>> {
        let inner =
            |outer: &Operand<'a>| Some(outer.clone().field(self.types.wrapped(&outer.of_type)?));
        std::iter::successors(Some(value), inner).take(LONGEST_CHAIN)
    }

    fn field(&self, value: Operand<'a>, name: &str) -> Compiled<Operand<'a>> {
        let mut error =
            value.wrong_type(format!("`.{name}`"), "a struct, or `->` for a pointer to one");
        for value in self.unwrapping(value) {
            let Type::Record(record) = &value.of_type else { break };
            let mut fields = self.types.fields(&value.of_type);
            match fields.iter().position(|field| field.name == name) {
                Some(index) if fields[index].is_bit_field => {
                    return Err(ExpressionError::BitField(name.into()));
                }
                Some(index) => return Ok(value.field(fields.swap_remove(index))),
                None => {
                    let record = record.name().unwrap_or("the struct".into());
                    let fields = fields.into_iter().map(|field| field.name).collect();
                    error = ExpressionError::NoField { record, field: name.into(), fields };
                }
            }
        }
        Err(error)
    }

    fn dereference(&self, value: Operand<'a>) -> Compiled<Operand<'a>> {
        let pointer = self.pointer(value, "`->` or `*`")?;
        let Type::Pointer(target) = pointer.of_type.clone() else {
            unreachable!("it is a pointer")
        };
        Ok(Operand { is_place: true, ..pointer.then_value([Step::NotNull], *target) })
    }

    fn pointer(&self, value: Operand<'a>, operation: &str) -> Compiled<Operand<'a>> {
        let loaded = self.loaded(value.clone(), operation).ok();
        let pointer = loaded.filter(|it| matches!(it.of_type, Type::Pointer(_)));
        pointer.ok_or_else(|| value.wrong_type(operation, "a pointer or an array"))
    }

    /// Loads a number or a pointer from its place. An array becomes a pointer to its first element.
    fn loaded(&self, value: Operand<'a>, operation: &str) -> Compiled<Operand<'a>> {
        let inner = self.unwrapping(value.clone()).last().unwrap_or(value.clone());
        match inner.of_type.clone() {
            Type::Array(element, _) => Ok(inner.then_value([], Type::Pointer(element))),
            of_type @ (Type::Number(1..9) | Type::Pointer(_)) => {
                let load = inner.is_place.then(|| Step::Load(self.types.size(&of_type) as u8));
                Ok(inner.then_value(load, of_type))
            }
            _ => Err(value.wrong_type(operation, "a number or a pointer")),
        }
    }

    fn binary(&self, operator: Operator, left: Operand<'a>, right: &Expr) -> Compiled<Operand<'a>> {
        let (left, right) =
            (self.loaded(left, "arithmetic")?, self.loaded(self.value(right)?, "arithmetic")?);
        let mut steps = right.steps;
        let of_type = match (&left.of_type, &right.of_type, operator) {
            (Type::Pointer(target), Type::Number(_), Operator::Add | Operator::Subtract) => {
                let size = self.types.size(target);
                steps.extend([Step::Number(size), Step::Binary(Operator::Multiply)]);
                left.of_type.clone()
            }
            _ => Type::Number(self.types.word),
        };
        Ok(left.then_value(steps.into_iter().chain([Step::Binary(operator)]), of_type))
    }
}
