//! Reads QEMU's command line, in every spelling that QEMU accepts. Other code asks for an option by
//! its main name and for a setting by its key, and splits no argument by itself.

pub mod config_file;
mod settings;

pub use settings::{Settings, json_members, split_settings};

/// The options that take no value, in QEMU 7.2 or later. A plain word after one is a disk image.
const WITHOUT_VALUE: &str = "S s h help version preconfig daemonize snapshot semihosting nographic \
    nodefaults no-reboot no-shutdown no-user-config no-acpi no-hpet no-fd-bootchk enable-kvm usb \
    enable-sync-profile mem-prealloc only-migratable full-screen portrait old-param singlestep \
    perfmap jitdump async-teardown win2k-hack xen-attach xen-domid-restrict";
/// The options whose value is text for the guest, and so may itself start with a dash.
const FREE_TEXT: [&str; 3] = ["append", "prom-env", "fw_cfg"];

/// One use of an option, such as `-m 1G`. A word that belongs to no option has an empty name.
pub struct QemuOption<'a> {
    /// The main name, without dashes: `machine` for any of `-M`, `-machine` and `--machine`.
    pub name: &'a str,
    /// The value, which is empty if the option has none.
    pub value: &'a str,
    /// The one or two arguments as they were written.
    pub words: &'a [String],
    /// The position of the last of the `words` among all arguments.
    pub last_index: usize,
}

impl QemuOption<'_> {
    pub fn settings(&self) -> Settings {
        Settings::parse(self.name, self.value)
    }

    /// Whether the option has QEMU print or write something and exit, without booting a guest.
    pub fn is_query(&self) -> bool {
        let asks = split_settings(self.value).iter().any(|(key, value)| {
            *key == "dumpdtb" || key.is_empty() && ["help", "?"].contains(&value.as_str())
        });
        ["h", "help", "version"].contains(&self.name) || asks && !FREE_TEXT.contains(&self.name)
    }
}

/// Splits the arguments that follow the program into options.
pub fn options(arguments: &[String]) -> impl Iterator<Item = QemuOption<'_>> {
    let mut start = 0;
    std::iter::from_fn(move || {
        let word = arguments.get(start)?;
        let name = match word.strip_prefix("--").or(word.strip_prefix('-')) {
            Some("M") => "machine",
            name => name.unwrap_or_default(),
        };
        let (value, length) = match arguments.get(start + 1) {
            _ if name.is_empty() => (word.as_str(), 1),
            Some(next) if is_value_of(name, next) => (next.as_str(), 2),
            _ => ("", 1),
        };
        let words = &arguments[start..start + length];
        start += length;
        Some(QemuOption { name, value, words, last_index: start - 1 })
    })
}

/// Whether `word` is the value of the option `name`. A later QEMU may add an option without a value
/// that `WITHOUT_VALUE` lacks, so a word with a dash is taken to start the next option.
fn is_value_of(name: &str, word: &str) -> bool {
    let takes_value = !WITHOUT_VALUE.split(' ').any(|listed| listed == name);
    takes_value && (!word.starts_with('-') || FREE_TEXT.contains(&name))
}

/// The number of vCPUs that a command asks for: the count of `-smp` if it has one, else its
/// `maxcpus`, and else the product of its topology.
pub fn vcpus(arguments: &[String]) -> u32 {
    let uses = options(arguments).filter(|it| it.name == "smp");
    let smp = Settings::merged(uses.map(|it| it.settings()));
    let count = |key: &str| smp.get(key)?.parse().ok();
    let topology =
        ["drawers", "books", "sockets", "dies", "clusters", "modules", "cores", "threads"];
    let product = topology.into_iter().filter_map(count).fold(1, u32::saturating_mul);
    count("cpus").or(count("maxcpus")).unwrap_or(product)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(line: &str) -> Vec<String> {
        line.split(' ').map(String::from).collect()
    }

    #[test]
    fn each_option_gets_its_main_name_and_only_its_own_value() {
        let arguments = words("--M virt -no-shutdown disk.img -append -S -future --smp 2 -m");
        assert_eq!(
            Vec::from_iter(options(&arguments).map(|it| (it.name, it.value, it.last_index))),
            [
                ("machine", "virt", 1),
                ("no-shutdown", "", 2),
                ("", "disk.img", 3),
                ("append", "-S", 5),
                ("future", "", 6),
                ("smp", "2", 8),
                ("m", "", 9)
            ]
        );
    }

    #[test]
    fn every_way_to_ask_for_vcpus_is_counted() {
        for (line, count) in [
            ("qemu -m 4", 1),
            ("qemu -smp 3", 3),
            ("qemu --smp cpus=1,maxcpus=4", 1),
            ("qemu -smp sockets=2,cores=3", 6),
            ("qemu -smp 2 -smp 4", 4),
        ] {
            assert_eq!(vcpus(&words(line)), count, "{line}");
        }
    }

    #[test]
    fn a_query_is_told_from_a_boot() {
        let is_query = |line| options(&words(line)).any(|option| option.is_query());
        for line in ["--version", "-h", "-cpu ?", "-device e1000,help", "-M virt,dumpdtb=a"] {
            assert!(is_query(line), "{line}");
        }
        for line in ["-M virt", "-append help", "-append --help", "-drive file=a,,help"] {
            assert!(!is_query(line), "{line}");
        }
    }
}
