//! Takes values out of a TOML table. An error gives only the reason, and the caller adds the file's name.

use qperf_analyzer::internal::text::nearest;
use toml::{Table, Value};

pub fn take<T: serde::de::DeserializeOwned>(
    table: &mut Table,
    key: &str,
) -> Result<Option<T>, String> {
    table
        .remove(key)
        .map(Value::try_into)
        .transpose()
        .map_err(|error| format!("{key}: {}", error.message()))
}

pub fn refuse_unknown(table: &Table, known: &[&str]) -> Result<(), String> {
    match table.keys().find(|key| !known.contains(&key.as_str())) {
        None => Ok(()),
        Some(key) => Err(match nearest(key, known.iter().copied()).first() {
            Some(near) => format!("unknown key {key:?}; did you mean {near:?}?"),
            None => format!("unknown key {key:?}; the keys are {}", known.join(", ")),
        }),
    }
}
