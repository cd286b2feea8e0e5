//! `qperf.toml`. Its keys are the long flags, and go through the same parser.

use std::path::{Path, PathBuf};

use clap::{Arg, Args, Command, FromArgMatches};
use qperf_analyzer::Options;
use qperf_analyzer::internal::text::read_text;
use toml::{Table, Value};

use super::flags::RecordFlags;
use super::home::expand_home;
use super::keys::{refuse_unknown, take};
use super::limit::Limit;
use crate::error::{Error, InputError};

pub const CONFIG_FILE: &str = "qperf.toml";
const MAX_BYTES: u64 = 1 << 20;
const DEFAULT_BASELINES: &str = "qperf-baselines";

#[derive(Debug)]
pub struct Config {
    pub baselines: PathBuf,
    /// The top-level keys alone.
    pub shared: Case,
    pub cases: Vec<Case>,
}

#[derive(Clone, Debug)]
pub struct Case {
    pub name: String,
    /// A shell command.
    pub build: Option<String>,
    /// Files that git ignores, which both sides' builds get.
    pub include: Vec<PathBuf>,
    pub flags: RecordFlags,
    pub options: Options,
    pub limits: Vec<Limit>,
    /// All that it was made from, apart from its limits.
    pub keys: Table,
}

// The flags that can be keys.
#[derive(Args)]
struct Keys {
    #[command(flatten)]
    flags: RecordFlags,
    #[command(flatten)]
    options: Options,
}

impl Config {
    /// Reads the file that was named, or else the usual one if it is there.
    pub fn find(named: Option<&Path>) -> Result<Option<Self>, Error> {
        let path = named.or(Some(Path::new(CONFIG_FILE)).filter(|usual| usual.exists()));
        path.map(|path| Self::read(path, &Table::new())).transpose()
    }

    /// Each case starts from `defaults`, then takes the file's top-level keys, then its own. It has
    /// the top-level limits as well as its own.
    pub fn read(path: &Path, defaults: &Table) -> Result<Self, Error> {
        Self::parse(&read_text(path, MAX_BYTES)?, defaults).map_err(|reason| {
            InputError::Config { path: path.into(), reason: reason.trim_end().into() }.into()
        })
    }

    /// A gated case is deterministic and exact unless it says otherwise.
    pub fn read_for_gate(path: &Path) -> Result<Self, Error> {
        Self::read(path, &toml::toml! { deterministic = true exact = true })
    }

    pub fn case(&self, name: &str) -> Option<&Case> {
        self.cases.iter().find(|case| case.name == name)
    }

    pub fn case_names(&self) -> Vec<&str> {
        self.cases.iter().map(|case| case.name.as_str()).collect()
    }

    fn parse(text: &str, defaults: &Table) -> Result<Self, String> {
        let mut shared: Table = text.parse().map_err(|error: toml::de::Error| error.to_string())?;
        expand_home(&mut shared);
        let baselines = take(&mut shared, "baselines")?.unwrap_or(DEFAULT_BASELINES.into());
        let cases: Table = take(&mut shared, "case")?.unwrap_or_default();
        let top_level = Case::parse("", shared.clone(), &["baselines", "case"])?;
        let flags = parser();
        let case = |(name, own): (String, Value)| {
            let in_case = |reason: &str| format!("in [case.{name}]: {reason}");
            case_name(&name).map_err(in_case)?;
            let Value::Table(own) = own else { return Err(in_case("a case must be a table")) };
            let inherited = defaults.clone().into_iter().chain(shared.clone());
            let mut keys: Table = inherited.collect();
            keys.remove("limit");
            keys.retain(|key, _| !own.keys().any(|own| sets_the_same(&flags, key, own)));
            keys.extend(own);
            let mut case = Case::parse(&name, keys, &[]).map_err(|reason| in_case(&reason))?;
            case.limits.splice(..0, top_level.limits.iter().cloned());
            Ok(case)
        };
        let cases = cases.into_iter().map(case).collect::<Result<_, _>>()?;
        Ok(Self { baselines, shared: top_level, cases })
    }
}

