//! Checks a commit out in a private clone, which reads the objects of the user's repository and
//! shares no file that git writes.

use std::fs;
use std::path::Path;

use super::command::git;
use crate::error::Error;

/// The settings that say where submodules, large files and missing objects come from.
const FETCH_SETTINGS: &str = r"^(remote|submodule|filter|lfs|url|protocol)\.";

/// Gives `folder` the files of a commit of `origin`, and of its submodules. Untracked files stay,
/// and a file that is unchanged keeps its mtime, so that a build does not compile it again.
pub fn check_out(origin: &Path, folder: &Path, commit: &str) -> Result<(), Error> {
    let private = folder.join(".git");
    if !private.exists() {
        fs::create_dir_all(folder).map_err(Error::file("create", folder))?;
        let format = git(origin, &["rev-parse", "--show-object-format"])?;
        git(folder, &["init", "--template=", "--object-format", &format])?;
        let settings = git(origin, &["config", "--local", "-z", "--get-regexp", FETCH_SETTINGS]);
        let settings = settings.unwrap_or_default();
        for (key, value) in settings.split('\0').filter_map(|it| it.split_once('\n')) {
            git(folder, &["config", "--add", key, value])?;
        }
    }
    // These files are written by hand, as `git clone --shared` does not share the objects of a shallow
    // repository, which is what CI systems check out.
    let common = origin.join(git(origin, &["rev-parse", "--git-common-dir"])?);
    let tags = git(origin, &["for-each-ref", "--format=%(objectname) %(refname)", "refs/tags"])?;
    let shallow = fs::read_to_string(common.join("shallow")).unwrap_or_default();
    let objects = common.join("objects").display().to_string();
    for (name, text) in [
        ("objects/info/alternates", objects.as_str()),
        ("packed-refs", &tags),
        ("shallow", shallow.trim_end()),
        ("HEAD", commit),
    ] {
        let path = private.join(name);
        let _ = fs::remove_file(&path);
        if !text.is_empty() {
            fs::write(&path, format!("{text}\n")).map_err(Error::file("write", &path))?;
        }
    }
    git(folder, &["read-tree", "--reset", "-u", "--no-recurse-submodules", commit])?;

    // A submodule that the user has not checked out stays empty here too.
    let listing = git(folder, &["ls-files", "--stage", "-z"])?;
    let links = listing.split('\0').filter_map(|it| it.strip_prefix("160000 ")?.split_once(" 0\t"));
    for (commit, path) in links {
        let original = origin.join(path);
        let is_unused = fs::read_dir(&original).is_ok_and(|mut files| files.next().is_none());
        if original.join(".git").exists() && git(&original, &["cat-file", "-e", commit]).is_ok() {
            check_out(&original, &folder.join(path), commit)?;
        } else if !is_unused {
            git(folder, &["submodule", "update", "--init", "--recursive", "--", path])?;
        }
    }
    Ok(())
}
