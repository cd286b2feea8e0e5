//! The browser that the review page is tested in, its linters, and the real reader of each export.

use std::fs;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use inferno::collapse::{Collapse, dtrace};
use xshell::{Cmd, Shell, cmd};

use crate::base::checkout::repo_root;
use crate::base::command;
use crate::base::content_key::ContentKey;
use crate::install::packages::Program;
use crate::tools::{Install, Tools};

/// A copy of the lock file that the installed packages came from.
const INSTALLED_LOCK: &str = "node_modules/.qperf-lock.json";

/// Makes sure of everything that the viewer tests and [`lint`] run.
pub fn prepare(tools: &Tools) -> Result<()> {
    tools.prepare(&[], &[Program::Chromium, Program::Node, Program::Npm, Program::Go])?;
    node_packages(tools)
}

/// Checks the types, the lints and the formatting of the page's source, unless this very source
/// has passed before.
pub fn lint(tools: &Tools) -> Result<()> {
    node_packages(tools)?;
    let (sh, npm) = (Shell::new()?, tools.program(Program::Npm)?);
    sh.change_dir(page_folder());
    let key = ContentKey::default().sources(&page_folder())?;
    tools.cache.check_once(&format!("page-{key}"), || command::run(cmd!(sh, "{npm} run lint")))
}

/// A command that runs a script in `analyzer/page/tests`, which finds the browser in `CHROMIUM`.
pub fn script<'a>(sh: &'a Shell, tools: &Tools, name: &str) -> Result<Cmd<'a>> {
    node_packages(tools)?;
    let (node, script) = (tools.program(Program::Node)?, page_folder().join("tests").join(name));
    Ok(cmd!(sh, "{node} {script}").env("CHROMIUM", tools.program(Program::Chromium)?).quiet())
}

/// What `inferno-collapse-dtrace` makes of the text.
pub fn collapse_dtrace(stacks: &str) -> Result<String> {
    let mut folded = Vec::new();
    dtrace::Folder::default().collapse(stacks.as_bytes(), &mut folded)?;
    Ok(String::from_utf8(folded)?)
}

fn page_folder() -> PathBuf {
    repo_root().join("analyzer/page")
}

fn node_packages(tools: &Tools) -> Result<()> {
    let folder = page_folder();
    let wanted = fs::read(folder.join("package-lock.json"))?;
    let _lock = tools.cache.lock("node-packages")?;
    if fs::read(folder.join(INSTALLED_LOCK)).is_ok_and(|installed| installed == wanted) {
        return Ok(());
    }
    ensure!(
        tools.install == Install::Allowed,
        "this machine lacks the Node packages in analyzer/page/package.json\n  \
         run again with --install-deps"
    );
    tools.prepare(&[], &[Program::Node, Program::Npm])?;
    eprintln!("qperf: installing the Node packages that check the review page");
    let (sh, npm) = (Shell::new()?, tools.program(Program::Npm)?);
    sh.change_dir(&folder);
    command::run(cmd!(sh, "{npm} ci --ignore-scripts --no-audit --no-fund"))?;
    Ok(fs::write(folder.join(INSTALLED_LOCK), wanted)?)
}