impl Case {
    pub(super) fn parse(name: &str, mut keys: Table, other_keys: &[&str]) -> Result<Self, String> {
        let limits: Vec<Table> = take(&mut keys, "limit")?.unwrap_or_default();
        let limits = limits.into_iter().map(Limit::parse).collect::<Result<_, _>>()?;
        let all_keys = keys.clone();
        let build = take(&mut keys, "build")?;
        let include = take(&mut keys, "include")?.unwrap_or_default();
        let command: Vec<String> = take(&mut keys, "command")?.unwrap_or_default();

        let parser = parser();
        let flag_names =
            parser.get_arguments().flat_map(|flag| flag.get_long_and_visible_aliases()).flatten();
        let known: Vec<_> = flag_names
            .chain(["build", "include", "command", "limit"])
            .chain(other_keys.iter().copied())
            .collect();
        refuse_unknown(&keys, &known)?;
        let arguments = as_flags(keys, &parser)?.into_iter().chain(["--".into()]).chain(command);
        let parsed =
            parser.try_get_matches_from(arguments).and_then(|it| Keys::from_arg_matches(&it));
        let Keys { flags, options } = parsed.map_err(|error| {
            // The first paragraph has the cause. It names flags, which here are keys.
            let text = error.to_string();
            let cause = text.trim_start_matches("error: ").split("\n\n").next();
            cause.unwrap_or_default().replace("'--", "'")
        })?;
        Ok(Self { name: name.into(), build, include, flags, options, limits, keys: all_keys })
    }
}

/// Checks that a case's name can also be that of a folder in the store.
pub fn case_name(name: &str) -> Result<String, &'static str> {
    let is_plain = name.starts_with(char::is_alphanumeric)
        && name.chars().all(|character| character.is_alphanumeric() || "-_.".contains(character));
    let is_taken = name == "latest" || name.parse::<u64>().is_ok();
    let cure = "use letters, digits, '-', '_' and '.', but not a number or \"latest\"";
    (is_plain && !is_taken).then(|| name.into()).ok_or(cure)
}

fn as_flags(keys: Table, parser: &Command) -> Result<Vec<String>, String> {
    let mut arguments = Vec::new();
    for (key, value) in keys {
        let values = match value {
            Value::Array(values) => values,
            // A table is for a flag that takes NAME=VALUE.
            Value::Table(named) => (named.into_iter())
                .map(|(name, value)| match value {
                    Value::String(text) => format!("{name}={text}").into(),
                    Value::Integer(number) => format!("{name}={number}").into(),
                    _ => Value::Array(Vec::new()),
                })
                .collect(),
            value => vec![value],
        };
        for value in values {
            match value {
                Value::Boolean(_)
                    if flag(parser, &key).is_some_and(|it| it.get_action().takes_values()) =>
                {
                    return Err(format!(
                        "{key} takes a value, and not true or false; leave it out for its default"
                    ));
                }
                Value::Boolean(is_set) => arguments.extend(is_set.then(|| format!("--{key}"))),
                Value::String(text) => arguments.push(format!("--{key}={text}")),
                Value::Integer(_) | Value::Float(_) => arguments.push(format!("--{key}={value}")),
                _ => {
                    return Err(format!(
                        "{key} must be a text, a number, true, false or a list of those"
                    ));
                }
            }
        }
    }
    Ok(arguments)
}

fn parser() -> Command {
    Keys::augment_args(Command::new(CONFIG_FILE)).no_binary_name(true).disable_help_flag(true)
}

fn flag<'a>(parser: &'a Command, key: &str) -> Option<&'a Arg> {
    parser
        .get_arguments()
        .find(|it| it.get_long_and_visible_aliases().is_some_and(|it| it.contains(&key)))
}

/// Whether two keys are spellings of one flag, or flags that exclude each other.
fn sets_the_same(parser: &Command, one: &str, other: &str) -> bool {
    let excludes = |a, b| parser.get_arg_conflicts_with(a).contains(&b);
    flag(parser, one)
        .zip(flag(parser, other))
        .is_some_and(|(a, b)| a == b || excludes(a, b) || excludes(b, a))
}
