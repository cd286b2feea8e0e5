//! Runs cargo for a guest.

use xshell::{Cmd, Shell, cmd};

/// Cargo, without the settings that the caller's environment meant for host builds.
pub(crate) fn guest_cargo(sh: &Shell) -> Cmd<'_> {
    let host_settings = std::env::vars_os().map(|(name, _)| name).filter(|name| {
        let name = name.to_string_lossy();
        name.ends_with("RUSTFLAGS") || name.starts_with("CARGO_PROFILE_")
    });
    host_settings.fold(cmd!(sh, "cargo"), Cmd::env_remove)
}
