//! The command with which the user started qperf, for messages that say what to type next.

use std::sync::OnceLock;

static COMMAND: OnceLock<String> = OnceLock::new();

/// Sets what [`invocation`] returns. Calls after the first have no effect.
pub fn set_invocation(command: String) {
    let _ = COMMAND.set(command);
}

/// The command that starts qperf: `cargo qperf`, or `cargo xtask perf` in a kernel's own xtask.
pub fn invocation() -> &'static str {
    COMMAND.get().map_or("cargo qperf", String::as_str)
}
