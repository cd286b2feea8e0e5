//! Finds the Debian mirror that this machine already uses.

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use super::output::field;
use crate::base::command;
use crate::install::platform::OsRelease;

/// The package indexes in the machine's apt sources.
pub(super) struct Sources {
    /// The indexes that apt has fetched, which say who publishes them.
    fetched: String,
    /// Every index that the sources name. In a new container, apt has fetched none of them yet.
    configured: String,
}

impl Sources {
    pub fn read() -> Result<Sources> {
        ensure!(
            command::exists("apt-get"),
            "this needs apt with a Debian mirror, and this machine has no apt; \
             a Debian container will do"
        );
        let sh = Shell::new()?;
        Ok(Sources {
            fetched: command::read(cmd!(sh, "apt-get indextargets"))?,
            configured: command::read(cmd!(sh, "apt-get indextargets --no-release-info"))?,
        })
    }

    pub fn has_suite(&self, suite: &str) -> bool {
        records(&self.configured).any(|index| field(index, "Release") == Some(suite))
    }

    pub fn debian_mirror(&self) -> Result<&str> {
        let os = OsRelease::read();
        self.find_mirror(os.is_debian().then(|| os.codename())).context(
            "this needs apt with a Debian mirror, and this machine's apt sources name none; \
                 a Debian container will do",
        )
    }

    fn find_mirror(&self, debian_codename: Option<&str>) -> Option<&str> {
        // The security and backports archives have the same origin, under other labels.
        let published_by_debian = records(&self.fetched).find(|index| {
            field(index, "Origin") == Some("Debian") && field(index, "Label") == Some("Debian")
        });
        let index = published_by_debian.or_else(|| {
            let codename = debian_codename?;
            // Third parties name a suite after the release too, but have no updates suite.
            [&format!("{codename}-updates"), codename, "stable", "testing", "unstable", "sid"]
                .into_iter()
                .find_map(|suite| self.main_index_of(suite))
        })?;
        Some(field(index, "Repo-URI")?.trim_end_matches('/'))
    }

    fn main_index_of(&self, suite: &str) -> Option<&str> {
        records(&self.configured).find(|index| {
            field(index, "Release") == Some(suite) && field(index, "Component") == Some("main")
        })
    }
}

fn records(text: &str) -> impl Iterator<Item = &str> {
    text.split("\n\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn index(uri: &str, suite: &str, publisher: &str) -> String {
        format!("Repo-URI: {uri}/\nRelease: {suite}\nComponent: main\n{publisher}\n")
    }

    #[test]
    fn prefers_the_archive_that_debian_publishes() {
        let fetched = [
            ("http://vendor.example", "Origin: Vendor\nLabel: Vendor\n"),
            ("http://security.example", "Origin: Debian\nLabel: Debian-Security\n"),
            ("http://mirror.example/debian", "Origin: Debian\nLabel: Debian\n"),
        ]
        .map(|(uri, publisher)| index(uri, "bookworm", publisher))
        .concat();
        let configured = fetched.clone();
        let sources = Sources { fetched, configured };
        assert_eq!(sources.find_mirror(None), Some("http://mirror.example/debian"));
    }

    #[test]
    fn goes_by_suite_before_the_first_update() {
        let sources = Sources {
            fetched: String::new(),
            configured: index("http://vendor.example", "bookworm", "")
                + &index("mirror+file:/etc/apt/mirrors/debian.list", "bookworm-updates", ""),
        };
        assert_eq!(
            sources.find_mirror(Some("bookworm")),
            Some("mirror+file:/etc/apt/mirrors/debian.list")
        );
        assert!(sources.has_suite("bookworm-updates"));
        assert!(!sources.has_suite("bookworm-backports"));
    }

    #[test]
    fn another_distributions_mirror_is_not_taken() {
        let ubuntu = index("http://mirror.example/ubuntu", "noble", "Origin: Ubuntu\n");
        let sources = Sources {
            configured: ubuntu.clone() + &index("http://vendor.example", "stable", ""),
            fetched: ubuntu,
        };
        assert_eq!(sources.find_mirror(None), None);
    }
}
