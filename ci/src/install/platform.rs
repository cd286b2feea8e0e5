//! Which operating system the host runs.

use crate::base::command;

/// A family of systems with the same package names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Platform {
    Debian12,
    Debian13,
    Ubuntu,
    Fedora,
    Arch,
    Homebrew,
}

impl Platform {
    pub const ALL: [Platform; 6] = [
        Platform::Debian12,
        Platform::Debian13,
        Platform::Ubuntu,
        Platform::Fedora,
        Platform::Arch,
        Platform::Homebrew,
    ];

    pub fn detect() -> Option<Platform> {
        Platform::of(&OsRelease::read())
            .or_else(|| command::exists("brew").then_some(Platform::Homebrew))
    }

    fn of(os: &OsRelease) -> Option<Platform> {
        let relatives = os.get("ID_LIKE").split_whitespace();
        let mut ids = [os.get("ID")].into_iter().chain(relatives);
        ids.find_map(|id| match id {
            "debian" if os.codename() == "bookworm" => Some(Platform::Debian12),
            "debian" => Some(Platform::Debian13),
            "ubuntu" => Some(Platform::Ubuntu),
            "fedora" => Some(Platform::Fedora),
            "arch" => Some(Platform::Arch),
            _ => None,
        })
    }

    pub fn label(self) -> &'static str {
        match self {
            Platform::Debian12 => "Debian 12",
            Platform::Debian13 => "Debian 13",
            Platform::Ubuntu => "Ubuntu",
            Platform::Fedora => "Fedora",
            Platform::Arch => "Arch",
            Platform::Homebrew => "Homebrew",
        }
    }

    pub fn uses_apt(self) -> bool {
        matches!(self, Platform::Debian12 | Platform::Debian13 | Platform::Ubuntu)
    }
}

/// The contents of `/etc/os-release`; empty where there is none.
pub(crate) struct OsRelease(String);

impl OsRelease {
    pub fn read() -> OsRelease {
        OsRelease(std::fs::read_to_string("/etc/os-release").unwrap_or_default())
    }

    pub fn codename(&self) -> &str {
        self.get("VERSION_CODENAME")
    }

    pub fn is_debian(&self) -> bool {
        self.get("ID") == "debian"
    }

    fn get(&self, key: &str) -> &str {
        let mut lines = self.0.lines();
        let value = lines.find_map(|line| line.strip_prefix(key)?.strip_prefix('='));
        value.unwrap_or_default().trim_matches(['"', '\''])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn recognizes_distributions_and_their_derivatives() {
        use Platform::*;
        for (text, platform) in [
            ("VERSION_CODENAME=bookworm\nID=debian", Some(Debian12)),
            ("VERSION_CODENAME=trixie\nID=debian", Some(Debian13)),
            ("ID_LIKE=debian\nID=ubuntu", Some(Ubuntu)),
            ("ID=linuxmint\nID_LIKE=\"ubuntu debian\"", Some(Ubuntu)),
            ("ID=\"rocky\"\nID_LIKE=\"rhel fedora\"", Some(Fedora)),
            ("ID=arch", Some(Arch)),
            ("ID=alpine", None),
            ("", None),
        ] {
            assert_eq!(Platform::of(&OsRelease(text.into())), platform, "{text}");
        }
    }
}
