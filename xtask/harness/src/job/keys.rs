//! Takes values out of a TOML table. An error gives only the reason, and the caller adds the file's name.

use qperf_analyzer::internal::text::nearest;
use serde::de::DeserializeOwned;
use toml::{Table, Value};

pub fn take<T: DeserializeOwned>(table: &mut Table, key: &str) -> Result<Option<T>, String> {
    let value = table.remove(key).map(Value::try_into).transpose();
    value.map_err(|error| format!("{key}: {}", error.message()))
}

pub fn refuse_unknown(table: &Table, known: &[&str]) -> Result<(), String> {
    let Some(key) = table.keys().find(|key| !known.contains(&key.as_str())) else { return Ok(()) };
    Err(match nearest(key, known.iter().copied()).first() {
        Some(near) => format!("unknown key {key:?}; did you mean {near:?}?"),
        None => format!("unknown key {key:?}; the keys are {}", known.join(", ")),
    })
}
