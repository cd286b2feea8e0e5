//! The commands that get a kernel ready for its first profile.

mod doctor;
mod init;
mod plugin;

use clap::Command;
use clap_complete::Shell;

use super::terminal::print;
use crate::error::Error;
use crate::job::{EVENTS, Supply};

const PROGRAM: &str = "cargo-qperf";

#[derive(clap::Subcommand)]
pub enum Action {
    /// Write a commented qperf.toml for a kernel
    Init(init::Init),
    /// Check QEMU, the plugin and the kernel, and say what would improve the profile
    Doctor(doctor::Doctor),
    /// Print what to add to a QEMU that you start by hand
    Plugin(Box<plugin::Plugin>),
    /// List what can be sampled
    Events,
    /// Print a shell's completions for cargo-qperf
    Completions { shell: Shell },
}

impl Action {
    /// `add_flags` gives a command all of qperf's flags and subcommands, for completing them.
    pub fn run(
        self,
        supply: Option<Supply>,
        add_flags: fn(Command) -> Command,
    ) -> Result<(), Error> {
        match self {
            Self::Init(init) => init.run(),
            Self::Doctor(doctor) => doctor.run(supply),
            Self::Plugin(plugin) => plugin.run(),
            Self::Events => {
                for [name, unit, meaning] in [["EVENT", "UNIT", "MEANING"]].iter().chain(&EVENTS) {
                    print(&format!("{name:<14}{unit:<17}{meaning}\n"));
                }
                Ok(())
            }
            Self::Completions { shell } => {
                let mut command =
                    add_flags(Command::new(PROGRAM)).mut_subcommands(|it| it.hide(false));
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut command, PROGRAM, &mut script);
                print(&script);
                Ok(())
            }
        }
    }
}
