//! `--install-deps`, which lets any task install the tools that it needs.

use qperf_ci::{Install, Tools};

#[derive(clap::Args)]
pub struct Setup {
    /// Install the tools that are missing
    #[arg(long, help_heading = "This repository")]
    install_deps: bool,
}

impl Setup {
    pub fn tools(&self) -> Tools {
        Tools::new(if self.install_deps { Install::Allowed } else { Install::Forbidden })
    }
}
