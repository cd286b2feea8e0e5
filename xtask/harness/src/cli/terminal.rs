//! Shows a run as it happens, and notices Ctrl-C.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use qperf_analyzer::internal::text::printable;
pub use qperf_analyzer::internal::text::{print, print_message};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::flag;

use crate::supervise::Observer;

/// How much of the console is shown. More would bury the summary, and `console.log` has all of it.
const MAX_CONSOLE_BYTES: usize = 4 << 20;

pub struct Terminal {
    spinner: Option<ProgressBar>,
    /// How many more bytes of the guest's console are shown.
    console_budget: usize,
    interrupted: Arc<AtomicBool>,
}

impl Terminal {
    /// Installs the signal handlers. A first Ctrl-C then ends only the guest, and a second ends qperf.
    pub fn new(quiet: bool) -> Self {
        let interrupted = Arc::new(AtomicBool::new(false));
        for signal in [SIGINT, SIGTERM, SIGHUP] {
            // Without the handlers a signal ends qperf at once, and the watchdog ends QEMU.
            let _ = flag::register_conditional_default(signal, interrupted.clone());
            let _ = flag::register(signal, interrupted.clone());
        }
        let console_budget = if quiet { 0 } else { MAX_CONSOLE_BYTES };
        Self { spinner: None, console_budget, interrupted }
    }

    pub fn hide_console(&mut self) {
        self.console_budget = 0;
    }

    pub fn print(&mut self, text: &str) {
        self.end_progress();
        print(text);
    }

    pub fn warn(&mut self, warnings: &[String]) {
        self.end_progress();
        warn(warnings);
    }

    /// Removes the spinner, which would overwrite other text.
    pub fn end_progress(&mut self) {
        if let Some(spinner) = self.spinner.take() {
            spinner.finish_and_clear();
        }
    }
}

pub fn warn(warnings: &[String]) {
    for warning in warnings {
        print_message(&format!("warning: {}", printable(warning)));
    }
}

impl Observer for Terminal {
    fn console_line(&mut self, line: &str) {
        if self.console_budget == 0 {
            return;
        }
        // A guest's escape sequences could rewrite the screen, or make the terminal type an answer.
        let mut text = line.split('\t').map(printable).collect::<Vec<_>>().join("\t") + "\n";
        self.console_budget = self.console_budget.saturating_sub(text.len());
        if self.console_budget == 0 {
            text += "[qperf: the rest of the console is in console.log]\n";
        }
        match &self.spinner {
            Some(spinner) => spinner.suspend(|| print(&text)),
            None => print(&text),
        }
    }

    fn progress(&mut self, activity: &str) {
        let spinner = self.spinner.get_or_insert_with(|| {
            let style = ProgressStyle::with_template("{spinner} {elapsed} {msg}")
                .expect("a valid template");
            let spinner = ProgressBar::new_spinner().with_style(style);
            spinner.enable_steady_tick(Duration::from_millis(120));
            spinner
        });
        if spinner.message() != activity {
            spinner.set_message(activity.to_owned());
        }
    }

    fn message(&mut self, text: &str) {
        self.end_progress();
        print_message(text);
    }

    fn is_interrupted(&self) -> bool {
        self.interrupted.load(Relaxed)
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.end_progress();
    }
}
