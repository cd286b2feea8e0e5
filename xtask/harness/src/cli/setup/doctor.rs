//! `perf doctor`: check the tools and the kernel without running it.

use std::path::PathBuf;

use qperf_analyzer::ElfArgument;
use qperf_analyzer::internal::{Binary, printable};
use qperf_format::arch;

use crate::checkup::{self, Finding, Grade};
use crate::cli::settings::read_config;
use crate::cli::terminal::print;
use crate::error::Error;
use crate::flags::GuestFlags;
use crate::guest::{BuildError, Guest};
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
    pub fn run(
        self,
        supply: impl FnOnce(Option<&str>) -> Result<Option<Guest>, BuildError>,
    ) -> Result<(), Error> {
        let mut guest =
            GuestFlags { elf: [self.paths, self.elf].concat(), ..GuestFlags::default() };
        if guest.elf.is_empty() {
            guest = read_config(None)?.map_or(guest, |config| config.shared.flags.record.guest);
        }
        if guest.elf.is_empty() {
            let supplied = supply(None).map_err(|error| Error::Input(format!("{error:#}")))?;
            guest = supplied.map_or(guest, |Guest(flags)| flags.guest);
        }
        let binaries = Binary::open_all(&guest.elf)?;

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
            true => Err(Error::Qemu("qperf cannot record until the failure above is cured".into())),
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
