//! The words with which the user started qperf, for messages that say what to type next.

use std::sync::OnceLock;

static WORDS: OnceLock<String> = OnceLock::new();

/// Sets what [`invocation`] returns. Calls after the first have no effect.
pub fn set_invocation(words: String) {
    let _ = WORDS.set(words);
}

/// The command that starts qperf: `cargo qperf`, or `cargo xtask perf` in a kernel's own xtask.
pub fn invocation() -> &'static str {
    WORDS.get().map_or("cargo qperf", String::as_str)
}
