//! A digest of all that a build and a run take from this machine, as far as that can be known
//! without running either.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::{env, fs};

use regex::Regex;

use crate::store::Stamp;

/// The variables that differ between shells and CI jobs, and that no build should heed.
const PASSING: &str = "^(_|PWD|OLDPWD|SHLVL|HOSTNAME|COLUMNS|LINES|DISPLAY|WINDOWID|GPG_TTY|\
    (TERM|TMUX|SSH_|XDG_|DBUS_|VSCODE_|GITHUB_|GITLAB_|ACTIONS_|RUNNER_|CI_).*)$";

/// It covers qperf, the environment, every program on `PATH` and rustup's compilers.
pub fn digest() -> u64 {
    let passing = Regex::new(PASSING).expect("a valid pattern");
    let variables: BTreeMap<_, _> =
        env::vars_os().filter(|(name, _)| !passing.is_match(&name.to_string_lossy())).collect();
    let search_path = env::var_os("PATH").unwrap_or_default();
    let programs = env::split_paths(&search_path).flat_map(|folder| entries(&folder));
    let rustup = env::var_os("RUSTUP_HOME").map(PathBuf::from);
    let rustup = rustup.or(env::home_dir().map(|home| home.join(".rustup"))).unwrap_or_default();
    let compilers = entries(&rustup.join("toolchains")).into_iter().map(|it| it.join("bin/rustc"));
    let files = programs.chain(compilers).chain([rustup.join("settings.toml")]);

    let mut hasher = DefaultHasher::new();
    variables.hash(&mut hasher);
    let files = files.chain(env::current_exe()).filter(|file| file.is_file());
    files.for_each(|file| Stamp::of(&file).hash(&mut hasher));
    hasher.finish()
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}
