//! Why a run ended, as a stored reason and as a message for the user.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use qperf_analyzer::internal::run::Ending;
use qperf_analyzer::internal::text::printable;

use super::typist::quote;

#[derive(Clone)]
pub struct Cause {
    pub reason: Ending,
    what: String,
    /// What more the user should know, such as the flag that allows this ending.
    remark: Option<String>,
}

impl Cause {
    pub fn new(reason: Ending, what: impl Into<String>) -> Self {
        Self { reason, what: what.into(), remark: None }
    }

    /// Guests set QEMU's exit status on purpose, so only a signal counts as a failure.
    pub fn of_exit(status: ExitStatus, shutdown_reason: Option<&str>) -> Self {
        match (status.signal(), status.code(), shutdown_reason) {
            (Some(signal), ..) => {
                Self::new(Ending::QemuFailed, format!("QEMU was killed by signal {signal}"))
            }
            (_, _, Some("host-signal")) => Self::new(Ending::Interrupted, "QEMU was told to end"),
            (_, _, Some("guest-panic")) => Self::failure("the guest reported a panic".into(), None),
            (_, _, Some("guest-reset")) => Self::new(Ending::GuestExited, "the guest reset itself"),
            (_, Some(code @ 1..), _) => {
                Self::new(Ending::GuestExited, format!("QEMU exited with status {code}"))
            }
            _ => Self::new(Ending::GuestExited, "the guest powered off"),
        }
    }

    /// The guest printed a failure. `is_by_default` says that a built-in pattern matched it.
    pub fn of_line(text: &str, is_by_default: bool) -> Self {
        let remark = is_by_default
            .then(|| "if that is harmless, give your own pattern with --fail-on".into());
        Self::failure(format!("the guest printed {}", quote(text.as_bytes())), remark)
    }

    pub fn of_refusal(command: &str, line: &str) -> Self {
        let [command, line] = [command, line].map(|text| quote(text.as_bytes()));
        let what = format!("the command {command} did not run, as the shell printed {line}");
        Self::failure(what, None)
    }

    /// A typed command failed. `as_flag` is the value of `--guest-status` that would allow its status.
    pub fn of_status(command: &str, status: i32, as_flag: u8) -> Self {
        let what = format!("the command {} ended with status {status}", quote(command.as_bytes()));
        let remark = format!(
            "if that is right, pass --guest-status {as_flag}, or end the command with '; true'"
        );
        Self::failure(what, Some(remark))
    }

    /// The guest hung in a fault handler. The plugin's `report` has the form `HANDLER; FAULT`.
    pub fn of_fault(report: &str) -> Self {
        let report = printable(report);
        let (handler, fault) = report.split_once("; ").unzip();
        let what = format!("the guest was stuck in its {}", handler.unwrap_or(&report));
        Self::failure(what, fault.map(String::from))
    }

    pub fn of_missing_output(pattern: &str, has_phases: bool) -> Self {
        let subject = if has_phases { "the workload's output" } else { "the console" };
        let what = format!("{subject} had not matched --expect {}", quote(pattern.as_bytes()));
        Self::failure(what, None)
    }

    fn failure(what: String, remark: Option<String>) -> Self {
        Self { reason: Ending::FailurePattern, what, remark }
    }

    pub fn describe(&self, seconds: f64) -> String {
        let remark = self.remark.as_ref().map(|it| format!("; {it}")).unwrap_or_default();
        format!("{} after {seconds:.1} s{remark}", self.what)
    }
}
