//! `qperf.toml`. Its keys are the long flags, and go through the same parser.

use std::path::{Path, PathBuf};

use clap::{Arg, Args, Command};
use qperf_analyzer::internal::{nearest, read_text};
use toml::{Table, Value};

use crate::error::Error;
use crate::gate::Limit;
use crate::store::case_name;

pub const CONFIG_FILE: &str = "qperf.toml";
const MAX_BYTES: u64 = 1 << 20;
const DEFAULT_BASELINES: &str = "qperf-baselines";

pub struct Config<F> {
    pub baselines: PathBuf,
    /// The top-level keys alone.
    pub shared: Case<F>,
    pub cases: Vec<Case<F>>,
}

/// `F` holds the flags.
pub struct Case<F> {
    pub name: String,
    /// A shell command.
    pub build: Option<String>,
    pub flags: F,
    pub limits: Vec<Limit>,
}

impl<F: Args> Config<F> {
    /// Each case starts from `defaults`, then takes the file's top-level keys, then its own.
    pub fn read(path: &Path, defaults: &Table) -> Result<Self, Error> {
        let parse = |text: &str| -> Result<Self, String> {
            let mut shared: Table =
                text.parse().map_err(|error: toml::de::Error| error.to_string())?;
            let baselines = take(&mut shared, "baselines")?.unwrap_or(DEFAULT_BASELINES.into());
            let cases: Table = take(&mut shared, "case")?.unwrap_or_default();
            let top_level = Case::parse("", shared.clone(), &["baselines", "case"])?;
            let flags = parser::<F>();
            let case = |(name, own): (String, Value)| {
                let in_case = |reason: &str| format!("in [case.{name}]: {reason}");
                case_name(&name).map_err(in_case)?;
                let Value::Table(own) = own else { return Err(in_case("a case must be a table")) };
                let inherited = defaults.clone().into_iter().chain(shared.clone());
                let mut keys: Table = inherited.collect();
                keys.retain(|key, _| !own.keys().any(|own| sets_the_same(&flags, key, own)));
                keys.extend(own);
                Case::parse(&name, keys, &[]).map_err(|reason| in_case(&reason))
            };
            let cases = cases.into_iter().map(case).collect::<Result<_, _>>()?;
            Ok(Self { baselines, shared: top_level, cases })
        };
        parse(&read_text(path, MAX_BYTES)?)
            .map_err(|reason| Error::Input(format!("{}: {}", path.display(), reason.trim_end())))
    }
}

impl<F: Args> Case<F> {
    fn parse(name: &str, mut keys: Table, other_keys: &[&str]) -> Result<Self, String> {
        let limits: Vec<Table> = take(&mut keys, "limit")?.unwrap_or_default();
        let limits = limits.into_iter().map(Limit::parse).collect::<Result<_, _>>()?;
        let build = take(&mut keys, "build")?;
        let command: Vec<String> = take(&mut keys, "command")?.unwrap_or_default();

        let parser = parser::<F>();
        let flag_names =
            parser.get_arguments().flat_map(|flag| flag.get_long_and_visible_aliases()).flatten();
        let known: Vec<_> = flag_names
            .chain(["build", "command", "limit"])
            .chain(other_keys.iter().copied())
            .collect();
        refuse_unknown(&keys, &known)?;
        let mut arguments = Vec::new();
        for (key, value) in keys {
            let values = match value {
                Value::Array(values) => values,
                // For flags that take NAME=VALUE.
                Value::Table(named) => (named.into_iter())
                    .map(|(name, value)| {
                        value.as_str().map_or(Value::Array(Vec::new()), |text| {
                            format!("{name}={text}").into()
                        })
                    })
                    .collect(),
                value => vec![value],
            };
            for value in values {
                match value {
                    Value::Boolean(is_set) => arguments.extend(is_set.then(|| format!("--{key}"))),
                    Value::String(text) => arguments.push(format!("--{key}={text}")),
                    Value::Integer(_) | Value::Float(_) => {
                        arguments.push(format!("--{key}={value}"))
                    }
                    _ => {
                        return Err(format!(
                            "{key} must be a text, a number, true, false or a list of those"
                        ));
                    }
                }
            }
        }
        arguments.push("--".into());
        let matches = parser.try_get_matches_from(arguments.into_iter().chain(command));
        let flags = matches.and_then(|matches| F::from_arg_matches(&matches)).map_err(|error| {
            let text = error.to_string();
            text.trim_start_matches("error: ")
                .split("\n\n")
                .next()
                .unwrap_or_default()
                .replace("'--", "'")
        })?;
        Ok(Self { name: name.into(), build, flags, limits })
    }
}

fn parser<F: Args>() -> Command {
    F::augment_args(Command::new(CONFIG_FILE)).no_binary_name(true).disable_help_flag(true)
}

/// Whether two keys are spellings of one flag, or flags that exclude each other.
fn sets_the_same(parser: &Command, one: &str, other: &str) -> bool {
    let flag = |key| {
        let is_named =
            |flag: &&Arg| flag.get_long_and_visible_aliases().is_some_and(|it| it.contains(&key));
        parser.get_arguments().find(is_named)
    };
    let excludes = |a, b| parser.get_arg_conflicts_with(a).contains(&b);
    flag(one).zip(flag(other)).is_some_and(|(a, b)| a == b || excludes(a, b) || excludes(b, a))
}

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
