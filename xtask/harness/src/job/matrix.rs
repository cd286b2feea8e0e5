//! Expands `[case.NAME.matrix]`, which has lists of values for `{placeholders}` in the case's keys. Each
//! combination of values is a case.

use std::collections::BTreeSet;

use itertools::Itertools;
use regex::{Captures, regex};
use toml::{Table, Value};

const MAX_COMBINATIONS: usize = 256;

/// One value for each key of a matrix.
pub struct Combination {
    /// The values as a part of a case's name, such as `m3-Os`.
    pub suffix: String,
    values: Table,
    /// The keys whose placeholders have been seen.
    used: BTreeSet<String>,
}

pub fn combinations(matrix: Table) -> Result<Vec<Combination>, String> {
    let axes = matrix.iter().map(|(key, values)| match values.as_array() {
        Some(values) if !values.is_empty() => {
            Ok(Vec::from_iter(values.iter().map(|it| (key.clone(), it.clone()))))
        }
        _ => Err(format!("matrix.{key} must be a list of values, as in [\"a\", \"b\"]")),
    });
    let axes = axes.collect::<Result<Vec<_>, _>>()?;
    if axes.is_empty() {
        return Err("the matrix is empty; give it a list of values for each placeholder".into());
    } else if axes.iter().map(Vec::len).fold(1, usize::saturating_mul) > MAX_COMBINATIONS {
        return Err(format!(
            "the matrix has more than {MAX_COMBINATIONS} combinations; give it fewer values"
        ));
    }
    let combination = |values: Vec<(String, Value)>| {
        let names =
            values.iter().map(|(key, value)| name_of(key, value)).collect::<Result<Vec<_>, _>>()?;
        Ok(Combination {
            suffix: names.join("-"),
            values: Table::from_iter(values),
            used: BTreeSet::new(),
        })
    };
    axes.into_iter().multi_cartesian_product().map(combination).collect()
}

/// A value as a word of a folder's name.
fn name_of(key: &str, value: &Value) -> Result<String, String> {
    let text = text_of(value.get("name").unwrap_or(value));
    let text = text.ok_or(format!(
        "each value of matrix.{key} must be a text, a number or a table with a `name`"
    ))?;
    let words = text
        .split(|it: char| !it.is_alphanumeric() && !"_.".contains(it))
        .filter(|it| !it.is_empty());
    Ok(Some(Vec::from_iter(words).join("-")).filter(|it| !it.is_empty()).unwrap_or("none".into()))
}

fn text_of(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Array(_) | Value::Table(_) => None,
        other => Some(other.to_string()),
    }
}

impl Combination {
    /// The table with its placeholders filled in.
    pub fn fill(&mut self, table: &Table) -> Result<Table, String> {
        table.iter().map(|(key, value)| Ok((key.clone(), self.fill_value(value)?))).collect()
    }

    /// Refuses a key that no placeholder has named, since its cases would all be the same.
    pub fn check_used(&self) -> Result<(), String> {
        let unused = self.values.keys().find(|key| !self.used.contains(*key));
        unused.map_or(Ok(()), |key| {
            Err(format!("no key has the placeholder {{{key}}}; use it, or drop it from the matrix"))
        })
    }

    fn fill_value(&mut self, value: &Value) -> Result<Value, String> {
        Ok(match value {
            Value::String(text) => self.fill_text(text)?,
            Value::Table(table) => self.fill(table)?.into(),
            // A placeholder that stands for a list adds its items to the list that it is in.
            Value::Array(items) => {
                let items =
                    items.iter().map(|it| self.fill_value(it)).collect::<Result<Vec<_>, _>>()?;
                Vec::from_iter(
                    items.into_iter().flat_map(|it| it.as_array().cloned().unwrap_or(vec![it])),
                )
                .into()
            }
            other => other.clone(),
        })
    }

    /// Braces that name no key of the matrix are a regex's or a shell's, and stay. So does `${NAME}`.
    fn fill_text(&mut self, text: &str) -> Result<Value, String> {
        let (mut filled, mut end) = (String::new(), 0);
        for found in regex!(r"\$?\{([\w-]+)(?:\.([\w-]+))?\}").captures_iter(text) {
            let Some(value) = self.value_of(&found)? else { continue };
            let whole = found.get_match();
            if whole.len() == text.len() {
                return Ok(value);
            }
            let part = text_of(&value)
                .ok_or(format!("{} is a list, so it must be the whole value", &found[0]))?;
            filled.extend([&text[end..whole.start()], &part]);
            end = whole.end();
        }
        Ok((filled + &text[end..]).into())
    }

    fn value_of(&mut self, placeholder: &Captures) -> Result<Option<Value>, String> {
        let key = &placeholder[1];
        let Some(value) = self.values.get(key).filter(|_| !placeholder[0].starts_with('$')) else {
            return Ok(None);
        };
        self.used.insert(key.into());
        let field = match placeholder.get(2) {
            Some(field) => value.get(field.as_str()),
            None => value.get("name").or(Some(value)),
        };
        field
            .cloned()
            .map(Some)
            .ok_or(format!("a value of matrix.{key} lacks the field of {}", &placeholder[0]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each combination's suffix, with the value of the key `it`.
    fn expand(matrix: &str, it: &str) -> Result<Vec<String>, String> {
        let case: Table = format!("it = {it}").parse().unwrap();
        let expand = |mut combination: Combination| {
            let filled = combination.fill(&case)?;
            combination.check_used()?;
            Ok(format!("{} {}", combination.suffix, filled["it"]))
        };
        combinations(matrix.parse().unwrap())?.into_iter().map(expand).collect()
    }

    #[test]
    fn placeholders_take_texts_numbers_fields_and_lists() {
        let matrix = "opt = ['-Os', '']\nsmp = [2]";
        assert_eq!(
            expand(matrix, "['cc {opt}', '{smp}']").unwrap(),
            ["Os-2 [\"cc -Os\", 2]", "none-2 [\"cc \", 2]"]
        );
        let boards = "board = [{ name = 'm3', qemu = ['a', 'b'] }]";
        assert_eq!(
            expand(boards, "['{board.qemu}', '{board}.elf']").unwrap(),
            ["m3 [\"a\", \"b\", \"m3.elf\"]"]
        );
    }

    #[test]
    fn the_braces_of_a_shell_or_a_regex_stay() {
        assert_eq!(expand("a = ['x']", "'${a} {a} b{2} {b}'").unwrap(), ["x \"${a} x b{2} {b}\""]);
    }

    #[test]
    fn a_matrix_that_cannot_be_meant_is_refused() {
        let huge = String::from_iter((0..70).map(|key| format!("k{key} = [1, 2]\n")));
        for (matrix, it, error) in [
            ("", "1", "is empty"),
            ("a = []", "'{a}'", "must be a list"),
            ("a = 'x'", "'{a}'", "must be a list"),
            ("a = [1]", "'{A}'", "no key has the placeholder {a}"),
            ("a = [{ cpu = 1 }]", "'{a.cpu}'", "a table with a `name`"),
            ("a = [{ name = 'x' }]", "'{a.cpu}'", "lacks the field of {a.cpu}"),
            ("a = [{ name = 'x', list = [1] }]", "'-{a.list}'", "must be the whole value"),
            (&huge, "1", "more than 256"),
        ] {
            assert!(expand(matrix, it).unwrap_err().contains(error), "{error}");
        }
    }
}
