//! Where a command sends the guest's console, and how it also gets into `console.log`.

use std::path::Path;

use qperf_analyzer::internal::text::printable;

use super::CommandLine;
use super::command::option_name;
use super::options::Settings;
use super::scratch::option_value;

const OWN_ID: &str = "qperf-console";
const SEMIHOSTING_ID: &str = "qperf-semihosting";

impl CommandLine {
    pub fn writes_console_to_stdout(&self) -> bool {
        let whole = self.with_config_files();
        let is_console = |pair: &[String]| match option_name(&pair[0]) {
            Some("chardev") => {
                let users = whole.users_of(Settings::parse(&pair[1]).get("id").unwrap_or_default());
                users.is_empty() || users.into_iter().any(|user| !is_monitor(user))
            }
            _ => !is_monitor(&pair[0]),
        };
        whole.arguments.windows(2).any(|pair| mentions_stdio(&pair[1]) && is_console(pair))
            || self.has_any(&["nographic"]) && !self.has_any(&["serial", "nodefaults"])
    }

    /// Why the guest's console may not be the port that qperf reads.
    pub fn console_doubt(&self) -> Option<String> {
        let whole = self.with_config_files();
        let is_on_stdio = |serial: &str| match serial.strip_prefix("chardev:") {
            Some(id) => whole
                .values("chardev")
                .any(|it| mentions_stdio(it) && Settings::parse(it).get("id") == Some(id)),
            None => mentions_stdio(serial),
        };
        let first = self.values("serial").next().filter(|it| !is_on_stdio(it) && *it != "none")?;
        self.values("serial").any(is_on_stdio).then(|| {
            format!(
                "the first serial port goes to {}, and qperf reads only the later one on stdio; if the \
                 guest's console is the first, swap the -serial options",
                printable(first)
            )
        })
    }

    /// The options that connect something to a character device.
    fn users_of(&self, id: &str) -> Vec<&str> {
        let names_it = |part: &str| {
            let named = part.strip_prefix("chardev=").or(part.strip_prefix("chardev:"));
            named == Some(id)
        };
        let uses = |pair: &&[String]| match option_name(&pair[0]) {
            Some("mon") if pair[1].split(',').next() == Some(id) => true,
            _ => {
                pair[1].split(',').any(names_it)
                    || Settings::parse(&pair[1]).get("chardev") == Some(id)
            }
        };
        self.arguments.windows(2).filter(uses).map(|pair| pair[0].as_str()).collect()
    }

    fn is_stdio_taken(&self) -> bool {
        self.with_config_files().arguments.iter().any(|argument| mentions_stdio(argument))
    }

    /// Whether QEMU reads Ctrl-A as its own escape, and leaves Ctrl-C to the guest.
    pub fn has_escape_key(&self) -> bool {
        self.values("serial").any(|serial| serial == "mon:stdio")
            || self.values("chardev").any(|it| mentions_stdio(it) && it.contains("mux=on"))
    }

    /// `-nographic` leaves out its monitor, and with it Ctrl-A, once there is a QMP socket like ours.
    pub fn keep_escape_key(&mut self) {
        if self.has_any(&["nographic"])
            && !self.has_any(&["serial", "nodefaults"])
            && !self.is_stdio_taken()
        {
            self.add(&["-serial", "mon:stdio"]);
        }
    }

    /// Gives a command that names no serial port this one, and connects semihosting.
    pub(super) fn connect_console(&mut self, serial: &str) {
        if !self.writes_console_to_stdout() && !self.has_any(&["serial"]) {
            self.add(&["-serial", if self.is_stdio_taken() { "file:/dev/null" } else { serial }]);
        }
        self.connect_semihosting();
    }

    /// Without a device of its own, semihosting prints to standard error, where no marker is seen.
    fn connect_semihosting(&mut self) {
        let config = || self.parts("semihosting-config");
        let is_unconnected = self.has_any(&["semihosting", "semihosting-config"])
            && !config().any(|part| part.starts_with("chardev=") || part == "enable=off");
        if !is_unconnected {
            return;
        }
        // A second `-semihosting-config` would give the guest the arguments of the first twice.
        match self.value_index("semihosting-config", |_| true) {
            Some(index) => self.arguments[index] += &format!(",chardev={SEMIHOSTING_ID}"),
            None => self.add(&["-semihosting-config", &format!("chardev={SEMIHOSTING_ID}")]),
        }
        self.add(&["-chardev", &semihosting_device("/dev/stdout".as_ref())]);
    }

    /// The same command, with its console also logged to a file, if QEMU can do that.
    pub fn logging_console_to(&self, log: &Path) -> Option<Self> {
        let with_serial = self.logging_serial_to(log);
        let Some(index) = self.value_index("chardev", |it| it.ends_with(SEMIHOSTING_ID)) else {
            return with_serial;
        };
        let mut command = with_serial.unwrap_or(self.clone());
        command.arguments[index] = semihosting_device(log);
        Some(command)
    }

    fn logging_serial_to(&self, log: &Path) -> Option<Self> {
        let logging = format!(",logfile={},logappend=on", option_value(log));
        let mut command = self.clone();
        let index = self.value_index("serial", |serial| !["none", "null"].contains(&serial))?;
        let serial = self.arguments[index].as_str();
        let backend = match serial.split_once(':').unwrap_or((serial, "")) {
            ("chardev", id) => {
                let id = format!("id={id}");
                let index = self.value_index("chardev", |it| {
                    it.split(',').any(|part| part == id) && !it.contains(",logfile=")
                })?;
                command.arguments[index] += &logging;
                return Some(command);
            }
            ("tcp" | "telnet" | "unix", _) => {
                command.arguments[index] += &logging;
                return Some(command);
            }
            (kind @ ("file" | "pipe"), path) => {
                format!("{kind},path={}", option_value(path.as_ref()))
            }
            (kind @ ("pty" | "vc"), "") => kind.into(),
            _ => return None,
        };
        command.arguments[index] = format!("chardev:{OWN_ID}");
        command.add(&["-chardev", &format!("{backend},id={OWN_ID}{logging}")]);
        Some(command)
    }
}

fn semihosting_device(log: &Path) -> String {
    format!("file,path={},append=on,id={SEMIHOSTING_ID}", option_value(log))
}

fn mentions_stdio(argument: &str) -> bool {
    argument.split([',', ':']).any(|part| part.trim_start_matches("backend=") == "stdio")
}

fn is_monitor(option: &str) -> bool {
    ["mon", "monitor", "qmp", "qmp-pretty", "gdb"].contains(&option.trim_start_matches('-'))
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
