//! Asks git about the user's repository: its commits, their ancestry and their messages.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use qperf_analyzer::internal::run::Commit;
use qperf_analyzer::internal::text::printable;
use serde::{Deserialize, Serialize};

use super::command::git;
use crate::error::GitError;

/// The repository that the current folder is in.
pub struct Repository {
    pub root: PathBuf,
    /// The current folder's path from the root.
    pub prefix: PathBuf,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CommitFacts {
    pub subject: String,
    /// When the commit was made, in seconds of Unix time.
    pub time: u64,
    /// Orders commits that were made in the same second, as by a rebase.
    pub rank: u64,
}

/// The commit `HEAD`. Gives `None` outside a repository, and before its first commit.
pub fn checked_out() -> Option<Commit> {
    let flags = ["--porcelain=v2", "--branch", "--no-ahead-behind", "--untracked-files=no"];
    let status = git(".".as_ref(), &[&["status"], &flags[..]].concat()).ok()?;
    let id = status.lines().find_map(|line| line.strip_prefix("# branch.oid "));
    let id = id.filter(|&id| id != "(initial)")?.into();
    Some(Commit { id, dirty: status.lines().any(|line| !line.starts_with('#')) })
}

/// The edited files that `git status` does not list, as they are marked `assume-unchanged` or
/// `skip-worktree`.
pub fn hidden_edits(root: &Path) -> Result<Vec<String>, GitError> {
    // An entry is `TAG MODE ID STAGE<tab>NAME`. The tag is `H` for a file without a mark, and `S` or
    // `s` for `skip-worktree`, which a sparse checkout sets on the files that it leaves out.
    let index = git(root, &["ls-files", "-v", "--stage", "-z"])?;
    let entries = index.split('\0').filter_map(|entry| entry.split_once('\t'));
    let edited = entries.filter(|(facts, name)| match &facts[..1] {
        "H" | "M" => false,
        "S" | "s" if !root.join(name).exists() => false,
        _ => !git(root, &["hash-object", "--", name]).is_ok_and(|id| facts.contains(&id)),
    });
    Ok(edited.map(|(_, name)| name.into()).collect())
}

impl Repository {
    pub fn find() -> Result<Self, GitError> {
        let ask = |flag| match git(".".as_ref(), &["rev-parse", flag]) {
            Err(GitError::Failed { said, .. }) => Err(GitError::NoRepository(said)),
            answer => answer.map(PathBuf::from),
        };
        Ok(Self { root: ask("--show-toplevel")?, prefix: ask("--show-prefix")? })
    }

    /// A commit's id. `REV...` is the commit at which `HEAD` forked from `REV`.
    pub fn resolve(&self, revision: &str) -> Result<String, GitError> {
        let id = match revision.strip_suffix("...") {
            Some(other) => self.git(&["merge-base", &self.resolve(other)?, "HEAD"]),
            None => (self.git(&["rev-parse", "--verify", "--end-of-options", revision]))
                .and_then(|id| self.git(&["rev-parse", "--verify", &format!("{id}^{{commit}}")])),
        };
        id.ok().filter(|id| !id.starts_with('^')).ok_or_else(|| GitError::NoCommit(revision.into()))
    }

    pub fn is_ancestor(&self, older: &str, newer: &str) -> bool {
        self.git(&["merge-base", "--is-ancestor", older, newer]).is_ok()
    }

    /// The commit at which `HEAD` forked from `revision`, whose commit is `id`.
    pub fn fork_point(&self, revision: &str, id: &str) -> Result<String, GitError> {
        if let Ok(fork) = self.git(&["merge-base", id, "HEAD"]) {
            return Ok(fork);
        }
        // The oldest commits of a shallow clone still name their parents.
        for oldest in self.git(&["rev-list", "--max-parents=0", "HEAD"])?.lines() {
            let object = self.git(&["cat-file", "commit", oldest])?;
            let header = object.lines().take_while(|line| !line.is_empty());
            let mut parents = header.filter_map(|line| line.strip_prefix("parent "));
            if let Some(fork) = parents.find_map(|it| self.git(&["merge-base", id, it]).ok()) {
                return Ok(fork);
            }
        }
        // A commit that is named by its id, as CI systems do, is taken to be the fork. A branch's
        // name is not enough in a shallow clone, as the branch may have moved on since the fork.
        let is_stated =
            id.starts_with(revision) && self.facts(id)?.time <= self.facts("HEAD")?.time;
        match is_stated || self.git(&["rev-parse", "--is-shallow-repository"])? == "false" {
            true => Ok(id.into()),
            false => Err(GitError::NoFork(revision.into())),
        }
    }

    /// Each word after `key:` in the messages of the commits since `base`, with its commit's id. A
    /// squash leaves trailers in the middle of a message, so they count on any line.
    pub fn trailers(&self, key: &str, base: &str) -> Result<Vec<(String, String)>, GitError> {
        let range = format!("{base}..HEAD");
        let log = self.git(&["log", "--no-show-signature", "-z", "--format=%H%n%P%n%B", &range])?;
        let commits = log.split_terminator('\0').map(|it| it.lines().collect_vec()).collect_vec();
        // In a shallow clone the range can run past the fork, into commits that the base has too.
        // Then only `HEAD` and its parents after the first are known to be new.
        let is_truncated = commits.iter().any(|it| it.get(1) == Some(&""));
        let family = self.git(&["rev-parse", "HEAD", "HEAD^@"])?;
        let newest = Vec::from_iter(family.lines().take(1).chain(family.lines().skip(2)));
        let mut found = Vec::new();
        for lines in commits.iter().filter(|it| !is_truncated || newest.contains(&it[0])) {
            let is_reverted = log.contains(&format!("This reverts commit {}", lines[0]));
            let pairs = lines.iter().filter_map(|line| line.split_once(':'));
            let values = pairs.filter(|it| !is_reverted && it.0.eq_ignore_ascii_case(key));
            let words = values.flat_map(|it| it.1.split([',', ' '])).filter(|it| !it.is_empty());
            found.extend(words.map(|word| (word.into(), lines[0].into())));
        }
        Ok(found)
    }

    pub fn facts(&self, id: &str) -> Result<CommitFacts, GitError> {
        let line =
            self.git(&["show", "--no-patch", "--no-show-signature", "--format=%ct %s", id])?;
        let (time, subject) = line.split_once(' ').unwrap_or((&line, ""));
        let rank = self.git(&["rev-list", "--count", &format!("--max-age={time}"), id])?;
        let [time, rank] = [time, &rank].map(|number| number.parse().unwrap_or(0));
        Ok(CommitFacts { subject: printable(subject).into(), time, rank })
    }

    /// The commits on the ancestry path from `good` to `bad`, oldest first. Each list has a commit's
    /// id and then its parents' ids.
    pub fn path(&self, good: &str, bad: &str) -> Result<Vec<Vec<String>>, GitError> {
        let flags = ["rev-list", "--ancestry-path", "--topo-order", "--reverse", "--parents"];
        let lines = self.git(&[&flags[..], &[&format!("{good}..{bad}")]].concat())?;
        Ok(lines.lines().map(|line| line.split(' ').map(String::from).collect()).collect())
    }

    pub fn tracks(&self, file: &Path) -> bool {
        let pattern = format!(":(literal){}", file.display());
        git(".".as_ref(), &["ls-files", "--error-unmatch", "--", &pattern]).is_ok()
    }

    fn git(&self, arguments: &[&str]) -> Result<String, GitError> {
        git(&self.root, arguments)
    }
}
