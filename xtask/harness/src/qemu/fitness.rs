//! Makes a user's QEMU command suitable for profiling, or refuses it.

use super::CommandLine;
use super::from_flags::SEMIHOSTING;
use crate::error::QemuError;

impl CommandLine {
    /// Chooses TCG where the command offers it beside another accelerator. Refuses a command that
    /// would leave the plugin with nothing to see. Returns messages for the user.
    pub fn make_fit(&mut self) -> Result<Vec<String>, QemuError> {
        self.spell_out_config_files();
        let mut messages = Vec::new();
        let offered = self.accelerators();
        if offered.contains(&"tcg".into())
            && let Some(other) = offered.iter().find(|&name| name != "tcg")
        {
            messages.push(format!("the QEMU command allows {other} or TCG; it runs under TCG, as plugins work only with TCG"));
            self.remove(|it| it.name == "accel" && it.settings().get("accel") != Some("tcg"));
            self.edit_settings("machine", |machine| {
                if machine.get("accel").is_some() {
                    machine.set("accel", "tcg");
                }
            });
        }
        let whole = self.with_config_files();
        let kvm = whole.has_any(&["enable-kvm"]).then(|| "kvm".into());
        if let Some(name) = whole.accelerators().into_iter().chain(kvm).find(|name| name != "tcg") {
            return Err(QemuError::Accelerator(name));
        }
        // A QEMU whose name ends like this prefers KVM, unless it is told otherwise.
        if self.program.ends_with("kvm") && whole.accelerators().is_empty() {
            self.add(&["-accel", "tcg"]);
        }
        if self.has_any(&["daemonize"]) {
            return Err(QemuError::Daemonize);
        }
        for option in ["S", "preconfig"].into_iter().filter(|it| self.has_any(&[it])) {
            messages.push(format!("with -{option}, the guest waits for a debugger or QEMU's monitor to start it; remove that to start at once"));
        }
        if self.uses("semihosting-config").any(|config| config.value.starts_with(SEMIHOSTING)) {
            let message = "the kernel uses semihosting, so that is on and the guest can reach your \
                           files; --qemu-arg='-semihosting-config enable=off' turns it off";
            messages.push(message.into());
        }
        Ok(messages)
    }

    /// Makes QEMU exit when the guest shuts down. Otherwise the run would idle until its time limit.
    pub fn end_at_shutdown(&mut self) {
        self.remove(|option| option.name == "no-shutdown");
        self.edit_settings("action", |action| {
            if action.get("shutdown") == Some("pause") {
                action.set("shutdown", "poweroff");
            }
        });
    }

    /// The accelerators of `-accel`, and those of a list such as `-machine accel=kvm:tcg`.
    fn accelerators(&self) -> Vec<String> {
        let uses = Vec::from_iter(self.settings("accel").chain(self.settings("machine")));
        let lists = uses.iter().filter_map(|settings| settings.get("accel"));
        lists.flat_map(|list| list.split(':')).map(String::from).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::super::command::tests::command;

    #[test]
    fn an_accelerator_is_refused_unless_tcg_is_on_offer_too() {
        for line in [
            "-enable-kvm",
            "--enable-kvm -accel tcg",
            "-accel hvf",
            "-M q35,accel=kvm",
            "-accel accel=kvm,x=y",
        ] {
            assert!(command(line).make_fit().is_err(), "{line}");
        }
        for (line, fitted, notes) in [
            ("-M q35,accel=kvm:tcg,usb=off", "-M q35,accel=tcg,usb=off", 1),
            ("-accel kvm -accel tcg,thread=single", "-accel tcg,thread=single", 1),
            ("-machine accel=tcg", "-machine accel=tcg", 0),
            ("-append kvm", "-append kvm", 0),
        ] {
            let mut command = command(line);
            assert_eq!(command.make_fit().unwrap().len(), notes, "{line}");
            assert_eq!(command.arguments.join(" "), format!("{fitted} -serial stdio"));
        }
    }
}
