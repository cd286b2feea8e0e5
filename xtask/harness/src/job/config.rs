//! Reads `qperf.toml`. Its keys are the long flags, and go through the same parser. A case is a named
//! table, `[case.NAME]`, that inherits the keys of the top level.

use std::env;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use qperf_analyzer::internal::text::read_text;
use toml::{Table, Value};

use super::flags::{PATH, RecordFlags, Settings, WORD};
use super::keys::{refuse_unknown, take};
use super::layer::{Key, Layer};
use super::limit::Limit;
use super::matrix::combinations;
use crate::error::{Error, InputError};

pub const CONFIG_FILE: &str = "qperf.toml";
const MAX_BYTES: u64 = 1 << 20;
const DEFAULT_BASELINES: &str = "qperf-baselines";

#[derive(Debug)]
pub struct Config {
    /// The folder of baselines.
    pub baselines: PathBuf,
    /// The top-level keys alone, as a case without a name.
    pub shared: Case,
    pub cases: Vec<Case>,
}

#[derive(Clone, Debug)]
pub struct Case {
    pub name: String,
    /// The name of the table whose matrix has made this case.
    pub family: Option<String>,
    pub limits: Vec<Limit>,
    /// The case's settings, with those that it inherits. The fields below are parsed from these.
    pub keys: Layer,
    pub build: Option<String>,
    pub include: Vec<PathBuf>,
    pub flags: RecordFlags,
}

impl Config {
    /// Reads the file that was named, or else the `qperf.toml` of the current folder. Having neither
    /// is the same as having an empty file.
    pub fn find(named: Option<&Path>) -> Result<Self, Error> {
        let path = named.unwrap_or(CONFIG_FILE.as_ref());
        let text =
            if named.is_some() || path.exists() { read_text(path, MAX_BYTES)? } else { "".into() };
        Self::parse(&text, &Layer::default()).map_err(|reason| unusable(path, &reason).into())
    }

    /// Reads the file for `check` or `bisect`, whose cases are deterministic and exact by default.
    pub fn read_for_gate(path: &Path) -> Result<Self, Error> {
        let mut defaults = Layer::default();
        defaults.set("deterministic", ["true"]);
        defaults.set("exact", ["true"]);
        let text = read_text(path, MAX_BYTES)?;
        Self::parse(&text, &defaults).map_err(|reason| unusable(path, &reason).into())
    }

    pub fn case(&self, name: &str) -> Option<&Case> {
        self.cases.iter().find(|case| case.name == name)
    }

    /// The case with this name, or all the cases of the matrix with this name.
    pub fn named(&self, name: &str) -> Vec<&Case> {
        self.cases.iter().filter(|case| case.is_named(name)).collect()
    }

    pub fn case_names(&self) -> Vec<&str> {
        self.cases.iter().map(|case| case.name.as_str()).collect()
    }

    /// Parses the file. Each case inherits from the top level, which inherits from `defaults`.
    fn parse(text: &str, defaults: &Layer) -> Result<Self, String> {
        let mut table: Table = text.parse().map_err(|error: toml::de::Error| error.to_string())?;
        let baselines = take(&mut table, "baselines")?.unwrap_or(DEFAULT_BASELINES.to_owned());
        let cases: Table = take(&mut table, "case")?.unwrap_or_default();
        let shared = Case::of_table("", table.clone(), defaults, &["baselines", "case"])?;
        let expand = |(name, own): (String, Value)| {
            let cases = Case::expand(&name, own, &table, defaults);
            cases.map_err(|reason| format!("in [case.{name}]: {reason}"))
        };
        let cases: Vec<Case> =
            cases.into_iter().map(expand).flatten_ok().collect::<Result<_, _>>()?;
        let families = cases.iter().filter_map(|it| it.family.as_ref()).dedup();
        if let Some(name) = cases.iter().map(|it| &it.name).chain(families).duplicates().next() {
            return Err(format!(
                "two cases are named {name}; rename a case, or a value of its matrix"
            ));
        }
        Ok(Self { baselines: expand_home(&baselines).into(), shared, cases })
    }
}

impl Case {
    /// A case without limits.
    pub(super) fn new(name: &str, keys: Layer) -> Result<Self, String> {
        let Settings { build, include, flags, .. } = keys.parse()?;
        Ok(Self {
            name: name.into(),
            family: None,
            limits: Vec::new(),
            keys,
            build,
            include,
            flags,
        })
    }

    pub fn is_named(&self, name: &str) -> bool {
        self.name == name || self.family.as_deref() == Some(name)
    }

