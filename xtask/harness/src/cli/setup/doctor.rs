//! `doctor`: checks QEMU, the plugin and the kernel's ELF, without booting the kernel.

use std::path::PathBuf;

use qperf_analyzer::internal::text::printable;
use qperf_binary::Binary;
use qperf_format::arch;

use crate::checkup::{self, Finding, Grade};
use crate::cli::project::enter_with_flags;
use crate::cli::terminal::print;
use crate::error::{Error, QemuError};
use crate::job::{Config, Layer, Sources, Supply};
use crate::launcher::is_launcher;
use crate::qemu::Scratch;

#[derive(clap::Args)]
pub struct Doctor {
    /// The kernel [default: the one in qperf.toml]
    #[arg(value_name = "ELF")]
    paths: Vec<String>,
    /// The QEMU to check [default: qemu-system-ARCH]
    #[arg(long, value_name = "PATH")]
    qemu: Option<PathBuf>,
}

impl Doctor {
    pub fn run(mut self, supply: Option<Supply>) -> Result<(), Error> {
        let mut given = Layer::default();
        if !self.paths.is_empty() {
            given.set("elf", self.paths);
        }
        // A program's name without a slash is looked up in $PATH.
        let qemu_path = self.qemu.iter_mut().filter(|qemu| qemu.components().count() > 1);
        enter_with_flags(&mut given, qemu_path)?;
        let mut sources = Sources::new(given, Config::find(None)?.shared.keys);
        sources.ask_for_guest(supply)?;
        let guest = sources.settings()?.flags.guest;
        let binaries = Binary::open_all_for(&guest.elf, guest.image.as_deref())?;

        let named = self.qemu.or(guest.qemu).map(|path| path.display().to_string());
        let named = named.or(guest.command.into_iter().next().filter(|it| !is_launcher(it)));
        let usual = |arch: &arch::Arch| format!("qemu-system-{}", arch.qemu_target);
        let scratch = Scratch::new()?;
        let qemu_findings = match named.or(binaries.first().map(|(it, _)| usual(it.arch()))) {
            Some(program) => checkup::of_qemu(&program, &scratch),
            // With no kernel to go by, any QEMU that works will do.
            None => {
                let all = arch::ALL.map(|arch| checkup::of_qemu(&usual(arch), &scratch));
                let any_works = all.iter().any(|findings| !is_broken(findings));
                all.into_iter().filter(|it| !any_works || !is_broken(it)).flatten().collect()
            }
        };
        show(&qemu_findings);
        for (binary, _) in &binaries {
            let path = binary.path().to_string_lossy();
            print(&format!("\n{} ({})\n", printable(&path), binary.arch().name));
            show(&checkup::of_elf(binary));
        }
        if binaries.is_empty() {
            print("\nname the kernel's ELF to have it checked too\n");
        }
        if is_broken(&qemu_findings) { Err(QemuError::FailedCheckup.into()) } else { Ok(()) }
    }
}

fn is_broken(findings: &[Finding]) -> bool {
    findings.iter().any(|finding| finding.grade == Grade::Broken)
}

fn show(findings: &[Finding]) {
    for Finding { grade, subject, text } in findings {
        let mut head = format!("{:<6}{subject}", ["ok", "hint", "FAIL"][*grade as usize]);
        for line in text.lines() {
            print(&format!("{:<22}{}\n", std::mem::take(&mut head), line.trim_start()));
        }
    }
}
