//! Guesses expressions for `--task-id` and `--task-name` from the names in a kernel's DWARF.

use addr2line::gimli;
use itertools::Itertools;

use super::compile::Expressions;
use super::types::{Field, Type};

/// How many fields and indexes lie between a variable and the pointer to the task, at most.
const DEEPEST: usize = 4;
const CURRENT: [&str; 4] = ["cur", "running", "active", "this"];
const OTHER: [&str; 6] = ["idle", "next", "prev", "last", "init", "head"];
const TASK: [&str; 5] = ["task", "thread", "tcb", "proc", "fiber"];
const NAMES: [&str; 4] = ["name", "comm", "title", "label"];
const IDS: [&str; 3] = ["tid", "pid", "id"];

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Proposal {
    pub id: String,
    pub name: Option<String>,
}

impl<'a> Expressions<'a> {
    /// Expressions that compile and look as if they read the running task, the likeliest first.
    pub fn proposals(&self) -> Vec<Proposal> {
        let variables = self.types.entries.matching(&[gimli::DW_TAG_variable], |_| true);
        let variables = variables.filter(|it| it.address().is_some_and(|address| address != 0));
        let mut level =
            Vec::from_iter(variables.filter_map(|it| Some((it.name()?, Type::of(&it)))));
        let mut found = Vec::new();
        for _ in 0..=DEEPEST {
            for (path, of_type) in std::mem::take(&mut level) {
                match self.unwrapped(of_type) {
                    _ if has_word(&path, &OTHER) => {}
                    Type::Pointer(task) => found.extend(self.propose(&path, &task)),
                    Type::Array(element, _) if !path.contains('[') => {
                        level.push((format!("{path}[$cpu]"), *element))
                    }
                    record => level.extend(
                        self.types
                            .fields(&record)
                            .into_iter()
                            .map(|it| (format!("{path}.{}", it.name), it.of_type)),
                    ),
                }
            }
        }
        found.into_iter().sorted_by_key(|it| it.0).map(|it| it.1).unique().collect()
    }

    /// A proposal for this pointer with its rank, if the pointer may be to the running task.
    fn propose(&self, pointer: &str, task: &Type<'a>) -> Option<([bool; 2], Proposal)> {
        let last_part = pointer.rsplit('.').next().unwrap_or_default();
        let says_current = has_word(last_part, &CURRENT);
        let is_cpus_task = has_word(&pointer.replace("$cpu", ""), &["cpu", "hart", "core"])
            && has_word(last_part, &TASK);
        let Type::Record(record) = task else { return None };
        if !(says_current || is_cpus_task)
            || !has_word(&format!("{last_part} {}", record.name().unwrap_or_default()), &TASK)
        {
            return None;
        }
        let fields = self.types.fields(&self.unwrapped(task.clone()));
        let of_task = |field: &Field| format!("{pointer}->{}", field.name);
        let names =
            NAMES.iter().flat_map(|word| fields.iter().filter(|it| has_word(&it.name, &[*word])));
        let name = names.map(of_task).find(|it| self.name(it).is_ok());
        let ids = IDS
            .iter()
            .flat_map(|id| fields.iter().filter(move |it| it.name.eq_ignore_ascii_case(id)));
        let id = ids.map(of_task).chain([pointer.into()]).find(|it| self.id(it).is_ok())?;
        Some(([!says_current, name.is_none()], Proposal { id, name }))
    }

    /// The type inside any wrappers, which an expression looks through.
    fn unwrapped(&self, of_type: Type<'a>) -> Type<'a> {
        let inner = |outer: &Type<'a>| Some(self.types.wrapped(outer)?.of_type);
        let layers = std::iter::successors(Some(of_type), inner).take(super::dies::LONGEST_CHAIN);
        layers.last().unwrap_or(Type::Opaque)
    }
}

fn has_word(name: &str, words: &[&str]) -> bool {
    let name = name.to_lowercase();
    words.iter().any(|word| name.contains(word))
}