    /// Parses a table of `[case]` into its one case, or into those of its matrix. `top` is the top level.
    fn expand(name: &str, own: Value, top: &Table, defaults: &Layer) -> Result<Vec<Self>, String> {
        case_name(name)?;
        let Value::Table(mut own) = own else { return Err("a case must be a table".into()) };
        let parse = |name: &str, top: Table, own: Table| {
            let shared = Self::of_table("", top, defaults, &[])?;
            let mut case = Self::of_table(name, own, &shared.keys, &["matrix"])?;
            case.limits.splice(..0, shared.limits);
            Ok::<_, String>(case)
        };
        let Some(matrix) = take(&mut own, "matrix")? else {
            return Ok(vec![parse(name, top.clone(), own)?]);
        };
        let cases = combinations(matrix)?.into_iter().map(|mut values| {
            let (top, own) = (values.fill(top)?, values.fill(&own)?);
            values.check_used()?;
            Ok(Self {
                family: Some(name.into()),
                ..parse(&format!("{name}-{}", values.suffix), top, own)?
            })
        });
        cases.collect()
    }

    /// Parses one table. `taken` are keys that the caller has handled, which may be suggested for a typo.
    fn of_table(
        name: &str,
        mut table: Table,
        outer: &Layer,
        taken: &[&str],
    ) -> Result<Self, String> {
        if table.get("limit").is_some_and(Value::is_table) {
            return Err("a limit's heading needs double brackets, as in [[case.NAME.limit]]".into());
        }
        let limits: Vec<Table> = take(&mut table, "limit")?.unwrap_or_default();
        let limits = limits.into_iter().map(Limit::parse).collect::<Result<_, _>>()?;
        let settings = Vec::from_iter(Key::spellings().map(|(spelling, _)| spelling));
        refuse_unknown(&table, &[&settings[..], &["limit"], taken].concat())?;
        let mut own = Layer::default();
        for (spelling, value) in table {
            let texts = flag_values(Key::named(&spelling), value);
            own.add(&spelling, texts.map_err(|reason| format!("{spelling} {reason}"))?);
        }
        Ok(Self { limits, ..Self::new(name, own.inheriting(outer))? })
    }
}

/// Checks that a case's name can also be the name of a run folder.
pub fn case_name(name: &str) -> Result<String, &'static str> {
    let is_plain = name.starts_with(char::is_alphanumeric)
        && name.chars().all(|character| character.is_alphanumeric() || "-_.".contains(character));
    let is_taken = name == "latest" || name.parse::<u64>().is_ok();
    let cure = "use letters, digits, '-', '_' and '.', but not a number or \"latest\"";
    (is_plain && !is_taken).then(|| name.into()).ok_or(cure)
}

pub(super) fn unusable(path: &Path, reason: &str) -> InputError {
    InputError::Config { path: path.into(), reason: reason.trim_end().into() }
}

/// The values that the key's flag would be given. An error is the rest of a sentence about the key.
fn flag_values(key: Key, value: Value) -> Result<Vec<String>, &'static str> {
    let text = |value| match value {
        Value::Boolean(is_set) if key.is_switch() => Ok(is_set.to_string()),
        _ if key.is_switch() => Err("must be true or false"),
        Value::Boolean(_) => {
            Err("takes a value, and not true or false; leave it out for its default")
        }
        Value::String(text) if key.is(PATH) || key.is(WORD) => Ok(match text.split_once(' ') {
            // One `qemu-arg` can hold an option and its value, as in "-bios ~/sbi.bin".
            Some((option, value)) if key.name() == "qemu-arg" && option.starts_with('-') => {
                format!("{option} {}", expand_home(value))
            }
            _ => expand_home(&text),
        }),
        Value::String(text) => Ok(text),
        Value::Integer(_) | Value::Float(_) => Ok(value.to_string()),
        _ => Err("must be a text, a number, true, false or a list of those"),
    };
    match value {
        Value::Array(values) if values.len() > 1 && !key.takes_list() => {
            Err("takes one value, and not a list; write a command as one string")
        }
        Value::Array(values) => values.into_iter().map(text).collect(),
        _ if key.name() == "command" => Err(r#"must be a list of words, as in ["make", "qemu"]"#),
        Value::Table(pairs)
            if key.name() == "workloads" && pairs.keys().any(|it| it.contains('=')) =>
        {
            Err("has a name with '='; rename it")
        }
        // A table is for a flag that takes NAME=VALUE.
        Value::Table(pairs) => {
            pairs.into_iter().map(|(name, value)| Ok(format!("{name}={}", text(value)?))).collect()
        }
        value => Ok(vec![text(value)?]),
    }
}

/// Expands a leading `~`, since no shell does that for a path in `qperf.toml`.
fn expand_home(path: &str) -> String {
    match env::home_dir() {
        Some(home) if path == "~" || path.starts_with("~/") => {
            path.replacen('~', &home.to_string_lossy(), 1)
        }
        _ => path.into(),
    }
}
