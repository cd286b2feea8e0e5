//! An apt with its own sources and state. It downloads from any Debian release and architecture,
//! needs no root, and leaves the machine's packages alone.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use xshell::{Cmd, Shell, cmd};

use super::mirror::Sources;
use super::output::field;
use crate::base::command;

const DEBIAN_KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";

/// apt reads this after the machine's own settings. The machine's proxies therefore still apply,
/// while its hooks and pins are cleared.
const CONFIG: &str = r#"
#clear APT::Architectures;
#clear APT::Default-Release;
#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
APT::Architecture "@ARCH@";
APT::Architectures { "@ARCH@"; };
APT::Install-Recommends "false";
Acquire::Languages "none";
Acquire::Retries "3";
Acquire::IndexTargets::deb::DEP-11::DefaultEnabled "false";
Acquire::IndexTargets::deb::Contents-deb::DefaultEnabled "false";
Dir::Etc::SourceList "@DIR@/sources.list";
Dir::Etc::SourceParts "@DIR@/empty";
Dir::Etc::Preferences "@DIR@/preferences";
Dir::Etc::PreferencesParts "@DIR@/empty";
Dir::State "@DIR@/state";
Dir::State::Lists "@DIR@/state/lists";
Dir::State::status "@DIR@/state/status";
Dir::Cache "@DIR@/cache";
Dir::Cache::Archives "@DIR@/cache/archives";
Dir::Cache::pkgcache "@DIR@/cache/pkgcache.bin";
"#;

pub(crate) struct PrivateApt {
    sh: Shell,
}

impl PrivateApt {
    /// Fetches the indexes of `suites` for Debian's architecture `arch` into the empty folder `dir`.
    pub fn new(dir: &Path, suites: &[&str], arch: &str) -> Result<PrivateApt> {
        let sources = Sources::read()?;
        let mirror = sources.debian_mirror()?;
        let options = match Path::new(DEBIAN_KEYRING).exists() {
            true => format!("[signed-by={DEBIAN_KEYRING}]"),
            false => String::new(),
        };
        let line = |suite| format!("deb {options} {mirror} {suite} main\n");
        let dir_name = dir.to_str().context("the cache's path is not UTF-8")?;

        let sh = Shell::new()?;
        sh.change_dir(dir);
        for folder in ["empty", "state/lists/partial", "cache/archives/partial"] {
            sh.create_dir(folder)?;
        }
        sh.write_file("state/status", "")?;
        sh.write_file("sources.list", suites.iter().map(line).collect::<String>())?;
        let config = CONFIG.replace("@ARCH@", arch).replace("@DIR@", dir_name);
        sh.write_file("apt.conf", config)?;

        let apt = PrivateApt { sh };
        command::run(apt.tool("apt-get").args(["update", "--error-on=any"]))?;
        Ok(apt)
    }

    /// The package that a metapackage stands for.
    pub fn first_dependency(&self, package: &str) -> Result<String> {
        let depends = self.package_field(package, "Depends")?;
        Ok(depends.split([' ', ',']).take(1).collect())
    }

    /// Downloads one package, without its dependencies.
    pub fn download(&self, package: &str) -> Result<Deb> {
        let bytes: u64 = self.package_field(package, "Size")?.parse()?;
        announce(package, bytes);
        command::run(self.tool("apt-get").args(["download", package]))?;
        let prefix = format!("{package}_");
        let mut debs = self.debs_in(".")?.into_iter();
        debs.find(|deb| deb.file_name().starts_with(&prefix))
            .with_context(|| format!("apt downloaded no file for {package}"))
    }

    /// Downloads `packages` and all that they depend on, from `suite` where it has them.
    pub fn download_closure(
        &self,
        label: &str,
        suite: &str,
        packages: &[&str],
    ) -> Result<Vec<Deb>> {
        let install = || {
            let options = ["install", "--download-only", "--yes", "--target-release", suite];
            self.tool("apt-get").args(options).args(packages)
        };
        let plan = command::read(install().arg("--print-uris"))?;
        announce(label, planned_bytes(&plan));
        command::run(install())?;
        self.debs_in("cache/archives")
    }

    fn package_field(&self, package: &str, name: &str) -> Result<String> {
        let show = ["show", "--no-all-versions", package];
        let record = command::read(self.tool("apt-cache").args(show))?;
        let value = field(&record, name).with_context(|| format!("{package} has no {name}"))?;
        Ok(value.to_owned())
    }

    fn debs_in(&self, dir: &str) -> Result<Vec<Deb>> {
        let files = self.sh.read_dir(dir)?.into_iter();
        let debs = files.filter(|file| file.extension().is_some_and(|it| it == "deb"));
        Ok(debs.map(Deb).collect())
    }

    fn tool(&self, program: &str) -> Cmd<'_> {
        cmd!(self.sh, "{program} -qq --config-file apt.conf").env("LC_ALL", "C")
    }
}

fn announce(what: &str, bytes: u64) {
    let megabytes = bytes.div_ceil(1_000_000);
    eprintln!("qperf: downloading {what} from Debian ({megabytes} MB)");
}

/// Sums the sizes in the `'URI' FILE SIZE HASH` lines of `--print-uris`.
fn planned_bytes(plan: &str) -> u64 {
    let downloads = plan.lines().filter(|line| line.starts_with('\''));
    downloads.filter_map(|line| line.split(' ').nth(2)?.parse::<u64>().ok()).sum()
}

/// A downloaded package file.
pub(crate) struct Deb(PathBuf);

impl Deb {
    pub fn unpack(&self, root: &Path) -> Result<()> {
        let (sh, deb) = (Shell::new()?, &self.0);
        command::run(cmd!(sh, "dpkg-deb --extract {deb} {root}"))
    }

    /// Writes the first file that matches the wildcard `pattern` to `out`, and reads no further:
    /// the rest of a kernel's debug package is gigabytes of modules.
    pub fn extract_file(&self, pattern: &str, out: &Path) -> Result<()> {
        let file = File::create(out)?;
        let mut dpkg = Command::new("dpkg-deb")
            .arg("--fsys-tarfile")
            .arg(&self.0)
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .context("cannot start dpkg-deb")?;
        let tar = Command::new("tar")
            .args(["-xOf", "-", "--wildcards", "--occurrence=1", pattern])
            .stdin(dpkg.stdout.take().expect("it is piped"))
            .stdout(file)
            .output();
        // dpkg-deb fails on a broken pipe when tar stops early, so only tar's status counts.
        dpkg.wait()?;
        let tar = tar.context("cannot start tar")?;
        ensure!(
            tar.status.success(),
            "cannot extract {pattern} from {}: {}",
            self.file_name(),
            String::from_utf8_lossy(&tar.stderr)
        );
        Ok(())
    }

    fn file_name(&self) -> String {
        let name = self.0.file_name().unwrap_or_default();
        name.to_string_lossy().into_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sums_the_sizes_of_planned_downloads() {
        let plan = "Need to 77 get\n\
                    'http://mirror.example/a.deb' a_1_all.deb 1200 SHA256:00\n\
                    'http://mirror.example/b.deb' b_1_all.deb 34 \n";
        assert_eq!(planned_bytes(plan), 1234);
    }
}
