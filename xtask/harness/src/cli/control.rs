//! `start`, `stop` and `status`, run in another terminal than the guest's.

use std::time::Duration;

use qperf_analyzer::internal::text::printable;

use super::terminal::{print, warn};
use crate::error::{Error, InputError, UsageError};
use crate::job::seconds;
use crate::live::channel::{Reply, Request, ask, running};

#[derive(clap::Subcommand)]
pub enum Action {
    /// Start sampling in a guest that runs with --interactive or --paused
    Start {
        /// Stop after this long, and show the run
        #[arg(long, value_name = "SECONDS", value_parser = seconds)]
        duration: Option<Duration>,
        #[command(flatten)]
        choice: GuestChoice,
    },
    /// Stop sampling and write a run; the guest keeps running
    Stop(GuestChoice),
    /// List the guests that can be controlled
    Status(GuestChoice),
}

#[derive(clap::Args)]
pub struct GuestChoice {
    /// Which qperf, if several run; `status` lists them
    #[arg(long)]
    pid: Option<u32>,
}

impl Action {
    pub fn run(self) -> Result<(), Error> {
        match self {
            Self::Start { duration, choice } => send(choice.only()?, &Request::Start { duration }),
            Self::Stop(choice) => send(choice.only()?, &Request::Stop),
            Self::Status(choice) => {
                choice.all()?.into_iter().try_for_each(|process| send(process, &Request::Status))
            }
        }
    }
}

impl GuestChoice {
    fn all(&self) -> Result<Vec<u32>, Error> {
        match (running()?, self.pid) {
            (running, _) if running.is_empty() => Err(InputError::NoLiveGuest.into()),
            (running, None) => Ok(running),
            (running, Some(wanted)) if running.contains(&wanted) => Ok(vec![wanted]),
            (running, Some(wanted)) => Err(InputError::NotLive { wanted, running }.into()),
        }
    }

    fn only(&self) -> Result<u32, Error> {
        match self.all()?[..] {
            [only] => Ok(only),
            ref several => Err(UsageError::SeveralGuests(several.into()).into()),
        }
    }
}

/// Sends the request to the qperf that runs the guest, and prints the reply.
fn send(process: u32, request: &Request) -> Result<(), Error> {
    match ask(process, request)? {
        Reply::Refused(reason) => return Err(InputError::Refused(reason).into()),
        Reply::Started => print("sampling; `stop` writes the run\n"),
        Reply::Status { guest, sampling_for, runs } => {
            let state = sampling_for.map_or("paused".into(), |time| {
                format!("sampling for {:.1} s", time.as_secs_f64())
            });
            print(&format!("pid {process}  {state}  {runs} run(s)  {}\n", printable(&guest)));
        }
        Reply::Run { page, summary, warnings } => {
            warn(&warnings);
            let here = std::env::current_dir().unwrap_or_default();
            print(&format!("{summary}\n{}\n", page.strip_prefix(here).unwrap_or(&page).display()));
        }
    }
    Ok(())
}
