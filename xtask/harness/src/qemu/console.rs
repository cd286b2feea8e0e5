//! Where a QEMU command sends the guest's console, and how the console gets into `console.log`.
//!
//! QEMU's standard output is that file, so a console on `stdio` needs nothing more. A console on any
//! other character device is given the file as its `logfile`.

use std::path::{Path, PathBuf};

use qperf_analyzer::internal::text::printable;

use super::CommandLine;
use super::scratch::option_value;
use qperf_analyzer::internal::qemu_options::{QemuOption, Settings, options};

const OWN_ID: &str = "qperf-console";
const SEMIHOSTING_ID: &str = "qperf-semihosting";
/// The options whose character device does not carry the guest's console.
const MONITORS: [&str; 5] = ["mon", "monitor", "qmp", "qmp-pretty", "gdb"];

impl CommandLine {
    pub fn writes_console_to_stdout(&self) -> bool {
        let whole = self.with_config_files();
        let is_console = |option: QemuOption| {
            let users = whole.users_of(&option);
            users.is_empty() || users.iter().any(|user| !MONITORS.contains(user))
        };
        options(&whole.arguments).filter(opens_stdio).any(is_console) || self.has_nographic_serial()
    }

    /// A message for a command whose first serial port is not the port that qperf reads.
    pub fn console_warning(&self) -> Option<String> {
        let whole = self.with_config_files();
        let is_on_stdio = |serial: &QemuOption| match serial.value.strip_prefix("chardev:") {
            Some(id) => whole.chardev(id).is_some_and(|chardev| opens_stdio(&chardev)),
            None => opens_stdio(serial),
        };
        let first =
            self.uses("serial").next().filter(|it| !is_on_stdio(it) && it.value != "none")?;
        self.uses("serial").any(|serial| is_on_stdio(&serial)).then(|| {
            format!(
                "the first serial port goes to {}, and qperf reads only the later one on stdio; if the \
                 guest's console is the first, swap the -serial options",
                printable(first.value)
            )
        })
    }

    /// The file of the first serial port, if that has one while another device is on stdio.
    pub fn unread_serial_file(&self) -> Option<PathBuf> {
        let first = self.uses("serial").find(|serial| !["none", "null"].contains(&serial.value))?;
        let file = first.value.strip_prefix("file:").filter(|_| self.writes_console_to_stdout())?;
        Some(self.folder().join(file))
    }

    /// The names of the options that use the character device which `opener` opens. Any option but
    /// `-chardev` opens a device only for itself.
    fn users_of<'a>(&'a self, opener: &QemuOption<'a>) -> Vec<&'a str> {
        let settings = opener.settings();
        let Some(id) = settings.get("id") else { return vec![opener.name] };
        let is_user = |it: &QemuOption| {
            it.value.strip_prefix("chardev:").or(it.settings().get("chardev")) == Some(id)
        };
        options(&self.arguments).filter(is_user).map(|option| option.name).collect()
    }

