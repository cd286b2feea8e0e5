//! The environment variables for building a commit. Commits are built in a private folder, the
//! *workspace*, so every path to the user's source or build folder is redirected into it.

use std::collections::{BTreeMap, BTreeSet};
use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use regex::{Captures, Regex, regex};
use walkdir::WalkDir;

use super::source::is_object;
use crate::git::{LOCAL_VARIABLES, Repository, git_paths, without_hooks};

/// These variables fix the time at 1 January 2020, so that a build that embeds the time gives the
/// same bytes for the base and for the change.
const FIXED: [(&str, &str); 3] = [
    ("SOURCE_DATE_EPOCH", "1577836800"),
    ("KBUILD_BUILD_TIMESTAMP", "Wed Jan  1 00:00:00 UTC 2020"),
    ("KBUILD_BUILD_VERSION", "1"),
];
/// How many of a folder's entries are read to tell whether it holds the project's object files.
const ENTRIES_SEEN: usize = 2000;

pub struct Variables {
    pub environment: BTreeMap<OsString, OsString>,
    /// Each of the user's folders, with the workspace's folder that replaces it.
    pub redirects: Vec<(PathBuf, PathBuf)>,
    /// Variables name these empty folders outside the workspace, so a build may write into them.
    pub empty_folders: Vec<PathBuf>,
}

impl Variables {
    /// Redirects the repository to its clone at `root`, and each build folder to a hidden folder
    /// beside `root`.
    pub fn new(repository: &Repository, root: &Path) -> Self {
        let mut environment = BTreeMap::from_iter(FIXED.map(|it| (it.0.into(), it.1.into())));
        environment
            .extend(env::vars_os().filter(|it| LOCAL_VARIABLES.iter().all(|name| it.0 != *name)));
        let mut redirects = vec![(repository.root.clone(), root.to_owned())];
        let mut empty_folders = Vec::new();
        for (name, value) in &environment {
            let (name, path) = (name.to_string_lossy(), Path::new(value));
            // A variable may reach the repository through a symlink, which is then redirected too.
            let is_root = |it: &&Path| it.canonicalize().is_ok_and(|it| it == repository.root);
            if path.is_absolute()
                && let Some(alias) = path.ancestors().find(is_root)
            {
                redirects.push((alias.into(), root.into()));
            } else if path.is_relative() || path.is_file() || is_incidental(&name) {
                continue;
            } else if is_build_folder(&name, path, repository) {
                redirects.insert(0, (path.into(), root.with_file_name(format!(".{name}"))));
            } else if is_empty(path) {
                empty_folders.push(path.into());
            }
        }
        let own_program = env::current_exe().unwrap_or_default();
        for (name, value) in environment.iter_mut().filter(|it| *it.1 != own_program) {
            let Some(text) = value.to_str() else { continue };
            *value = match (name == "PATH", rewrite(text, &redirects)) {
                // The clone lacks the tools that git ignores, so the original `PATH` is the fallback.
                (true, rewritten) if rewritten != text => format!("{rewritten}:{text}").into(),
                (_, rewritten) => rewritten.into(),
            };
        }
        let current_folder = root.join(&repository.prefix);
        environment.insert("PWD".into(), current_folder.components().as_path().into());
        environment.extend([without_hooks()]);
        Self { environment, redirects, empty_folders }
    }

    /// Replaces each of the user's folders in `text` by its counterpart in the workspace.
    pub fn rewrite(&self, text: &str) -> String {
        rewrite(text, &self.redirects)
    }

    /// The variables that can affect what a build produces.
    pub fn affecting_build(&self) -> impl Iterator<Item = (&OsString, &OsString)> {
        self.environment.iter().filter(|(name, _)| !is_incidental(&name.to_string_lossy()))
    }
}

/// Whether a variable belongs to the shell, the terminal or the CI system, and so affects no build.
fn is_incidental(name: &str) -> bool {
    let names = regex!(
        "^(_|PWD|OLDPWD|SHLVL|HOME|HOSTNAME|COLUMNS|LINES|DISPLAY|WINDOWID|GPG_TTY|TE?MP(DIR)?)$"
    );
    let prefixes =
        regex!("^(TERM|TMUX|SSH_|XDG_|DBUS_|VSCODE_|GITHUB_|GITLAB_|ACTIONS_|RUNNER_|CI_)");
    names.is_match(name) || prefixes.is_match(name)
}

fn is_empty(folder: &Path) -> bool {
    !folder.read_dir().is_ok_and(|mut entries| entries.next().is_some())
}

/// Whether the project's build writes into the `folder` that a variable or option such as `OBJDIR` or
/// `-B` names. A name such as `LLVM_BUILD` may also be an input, so a folder that is not empty counts
/// only if most of its object files are named after the project's source files.
pub fn is_build_folder(name: &str, folder: &Path, repository: &Repository) -> bool {
    let output =
        regex!("(?i)(^|_)(B|O|OUT|OUTPUT|OBJS?|OBJECTS|BUILD|TARGET)_?(DIR|FOLDER|PATH)?$");
    let is_cargos = name.starts_with("CARGO_") && name.ends_with("_DIR");
    if output.is_match(name) && (is_cargos || is_empty(folder)) {
        return true;
    }
    let stem = |path: &Path| Some(path.file_name()?.to_str()?.split('.').next()?.to_owned());
    let entries = WalkDir::new(folder).into_iter().take(ENTRIES_SEEN).flatten();
    let objects = entries.filter(|it| is_object(it.path()) && !it.path().is_dir());
    let objects = Vec::from_iter(objects.filter_map(|it| stem(it.path())));
    if objects.is_empty() || repository.root.starts_with(folder) {
        return false;
    }
    let files = git_paths(&repository.root, &["ls-files", "-z", "--recurse-submodules"]);
    let sources = BTreeSet::from_iter(files.iter().flatten().filter_map(|it| stem(it)));
    2 * objects.iter().filter(|&it| sources.contains(it)).count() > objects.len()
}

fn rewrite(text: &str, redirects: &[(PathBuf, PathBuf)]) -> String {
    let folders = redirects.iter().map(|it| it.0.components().as_path().to_string_lossy());
    let folders =
        folders.filter(|it| text.contains(&**it)).map(|it| regex::escape(&it)).collect_vec();
    if folders.is_empty() {
        return text.into();
    }
    // A path may follow a short flag, as in `-o/src/kernel`, but not a part of another path.
    let pattern = format!(r"((?:^|\s)-\w|^|[^\w./~)}}-])({})([\w.-]?)", folders.join("|"));
    let redirect = |found: &Captures| {
        let is_whole_name = found[3].is_empty();
        match redirects.iter().find(|(old, _)| is_whole_name && old == Path::new(&found[2])) {
            Some((_, new)) => format!("{}{}", &found[1], new.display()),
            None => found[0].into(),
        }
    };
    Regex::new(&pattern).expect("its paths are escaped").replace_all(text, redirect).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_paths_are_redirected() {
        let redirects = [("/src/".into(), "/tmp/src".into())];
        let rewritten = "cc -I/src -o /src/k file=/src/a,b '/src' /bin:/src/bin";
        assert_eq!(rewrite(rewritten, &redirects), rewritten.replace("/src", "/tmp/src"));
        let kept = "/src2/k ./src/k /usr/src/k a/src ${X}/src $(pwd)/src /src.img";
        assert_eq!(rewrite(kept, &redirects), kept);
    }
}
