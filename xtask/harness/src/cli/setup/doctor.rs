//! `doctor`: check the tools and the kernel without running it.

use std::path::PathBuf;

use qperf_analyzer::ElfArgument;
use qperf_analyzer::internal::text::printable;
use qperf_binary::Binary;
use qperf_format::arch;

use crate::checkup::{self, Finding, Grade};
use crate::cli::project::enter_project;
use crate::cli::terminal::print;
use crate::error::{Error, QemuError};
use crate::job::{Config, RecordFlags, Sources, Supply};
use crate::launcher::is_launcher;
use crate::qemu::Scratch;

#[derive(clap::Args)]
pub struct Doctor {
    /// The kernel [default: the one in qperf.toml]
    #[arg(value_name = "ELF")]
    paths: Vec<ElfArgument>,
    #[arg(long, hide = true)]
    elf: Vec<ElfArgument>,
    /// The QEMU to check [default: qemu-system-ARCH]
    #[arg(long, value_name = "PATH")]
    qemu: Option<PathBuf>,
}

impl Doctor {
    pub fn run(mut self, supply: Option<Supply>) -> Result<(), Error> {
        let mut typed = RecordFlags::default();
        typed.guest.elf = [self.paths, self.elf].concat();
        if typed.guest.elf.is_empty() {
            // A bare name is looked up in PATH.
            enter_project(self.qemu.iter_mut().filter(|qemu| qemu.components().count() > 1))?;
        }
        let config = if typed.guest.elf.is_empty() { Config::find(None)? } else { None };
        let (case, supply) = (config.as_ref().map(|it| &it.shared), supply.map(|it| it as Supply));
        let guest = Sources { typed, case, supply, ..Sources::default() }.guest()?;
        let binaries = Binary::open_all_for(&guest.elf, guest.image.as_deref())?;

        let named = self.qemu.or(guest.qemu).map(|path| path.display().to_string());
        let named = named.or(guest.command.into_iter().next().filter(|it| !is_launcher(it)));
        let usual = |arch: &arch::Arch| format!("qemu-system-{}", arch.qemu_target);
        let scratch = Scratch::new()?;
        let mut findings = match named.or(binaries.first().map(|(it, _)| usual(it.arch()))) {
            Some(program) => checkup::of_qemu(&program, &scratch),
            // With no kernel to go by, any QEMU that works will do.
            None => {
                let all = arch::ALL.map(|arch| checkup::of_qemu(&usual(arch), &scratch));
                let any_works = all.iter().any(|findings| !is_broken(findings));
                all.into_iter().filter(|it| !any_works || !is_broken(it)).flatten().collect()
            }
        };
        show(&findings);
        for (binary, _) in &binaries {
            let path = binary.path().to_string_lossy();
            print(&format!("\n{} ({})\n", printable(&path), binary.arch().name));
            let own = checkup::of_elf(binary);
            show(&own);
            findings.extend(own);
        }
        if binaries.is_empty() {
            print("\nname the kernel's ELF to have it checked too\n");
        }
        match is_broken(&findings) {
            true => Err(QemuError::FailedCheckup.into()),
            false => Ok(()),
        }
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
