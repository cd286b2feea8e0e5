//! Puts the terminal in raw mode, so that each key goes straight to the guest, and restores it afterwards.

use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

/// A script that sets the terminal's mode, and restores the mode once the script's input closes. The
/// input closes however qperf ends, even by SIGKILL, which is why another process does this. The
/// terminal is the script's standard error.
const RESTORER: &str = r#"trap '' TTOU HUP INT QUIT TERM
saved=$(stty -g <&2) && stty "$@" <&2 || exit
echo
read _
stty "$saved" <&2"#;

pub struct RawMode(Child);

impl RawMode {
    /// Gives `None` if the input is not a terminal.
    pub fn enter(guest_gets_ctrl_c: bool) -> io::Result<Option<Self>> {
        if !io::stdin().is_terminal() {
            return Ok(None);
        }
        // As in QEMU, a bare line feed still starts a new line.
        let modes = ["raw", "-echo", "-iexten", "opost", "susp", "undef"];
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", RESTORER, "qperf-terminal"]).args(modes).process_group(0);
        shell.args((!guest_gets_ctrl_c).then_some("isig"));
        shell.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut restorer = Self(shell.stderr(io::stdin().as_fd().try_clone_to_owned()?).spawn()?);
        // The script prints a newline once the mode is set.
        let mut ready = restorer.0.stdout.take().expect("standard output is piped");
        io::Read::read_exact(&mut ready, &mut [0]).map(|()| Some(restorer))
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        // `wait` closes the script's input first.
        let _ = self.0.wait();
    }
}
