//! A layer holds the settings that one source gives, such as the command line or a table of
//! `qperf.toml`. Values stay text until the layers have been merged, so one merge serves every key.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::marker::PhantomData;
use std::sync::LazyLock;

use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};

use super::flags::{ADDS, BOUNDARY, DISPLAY_OPTIONS, HARMLESS, PATH, Settings, property_groups};

/// clap's description of [`Settings`], which tells each key's spellings and properties.
static TABLE: LazyLock<Command> = LazyLock::new(|| {
    let mut table = Settings::augment_args(Command::new("settings").groups(property_groups()))
        .mut_group(HARMLESS, |group| group.args(DISPLAY_OPTIONS))
        .no_binary_name(true)
        .disable_help_flag(true);
    table.build();
    table
});

/// A setting in the table.
#[derive(Clone, Copy)]
pub struct Key(&'static Arg);

impl Key {
    /// Every spelling of every key.
    pub fn spellings() -> impl Iterator<Item = (&'static str, Self)> {
        TABLE.get_arguments().map(Self).flat_map(|key| {
            let aliases = key.0.get_visible_aliases().unwrap_or_default();
            [key.name()].into_iter().chain(aliases).map(move |spelling| (spelling, key))
        })
    }

    /// Panics if the table has no such key.
    pub fn named(name: &str) -> Self {
        Self::spellings().find(|&(spelling, _)| spelling == name).expect("a key of the table").1
    }

    pub fn name(self) -> &'static str {
        name_of(self.0)
    }

    /// Whether the key has a property such as [`PATH`].
    pub fn is(self, property: &str) -> bool {
        let group = TABLE.get_groups().find(|group| group.get_id() == property);
        group.is_some_and(|group| group.get_args().any(|member| member == self.0.get_id()))
    }

    /// A switch is a flag without a value. In a layer its value is "true" or "false".
    pub fn is_switch(self) -> bool {
        !self.0.get_action().takes_values()
    }

    pub fn takes_list(self) -> bool {
        matches!(self.0.get_action(), ArgAction::Append)
    }

    /// Whether the two flags set one thing in different ways, as `start-at` and `start-marker` do.
    fn is_alternative_to(self, other: Self) -> bool {
        let excludes = |a, b| TABLE.get_arg_conflicts_with(a).contains(&b);
        // `command` excludes `image` too, but to drop either would silently boot another guest.
        let are_flags = !self.0.is_positional() && !other.0.is_positional();
        are_flags && (excludes(self.0, other.0) || excludes(other.0, self.0))
    }
}

/// The values of each key that is set, under the key's name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Layer(BTreeMap<&'static str, Vec<OsString>>);

impl Layer {
    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// Appends to the key's values. Panics if the table has no such key.
    pub fn add(&mut self, name: &str, values: impl IntoIterator<Item = impl Into<OsString>>) {
        let known = self.0.entry(Key::named(name).name()).or_default();
        known.extend(values.into_iter().map(Into::into));
    }

    /// Replaces the key's values. Panics if the table has no such key.
    pub fn set(&mut self, name: &str, values: impl IntoIterator<Item = impl Into<OsString>>) {
        self.0.remove(name);
        self.add(name, values);
    }

    /// This layer, with the settings of another source wherever this layer says nothing.
    pub fn over(&self, lower: &Self) -> Self {
        // A new workload may not print the old one's start and stop markers, so those are dropped.
        let replaces_workload = self.has("shell-init-cmd") && lower.has("shell-init-cmd");
        let lower = lower.only(|key| !(replaces_workload && key.is(BOUNDARY)));
        self.merge(lower, |key| key.is(ADDS))
    }

    /// Like `over`, for a case and the top level of one file. Here a list replaces the outer list, and
    /// the outer start and stop markers are kept.
    pub(super) fn inheriting(&self, outer: &Self) -> Self {
        self.merge(outer.clone(), |_| false)
    }

