//! `rustup target add`, which hangs for minutes where it cannot reach its server.

use std::fs;
use std::io::{Read, Seek};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use wait_timeout::ChildExt;
use xshell::{Shell, cmd};

use crate::base::command;
use crate::base::target::Target;

/// The limit is on time without progress, so that a slow download can still finish.
const STALL_LIMIT: Duration = Duration::from_secs(30);

pub(super) fn add_targets(targets: &[Target]) -> Result<()> {
    let sh = Shell::new()?;
    let home = PathBuf::from(command::read(cmd!(sh, "rustup show home"))?);
    let triples: Vec<_> = targets.iter().map(|target| target.rust_triple()).collect();
    eprintln!("qperf: rustup target add {}", triples.join(" "));

    let mut log = tempfile::tempfile()?;
    let mut rustup = Command::new("rustup")
        .args(["target", "add"])
        .args(triples)
        .env("RUST_BACKTRACE", "0")
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(log.try_clone()?)
        .spawn()
        .context("cannot start rustup")?;
    let downloaded = || bytes_in(&home.join("downloads"));
    match wait_while_progressing(&mut rustup, STALL_LIMIT, downloaded)? {
        Some(status) if status.success() => Ok(()),
        Some(_) => {
            let mut messages = String::new();
            log.rewind()?;
            log.read_to_string(&mut messages)?;
            bail!("rustup failed: {}", messages.trim())
        }
        None => bail!("rustup downloaded nothing for {STALL_LIMIT:?}"),
    }
}

/// Waits for `child`. Kills it and returns `None` once `progress` has stood still for `limit`.
fn wait_while_progressing(
    child: &mut Child,
    limit: Duration,
    mut progress: impl FnMut() -> u64,
) -> Result<Option<ExitStatus>> {
    let (mut seen, mut seen_at) = (progress(), Instant::now());
    loop {
        if let Some(status) = child.wait_timeout(limit / 60)? {
            return Ok(Some(status));
        }
        let now = progress();
        if now != seen {
            (seen, seen_at) = (now, Instant::now());
        } else if seen_at.elapsed() >= limit {
            break;
        }
    }
    child.kill()?;
    child.wait()?;
    Ok(None)
}

fn bytes_in(dir: &Path) -> u64 {
    let files = fs::read_dir(dir).into_iter().flatten().flatten();
    files.flat_map(|file| file.metadata()).map(|it| it.len()).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIMIT: Duration = Duration::from_millis(200);

    #[test]
    fn a_stalled_child_is_killed() {
        let mut child = Command::new("sleep").arg("60").spawn().unwrap();
        let status = wait_while_progressing(&mut child, LIMIT, || 0).unwrap();
        assert_eq!(status, None);
        assert!(!child.wait().unwrap().success());
    }

    #[test]
    fn a_child_that_makes_progress_may_outlast_the_limit() {
        let mut child = Command::new("sleep").arg("1").spawn().unwrap();
        let mut bytes = 0;
        let growing = || {
            bytes += 1;
            bytes
        };
        let status = wait_while_progressing(&mut child, LIMIT, growing).unwrap();
        assert!(child.wait().unwrap().success() && status.is_some());
    }
}
