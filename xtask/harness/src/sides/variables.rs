//! The environment of a side's build, in which every path to the user's source or to the user's
//! build folder leads into the workspace.

use std::collections::{BTreeMap, BTreeSet};
use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::{Captures, Regex};
use walkdir::WalkDir;

use crate::git::{LOCAL_VARIABLES, Repository, git_paths, without_hooks};

/// The variables of the shell, the terminal and the CI system. None of them shapes a build.
static INCIDENTAL: LazyLock<Regex> = LazyLock::new(|| {
    let names =
        "_|PWD|OLDPWD|SHLVL|HOME|HOSTNAME|COLUMNS|LINES|DISPLAY|WINDOWID|GPG_TTY|TE?MP(DIR)?";
    let starts = "TERM|TMUX|SSH_|XDG_|DBUS_|VSCODE_|GITHUB_|GITLAB_|ACTIONS_|RUNNER_|CI_";
    Regex::new(&format!("^(({names})$|{starts})")).expect("a valid pattern")
});
/// The names of variables and options that say where a build writes, such as `OBJDIR` or `-B`.
static OUTPUT_NAME: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new("(?i)(^|_)(B|O|OUT|OUTPUT|OBJS?|OBJECTS|BUILD|TARGET)_?(DIR|FOLDER|PATH)?$")
        .expect("a valid pattern")
});
/// These variables fix the time at 1 January 2020, so that a build that embeds the time gives the
/// same bytes on both sides.
const FIXED: [(&str, &str); 3] = [
    ("SOURCE_DATE_EPOCH", "1577836800"),
    ("KBUILD_BUILD_TIMESTAMP", "Wed Jan  1 00:00:00 UTC 2020"),
    ("KBUILD_BUILD_VERSION", "1"),
];
/// So many entries of a folder are enough to tell whether it holds the project's objects.
const ENTRIES_SEEN: usize = 2000;

pub struct Variables {
    pub environment: BTreeMap<OsString, OsString>,
    /// Each of the user's folders, with the workspace's folder that takes its place.
    moves: Vec<(PathBuf, PathBuf)>,
    /// The empty folders that variables name, and which a build may therefore fill.
    pub empty_folders: Vec<PathBuf>,
}

impl Variables {
    /// `root` takes the place of the repository's, and the build folders move beside it.
    pub fn new(repository: &Repository, root: &Path) -> Self {
        let mut environment = BTreeMap::from_iter(FIXED.map(|it| (it.0.into(), it.1.into())));
        environment
            .extend(env::vars_os().filter(|it| LOCAL_VARIABLES.iter().all(|name| it.0 != *name)));
        let mut moves = vec![(repository.root.clone(), root.to_owned())];
        let mut empty_folders = Vec::new();
        for (name, value) in &environment {
            let (name, path) = (name.to_string_lossy(), Path::new(value));
            // The user's shell may know the repository through a link.
            let is_root = |it: &&Path| it.canonicalize().is_ok_and(|it| it == repository.root);
            if path.is_absolute()
                && let Some(alias) = path.ancestors().find(is_root)
            {
                moves.push((alias.into(), root.into()));
            } else if path.is_relative() || path.is_file() || INCIDENTAL.is_match(&name) {
                continue;
            } else if is_build_folder(&name, path, repository) {
                moves.insert(0, (path.into(), root.with_file_name(format!(".{name}"))));
            } else if is_empty(path) {
                empty_folders.push(path.into());
            }
        }
        let own_program = env::current_exe().unwrap_or_default();
        for (name, value) in environment.iter_mut().filter(|it| *it.1 != own_program) {
            let Some(text) = value.to_str() else { continue };
            *value = match (name == "PATH", rewrite(text, &moves)) {
                // Tools that git ignores are still found where the user has them.
                (true, moved) if moved != text => format!("{moved}:{text}").into(),
                (_, moved) => moved.into(),
            };
        }
        environment
            .insert("PWD".into(), root.join(&repository.prefix).components().as_path().into());
        environment.extend([without_hooks()]);
        Self { environment, moves, empty_folders }
    }

    /// Points each absolute path into the user's folders at the workspace.
    pub fn rewrite(&self, text: &str) -> String {
        rewrite(text, &self.moves)
    }

    /// The folders that stand in for the user's.
    pub fn private_folders(&self) -> impl Iterator<Item = &PathBuf> {
        self.moves.iter().map(|it| &it.1)
    }

    /// The variables that a build may heed.
    pub fn essential(&self) -> impl Iterator<Item = (&OsString, &OsString)> {
        self.environment.iter().filter(|(name, _)| !INCIDENTAL.is_match(&name.to_string_lossy()))
    }
}

pub fn is_object(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ["o", "obj", "d"].iter().any(|it| ending == *it))
}

fn is_empty(folder: &Path) -> bool {
    !folder.read_dir().is_ok_and(|mut entries| entries.next().is_some())
}

/// Whether the project's build writes into the folder that a variable or an option names. A name
/// such as `LLVM_BUILD` can be that of an input, so a folder with files counts only if most of its
/// objects are named after the project's sources.
pub fn is_build_folder(name: &str, folder: &Path, repository: &Repository) -> bool {
    let is_cargos = name.starts_with("CARGO_") && name.ends_with("_DIR");
    if OUTPUT_NAME.is_match(name) && (is_cargos || is_empty(folder)) {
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

fn rewrite(text: &str, moves: &[(PathBuf, PathBuf)]) -> String {
    let folders = moves.iter().map(|it| it.0.components().as_path().to_string_lossy());
    let folders =
        Vec::from_iter(folders.filter(|it| text.contains(&**it)).map(|it| regex::escape(&it)));
    if folders.is_empty() {
        return text.into();
    }
    // A path may follow a short flag, as in `-o/src/kernel`, but not a part of another path.
    let pattern = format!(r"((?:^|\s)-\w|^|[^\w./~)}}-])({})([\w.-]?)", folders.join("|"));
    let moved = |found: &Captures| match moves
        .iter()
        .find(|(old, _)| old == Path::new(&found[2]) && found[3].is_empty())
    {
        Some((_, new)) => format!("{}{}", &found[1], new.display()),
        None => found[0].into(),
    };
    Regex::new(&pattern).expect("its paths are escaped").replace_all(text, moved).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_paths_are_moved() {
        let moves = [("/src/".into(), "/tmp/src".into())];
        let moved = "cc -I/src -o /src/k file=/src/a,b '/src' /bin:/src/bin";
        assert_eq!(rewrite(moved, &moves), moved.replace("/src", "/tmp/src"));
        let kept = "/src2/k ./src/k /usr/src/k a/src ${X}/src $(pwd)/src /src.img";
        assert_eq!(rewrite(kept, &moves), kept);
    }
}
