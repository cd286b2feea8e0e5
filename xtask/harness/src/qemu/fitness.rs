//! Fits a user's command to profiling, or refuses it.

use super::CommandLine;
use super::command::option_name;
use crate::error::QemuError;

impl CommandLine {
    /// Refuses what would leave the plugin with nothing to see. Gives notes for the user.
    pub fn make_fit(&mut self) -> Result<Vec<String>, QemuError> {
        let mut notes = Vec::new();
        let offered = self.accelerators();
        if let Some(other) =
            offered.iter().find(|&name| name != "tcg").filter(|_| offered.contains(&"tcg".into()))
        {
            notes.push(format!("the QEMU command allows {other} or TCG; it runs under TCG, as a plugin sees nothing else"));
            self.remove("accel", |value| accelerator_of(value) != "tcg");
            for option in ["M", "machine"] {
                self.edit_parts(option, |part| part.starts_with("accel=").then_some("accel=tcg"));
            }
        }
        let whole = self.with_config_files();
        let kvm = whole.has_any(&["enable-kvm"]).then(|| "kvm".into());
        if let Some(name) = whole.accelerators().into_iter().chain(kvm).find(|name| name != "tcg") {
            return Err(QemuError::Accelerator(name));
        }
        if self.has_any(&["daemonize"]) {
            return Err(QemuError::Daemonize);
        }
        notes.extend(["S", "preconfig"].into_iter().filter(|it| self.has_any(&[it])).map(|option| {
            format!("with -{option}, the guest waits for a debugger or QEMU's monitor to start it; remove that to start at once")
        }));
        notes.extend(self.has_own_semihosting().then(|| {
            "the kernel uses semihosting, so that is on and the guest can reach your files; \
             --qemu-arg='-semihosting-config enable=off' turns it off"
                .into()
        }));
        Ok(notes)
    }

    /// A QEMU that stays after its guest's shutdown would only wait out the time limit.
    pub fn end_at_shutdown(&mut self) {
        self.arguments.retain(|argument| option_name(argument) != Some("no-shutdown"));
        self.edit_parts("action", |part| (part == "shutdown=pause").then_some("shutdown=poweroff"));
    }

    fn accelerators(&self) -> Vec<String> {
        let lists = self.machine_options().filter_map(|option| option.strip_prefix("accel="));
        let named = self.values("accel").map(accelerator_of);
        named.chain(lists.flat_map(|list| list.split(':'))).map(String::from).collect()
    }

    /// Replaces those comma-separated parts of an option's values for which `edit` has another.
    fn edit_parts(&mut self, option: &str, edit: impl Fn(&str) -> Option<&'static str>) {
        for index in 1..self.arguments.len() {
            if option_name(&self.arguments[index - 1]) == Some(option) {
                let parts = self.arguments[index].split(',').map(|part| edit(part).unwrap_or(part));
                self.arguments[index] = Vec::from_iter(parts).join(",");
            }
        }
    }
}

fn accelerator_of(value: &str) -> &str {
    let named = value.split(',').find_map(|part| part.strip_prefix("accel="));
    named.unwrap_or(value.split(',').next().unwrap_or_default())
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