    fn merge(&self, lower: Self, adds: impl Fn(Key) -> bool) -> Self {
        let is_replaced = |key: Key| {
            self.has(key.name()) && !adds(key)
                || self.0.keys().any(|own| Key::named(own).is_alternative_to(key))
        };
        let mut merged = lower.only(|key| !is_replaced(key));
        self.0.iter().for_each(|(name, values)| merged.add(name, values));
        // An empty list only clears the lower layer's list, and then counts as unset.
        merged.0.retain(|_, values| !values.is_empty());
        merged
    }

    /// The part of the layer with the keys that `is_wanted` picks.
    pub(super) fn only(&self, is_wanted: impl Fn(Key) -> bool) -> Self {
        let mut part = self.clone();
        part.0.retain(|name, _| is_wanted(Key::named(name)));
        part
    }

    /// How many keys have the same values in both layers.
    pub(super) fn count_shared(&self, other: &Self) -> usize {
        self.0.iter().filter(|&(name, values)| other.0.get(name) == Some(values)).count()
    }

    pub(super) fn values_mut(&mut self) -> impl Iterator<Item = (Key, &mut OsString)> {
        self.0.iter_mut().flat_map(|(name, values)| {
            values.iter_mut().map(move |value| (Key::named(name), value))
        })
    }

    /// The values that are paths, which change their meaning with the current folder.
    pub fn paths_mut(&mut self) -> impl Iterator<Item = &mut OsString> {
        // A program's name without a slash is looked up in $PATH.
        let has_slash = |value: &OsStr| value.as_encoded_bytes().contains(&b'/');
        self.values_mut()
            .filter(move |(key, value)| key.is(PATH) || key.name() == "qemu" && has_slash(value))
            .map(|(_, value)| value)
    }

    /// Parses the values as the flags that they stand for, and fills in the table's defaults.
    pub(super) fn parse(&self) -> Result<Settings, String> {
        let (mut flags, mut command) = (Vec::new(), vec!["--".into()]);
        for (key, value) in self.clone().values_mut() {
            let flag = OsString::from(format!("--{}", key.name()));
            if key.0.is_positional() {
                command.push(value.clone());
            } else if !key.is_switch() {
                flags.push([&flag, &*value].map(OsString::as_os_str).join("=".as_ref()));
            } else if value == "true" {
                flags.push(flag);
            }
        }
        let matches = TABLE.clone().try_get_matches_from([flags, command].concat());
        matches.and_then(|matches| Settings::from_arg_matches(&matches)).map_err(|error| {
            // The first paragraph of clap's message has the cause. Keys are written without dashes.
            let text = error.to_string();
            let cause = text.trim_start_matches("error: ").split("\n\n").next();
            let cause =
                cause.unwrap_or_default().replace("'--", "'").replace("the argument", "the key");
            cause.replace("invalid digit found in string", "write a whole number")
        })
    }
}

/// Adds the flags of `T`, which must be keys of the table, to a command. It collects those that the
/// user gave, and leaves out defaults, as a default must not override `qperf.toml`.
pub struct GivenFlags<T> {
    pub layer: Layer,
    flags: PhantomData<T>,
}

impl<T: Args> FromArgMatches for GivenFlags<T> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut given = Self { layer: Layer::default(), flags: PhantomData };
        given.update_from_arg_matches(matches).map(|()| given)
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        for flag in T::augment_args(Command::new("flags")).get_arguments() {
            let id = flag.get_id().as_str();
            if matches.value_source(id) == Some(ValueSource::CommandLine) {
                self.layer.set(name_of(flag), matches.get_raw(id).unwrap_or_default());
            }
        }
        Ok(())
    }
}

impl<T: Args> Args for GivenFlags<T> {
    fn augment_args(command: Command) -> Command {
        let is_declared = command.get_groups().any(|group| group.get_id() == PATH);
        T::augment_args(if is_declared { command } else { command.groups(property_groups()) })
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

/// A key is named like its long flag. `command`, which follows `--`, has only its field's name.
fn name_of(flag: &Arg) -> &str {
    flag.get_long().unwrap_or(flag.get_id().as_str())
}
