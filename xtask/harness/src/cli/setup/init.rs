//! `init`: writes a first `qperf.toml`, with guesses from the kernel's ELF and the current folder.

use std::fs;
use std::path::{Path, PathBuf};

use qperf_analyzer::ElfArgument;
use qperf_analyzer::internal::text::{invocation, write_atomically};
use qperf_binary::Binary;
use toml::Value;

use crate::cli::terminal::print;
use crate::error::{Error, InputError};
use crate::job::CONFIG_FILE;

/// Names that a kernel's main function often has, in order of preference.
const MAIN_FUNCTIONS: [&str; 6] =
    ["start_kernel", "kernel_main", "kmain", "rust_main", "main", "_start"];
const MAKE_TARGETS: [&str; 3] = ["qemu-nox", "qemu", "run"];

#[derive(clap::Args)]
pub struct Init {
    /// The kernel
    #[arg(value_name = "ELF")]
    path: PathBuf,
    /// Replace a qperf.toml that is there
    #[arg(long)]
    force: bool,
    /// The command that starts the guest: QEMU's own, or one such as `make qemu`
    #[arg(last = true)]
    command: Vec<String>,
}

impl Init {
    pub fn run(self) -> Result<(), Error> {
        let opened = Binary::open_all(&[ElfArgument { path: self.path, address: None }])?;
        if !self.force && Path::new(CONFIG_FILE).symlink_metadata().is_ok() {
            return Err(InputError::ConfigExists(CONFIG_FILE.into()).into());
        }
        write_atomically(CONFIG_FILE.as_ref(), template(&opened[0].0, &self.command))?;
        print(&format!("wrote {CONFIG_FILE}; `{}` now profiles this kernel\n", invocation()));
        Ok(())
    }
}

fn template(kernel: &Binary, command: &[String]) -> String {
    let arch = kernel.arch();
    let here = std::env::current_dir().unwrap_or_default();
    let path = kernel.path().strip_prefix(here).unwrap_or(kernel.path());
    let elf = Value::from(path.to_string_lossy().as_ref());
    let board = format!("qemu-system-{} {}", arch.qemu_target, arch.board.join(" "));
    let build = Value::from(cargo_build(path).unwrap_or("make".into()));
    let command = match command {
        [] => format!("#command = {}", Value::from(vec!["make", make_target().unwrap_or("qemu")])),
        words => format!("command = {}", Value::from(words.to_vec())),
    };

    let symbols = kernel.symbols();
    let has = |name: &str| symbols.symbols.iter().flat_map(|it| &it.names).any(|it| it == name);
    let main = MAIN_FUNCTIONS.into_iter().find(|name| has(name)).unwrap_or("main");
    let workload = match has("qperf_workload_start") {
        true => {
            "The kernel's hooks mark the workload. Console text or a function can do so instead."
        }
        false => "The workload opens and closes at console text, or at the entry of a function.",
    };
    format!(
        r#"# The keys are qperf's long flags (see --help-all), and flags override them.
# Paths are relative to the folder of this file.

# The kernel, for {name}. List more ELFs for firmware.
elf = [{elf}]

# Folders to search for the modules and programs that run.
#symbols = ["."]

# A shell command to run first.
#build = {build}

# What starts the guest: a Makefile, a script or QEMU's own command line.
# Without it, qperf boots the ELF with `{board}`.
{command}
#qemu-arg = ["-m 512M"]

# {workload}
#start-marker = "BEGIN"
#stop-marker = "END"
#start-at = "{main}"

# Or the workload is a command, typed at the guest's prompt.
#shell-prefix = "$ "
#shell-init-cmd = "ls"

# Seconds. This is what ends a guest that does not power off.
timeout = 30

# Instructions per sample.
#period = 100000

# A case adds to the keys above. `--case NAME` profiles it, and `check` gates on it.
#[case.boot]
#stop-marker = "ready"
"#,
        name = arch.name
    )
}

/// The command that makes a file such as `target/TRIPLE/release/kernel`.
fn cargo_build(elf: &Path) -> Option<String> {
    let parts: Vec<_> = elf.iter().map(|part| part.to_str()).collect::<Option<_>>()?;
    let [.., "target", triple, profile, _] = parts[..] else { return None };
    let profile = if profile == "debug" { "dev" } else { profile };
    Some(format!("cargo build --profile {profile} --target {triple}"))
}

/// The target of the Makefile in the current folder that most likely starts QEMU.
fn make_target() -> Option<&'static str> {
    let rules =
        ["Makefile", "GNUmakefile"].into_iter().find_map(|it| fs::read_to_string(it).ok())?;
    let is_defined = |name: &&str| rules.lines().any(|line| line.starts_with(&format!("{name}:")));
    MAKE_TARGETS.into_iter().find(is_defined)
}