    fn chardev(&self, id: &str) -> Option<QemuOption<'_>> {
        self.uses("chardev").find(|chardev| chardev.settings().get("id") == Some(id))
    }

    /// Whether QEMU itself puts a serial port on stdio, as `-nographic` does by default.
    fn has_nographic_serial(&self) -> bool {
        self.has_any(&["nographic"]) && !self.has_any(&["serial", "nodefaults"])
    }

    fn is_stdio_taken(&self) -> bool {
        options(&self.with_config_files().arguments).any(|option| opens_stdio(&option))
    }

    /// Whether QEMU reads Ctrl-A as its own escape, and leaves Ctrl-C to the guest.
    pub fn has_escape_key(&self) -> bool {
        let is_multiplexed = |chardev: QemuOption| chardev.settings().switch("mux") == Some(true);
        self.uses("serial").any(|serial| serial.value == "mon:stdio")
            || self.uses("chardev").filter(opens_stdio).any(is_multiplexed)
    }

    /// Keeps Ctrl-A working. `-nographic` would drop its monitor, and so Ctrl-A, once qperf adds QMP.
    pub fn keep_escape_key(&mut self) {
        if self.has_nographic_serial() && !self.is_stdio_taken() {
            self.add(&["-serial", "mon:stdio"]);
        }
    }

    /// Adds a serial port on the device `serial` if the command has none, and connects semihosting.
    pub(super) fn connect_console(&mut self, serial: &str) {
        if !self.writes_console_to_stdout() && !self.has_any(&["serial"]) {
            self.add(&["-serial", if self.is_stdio_taken() { "file:/dev/null" } else { serial }]);
        }
        // Without a device of its own, semihosting prints to standard error, which qperf does not scan.
        let config = Settings::merged(self.settings("semihosting-config"));
        let is_on = self.has_any(&["semihosting", "semihosting-config"])
            && config.switch("enable") != Some(false);
        if is_on && config.get("chardev").is_none() {
            // A second `-semihosting-config` would give the guest the arguments of the first twice.
            if !self.has_any(&["semihosting-config"]) {
                self.add(&["-semihosting-config", ""]);
            }
            self.edit_settings("semihosting-config", |it| it.set("chardev", SEMIHOSTING_ID));
            self.add(&["-chardev", &semihosting_device("/dev/stdout".as_ref())]);
        }
    }

    /// The same command, with its console also logged to a file, if QEMU can do that.
    pub fn logging_console_to(&self, log: &Path) -> Option<Self> {
        let with_serial = self.logging_serial_to(log);
        let Some(semihosting) = self.chardev(SEMIHOSTING_ID) else { return with_serial };
        let mut command = with_serial.unwrap_or(self.clone());
        command.arguments[semihosting.last_index] = semihosting_device(log);
        Some(command)
    }

    fn logging_serial_to(&self, log: &Path) -> Option<Self> {
        let logging = format!(",logfile={},logappend=on", option_value(log));
        let mut command = self.clone();
        let serial =
            self.uses("serial").find(|serial| !["none", "null"].contains(&serial.value))?;
        let backend = match serial.value.split_once(':').unwrap_or((serial.value, "")) {
            ("chardev", id) => {
                let chardev = self.chardev(id)?;
                command.arguments[chardev.last_index] += &logging;
                return chardev.settings().get("logfile").is_none().then_some(command);
            }
            ("tcp" | "telnet" | "unix", _) => {
                command.arguments[serial.last_index] += &logging;
                return Some(command);
            }
            (kind @ ("file" | "pipe"), path) => {
                format!("{kind},path={}", option_value(path.as_ref()))
            }
            (kind @ ("pty" | "vc"), "") => kind.into(),
            _ => return None,
        };
        // These short forms of a device take no settings, so a `-chardev` replaces them.
        command.arguments[serial.last_index] = format!("chardev:{OWN_ID}");
        command.add(&["-chardev", &format!("{backend},id={OWN_ID}{logging}")]);
        Some(command)
    }
}

fn semihosting_device(log: &Path) -> String {
    format!("file,path={},append=on,id={SEMIHOSTING_ID}", option_value(log))
}

/// Whether the option opens a character device on stdio. The value of `-mon` is only a device's id.
fn opens_stdio(option: &QemuOption) -> bool {
    ["stdio", "mon:stdio"].contains(&option.value) && option.name != "mon"
        || option.name == "chardev" && option.settings().get("backend") == Some("stdio")
}

#[cfg(test)]
mod tests {
    use super::super::command::tests::command;

    #[test]
    fn a_console_that_goes_elsewhere_is_logged_as_well() {
        let logged = |line| {
            assert!(!command(line).writes_console_to_stdout(), "{line}");
            let logged = command(line).logging_console_to("l,g".as_ref());
            logged.map(|it| it.arguments.join(" ").replace(",logfile=l,,g,logappend=on", "+LOG"))
        };
        let own = "-serial chardev:qperf-console -chardev";
        assert_eq!(logged("-serial pty").unwrap(), format!("{own} pty,id=qperf-console+LOG"));
        assert_eq!(
            logged("-monitor stdio").unwrap(),
            format!("-monitor stdio {own} file,path=/dev/null,id=qperf-console+LOG")
        );
        assert_eq!(
            logged("-chardev pty,id=ab -chardev pty,id=a -serial chardev:a").unwrap(),
            "-chardev pty,id=ab -chardev pty,id=a+LOG -serial chardev:a"
        );
        assert_eq!(logged("-serial null"), None);
        assert_eq!(logged("-chardev pty,id=a,logfile=mine -serial chardev:a"), None);
    }
}
