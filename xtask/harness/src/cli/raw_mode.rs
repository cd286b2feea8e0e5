//! Sends each key straight to the guest, and puts the terminal back afterwards.

use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

/// Restores the terminal, which is its standard error, once its input closes. That happens however
/// this process ends, even by SIGKILL, which is why another process does it.
const GUARDIAN: &str = r#"trap '' TTOU HUP INT QUIT TERM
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
        shell.args(["-c", GUARDIAN, "qperf-terminal"]).args(modes).process_group(0);
        shell.args((!guest_gets_ctrl_c).then_some("isig"));
        shell.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut guardian = Self(shell.stderr(io::stdin().as_fd().try_clone_to_owned()?).spawn()?);
        let mut ready = guardian.0.stdout.take().expect("it was asked for");
        io::Read::read_exact(&mut ready, &mut [0]).map(|()| Some(guardian))
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        // Waiting closes its input first.
        let _ = self.0.wait();
    }
}
