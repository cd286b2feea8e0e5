//! Errors for a guest that did not do what the run needed.

use std::path::PathBuf;

use qperf_analyzer::internal::text::printable;

/// How many characters of each console line are quoted.
const LONGEST_LINE: usize = 200;

#[derive(Debug, thiserror::Error)]
pub enum GuestError {
    #[error("{cause}{}\n  reports for what did run: {}", evidence(qemu_said, last_lines), reports.display())]
    Failed { cause: String, qemu_said: Option<String>, last_lines: Vec<String>, reports: PathBuf },

    /// The guest failed while sampling was off. The text says how.
    #[error("{0}")]
    FailedWhilePaused(String),
}

fn evidence(qemu_said: &Option<String>, last_lines: &[String]) -> String {
    let mut text: String = qemu_said.iter().map(|said| format!("\n  QEMU said: {said}")).collect();
    if !last_lines.is_empty() {
        text += "\n  last console lines:";
    }
    for line in last_lines {
        let line = String::from_iter(line.chars().take(LONGEST_LINE));
        text += &format!("\n    {}", printable(&line));
    }
    text
}
