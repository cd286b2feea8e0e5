//! Single programs from conda-forge, kept in the cache.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use crate::base::cache::Cache;
use crate::base::command;

pub(crate) fn find(program: &str) -> Option<PathBuf> {
    let path = Cache::from_env().path(program).join(program);
    command::is_executable(&path).then_some(path)
}

/// Fetches the package called `program`, and keeps only its executable of that name. The program
/// must therefore need nothing else from its package.
pub(crate) fn install(program: &str) -> Result<()> {
    ensure!(
        command::exists("micromamba"),
        "{program} is fetched with micromamba, which is missing"
    );
    eprintln!("qperf: fetching {program} from conda-forge");
    let entry = Cache::from_env().entry(program, |contents, scratch| {
        let (sh, prefix) = (Shell::new()?, scratch.join("prefix"));
        command::run(cmd!(
            sh,
            "micromamba create --yes --prefix {prefix} -c conda-forge {program}"
        ))?;
        Ok(sh.copy_file(prefix.join("bin").join(program), contents)?)
    });
    entry.map(drop)
}
