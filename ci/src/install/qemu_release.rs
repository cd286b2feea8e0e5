//! Particular QEMU releases, unpacked from Debian beside the system's own.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use super::apt::private::PrivateApt;
use crate::base::cache::Cache;
use crate::base::command;
use crate::base::executable::write_executable;
use crate::base::target::Target;
use crate::base::version::Version;

/// A QEMU release at one end of the range that the plugin supports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QemuRelease {
    /// From Debian 12.
    V7_2,
    /// From Debian 13's backports.
    V11_1,
}

struct Origin {
    version: Version,
    /// QEMU comes from the first of these Debian suites, and its libraries from any of them.
    suites: &'static [&'static str],
    packages: &'static [&'static str],
}

/// Starts QEMU through its own release's loader, since the host's C library may be too old for it.
const WRAPPER: &str = r#"#!/bin/sh
root=$(dirname "$(readlink -f "$0")")/root
export QEMU_MODULE_DIR="$root/usr/lib/@MULTIARCH@/qemu"
exec "$root/@LOADER@" --library-path "$root/usr/lib/@MULTIARCH@:$root/lib/@MULTIARCH@" \
    "$root/@PROGRAM@" -L "$root/usr/share/qemu" -L "$root/usr/share/seabios" \
    -L "$root/usr/lib/ipxe/qemu" "$@"
"#;

impl QemuRelease {
    fn origin(self) -> Origin {
        match self {
            QemuRelease::V7_2 => Origin {
                version: Version::new(7, 2),
                suites: &["bookworm"],
                packages: &["qemu-system-arm", "qemu-system-misc", "qemu-system-x86"],
            },
            QemuRelease::V11_1 => Origin {
                version: Version::new(11, 1),
                suites: &["trixie-backports", "trixie"],
                packages: &[
                    "qemu-system-arm",
                    "qemu-system-misc",
                    "qemu-system-riscv",
                    "qemu-system-x86",
                ],
            },
        }
    }

    pub(crate) fn fetch(self, cache: &Cache, target: Target) -> Result<PathBuf> {
        let origin = self.origin();
        // The cache entry has a program for each target, so a new target needs a new entry.
        let name = format!("qemu-{}-for-{}", origin.version, Target::ALL.len());
        let dir = cache
            .entry(&name, |out, scratch| origin.unpack(out, scratch))
            .with_context(|| format!("cannot fetch QEMU {}", origin.version))?;
        Ok(dir.join(target.qemu_program()))
    }
}

impl Origin {
    fn unpack(&self, out: &Path, scratch: &Path) -> Result<()> {
        ensure!(
            command::exists("dpkg"),
            "this needs apt with a Debian mirror, and this machine has no dpkg; \
             a Debian container will do"
        );
        let sh = Shell::new()?;
        let host = command::read(cmd!(sh, "dpkg --print-architecture"))?;
        let apt = PrivateApt::new(scratch, self.suites, &host)?;
        let (suite, label) = (self.suites[0], format!("QEMU {}", self.version));
        let root = out.join("root");
        for deb in apt.download_closure(&label, suite, self.packages)? {
            deb.unpack(&root)?;
        }

        let multiarch = format!("{}-linux-gnu", std::env::consts::ARCH);
        let script = WRAPPER
            .replace("@LOADER@", &find_loader(&root, &multiarch)?)
            .replace("@MULTIARCH@", &multiarch);
        for program in Target::ALL.map(Target::qemu_program) {
            let wrapper = out.join(&program);
            // Debian 12 has a script in the place of the program for i386.
            let mut places =
                ["usr/libexec", "usr/bin"].into_iter().map(|it| format!("{it}/{program}"));
            let path = places.find(|it| root.join(it).exists());
            let path = path.with_context(|| format!("{suite} has no {program}"))?;
            write_executable(&wrapper, script.replace("@PROGRAM@", &path))?;
            let found = Version::of_program(&wrapper)?;
            ensure!(found == self.version, "{suite} now has QEMU {found}");
        }
        Ok(())
    }
}

/// The loader's own file, relative to `root`. Its usual name is a link that may lead to the host's.
fn find_loader(root: &Path, multiarch: &str) -> Result<String> {
    for dir in [format!("usr/lib/{multiarch}"), format!("lib/{multiarch}")] {
        for file in root.join(&dir).read_dir().into_iter().flatten().flatten() {
            let name = file.file_name().to_string_lossy().into_owned();
            if name.starts_with("ld-linux") && file.file_type()?.is_file() {
                return Ok(format!("{dir}/{name}"));
            }
        }
    }
    anyhow::bail!("the packages hold no dynamic loader for {multiarch}")
}
