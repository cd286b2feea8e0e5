//! The one place where settings are merged. What was typed overrides `qperf.toml`, which overrides
//! the kernel that a library caller supplies.

use std::io;
use std::process::{Command, ExitStatus, Stdio};

use qperf_analyzer::Options;
use qperf_analyzer::internal::run::Commit;

use super::config::Case;
use super::flags::{GuestFlags, HostFlags, LiveFlags, PhaseFlags, RecordFlags, SessionFlags};
use super::guest::{Guest, Supply};
use super::resolved::{Job, Supervision, window};
use super::sampling::Sampling;
use super::surroundings::Surroundings;
use super::typed::Typed;
use crate::error::{Error, InputError};

#[derive(Default)]
pub struct Sources<'a> {
    pub typed: RecordFlags,
    pub typed_options: Option<&'a Typed<Options>>,
    pub live: LiveFlags,
    pub host: HostFlags,
    pub case: Option<&'a Case>,
    /// It is called only if no other source names a guest.
    pub supply: Option<Supply<'a>>,
    /// The case's build command has been run already.
    pub is_built: bool,
    pub commit: Option<Commit>,
    pub surroundings: Option<Surroundings>,
}

impl Sources<'_> {
    /// Also builds the kernel, by the case's command or by the supplier, as that may name it.
    pub fn into_job(self) -> Result<Job, Error> {
        let stored = self.case.map(|case| case.flags.sampling.clone()).unwrap_or_default();
        let sampling = Sampling::merge(&self.typed.sampling, &stored)?;
        let (options, live, host) = (self.options()?, self.live, self.host.clone());
        if let Some(script) =
            self.case.and_then(|case| case.build.as_ref()).filter(|_| !self.is_built)
        {
            build_outcome(script, build_command(script).status())?;
        }
        let (commit, surroundings) = (self.commit.clone(), self.surroundings.clone());
        let RecordFlags { guest, cuts, session, .. } = self.merged_flags()?;
        let (window, supervision) = (window(&cuts, &session)?, Supervision::new(&session, live));
        Ok(Job { guest, window, supervision, sampling, live, host, options, commit, surroundings }
            .checked()?)
    }

    /// The part of a job that says how a run is shown.
    pub fn options(&self) -> Result<Options, Error> {
        Ok(match (self.typed_options, self.case) {
            (Some(typed), Some(case)) => typed.over(case.options.clone())?,
            (Some(typed), None) => typed.flags.clone(),
            (None, case) => case.map(|case| case.options.clone()).unwrap_or_default(),
        })
    }

    /// The part of a job that says what boots. The case's build command is not run.
    pub fn guest(self) -> Result<GuestFlags, Error> {
        Ok(self.merged_flags()?.guest)
    }

    fn merged_flags(self) -> Result<RecordFlags, Error> {
        let flags = self.case.into_iter().fold(self.typed, |it, case| over(it, case.flags.clone()));
        let Some(supply) = self.supply.filter(|_| !flags.guest.names_a_guest()) else {
            return Ok(flags);
        };
        let Guest(supplied) =
            supply(flags.guest.arch.map(|it| it.name)).map_err(InputError::Supplier)?;
        Ok(over(flags, supplied))
    }
}

/// The flags, with `defaults` wherever they say nothing. Sampling has a merge of its own.
fn over(flags: RecordFlags, defaults: RecordFlags) -> RecordFlags {
    let RecordFlags { guest, cuts, session, sampling } = flags;
    RecordFlags {
        guest: GuestFlags {
            elf: if guest.elf.is_empty() { defaults.guest.elf } else { guest.elf },
            symbols: [defaults.guest.symbols, guest.symbols].concat(),
            task_name: guest.task_name.or(defaults.guest.task_name),
            task_id: guest.task_id.or(defaults.guest.task_id),
            switch_at: if guest.switch_at.is_empty() {
                defaults.guest.switch_at
            } else {
                guest.switch_at
            },
            image: guest.image.or(defaults.guest.image),
            arch: guest.arch.or(defaults.guest.arch),
            smp: guest.smp.or(defaults.guest.smp),
            qemu: guest.qemu.or(defaults.guest.qemu),
            qemu_arg: [defaults.guest.qemu_arg, guest.qemu_arg].concat(),
            command: if guest.command.is_empty() { defaults.guest.command } else { guest.command },
        },
        // The default markers may well be printed by the default command alone.
        cuts: match (&session.shell_init_cmd, &defaults.session.shell_init_cmd) {
            (Some(_), Some(_)) => cuts,
            _ => cuts_over(cuts, defaults.cuts),
        },
        session: SessionFlags {
            shell_prefix: session.shell_prefix.or(defaults.session.shell_prefix),
            shell_init_cmd: session.shell_init_cmd.or(defaults.session.shell_init_cmd),
            setup: if session.setup.is_empty() { defaults.session.setup } else { session.setup },
            answer: if session.answer.is_empty() {
                defaults.session.answer
            } else {
                session.answer
            },
            timeout: session.timeout.or(defaults.session.timeout),
            workload_timeout: session.workload_timeout.or(defaults.session.workload_timeout),
            post_timeout: session.post_timeout.or(defaults.session.post_timeout),
            fail_on: session.fail_on.or(defaults.session.fail_on),
            expect: session.expect.or(defaults.session.expect),
            guest_status: session.guest_status.or(defaults.session.guest_status),
        },
        sampling,
    }
}

fn cuts_over(mut cuts: PhaseFlags, defaults: PhaseFlags) -> PhaseFlags {
    if cuts.start().is_none() {
        (cuts.start_marker, cuts.start_at) = (defaults.start_marker, defaults.start_at);
    }
    if cuts.stop().is_none() {
        (cuts.stop_marker, cuts.stop_at) = (defaults.stop_marker, defaults.stop_at);
    }
    cuts
}

pub fn build_command(script: &str) -> Command {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", script]).stdin(Stdio::null()).stdout(io::stderr());
    shell
}

pub fn build_outcome(script: &str, status: io::Result<ExitStatus>) -> Result<(), Error> {
    match status.map_err(Error::file("run", "/bin/sh".as_ref()))? {
        status if status.success() => Ok(()),
        status => {
            Err(InputError::BuildFailed { status, script: super::mask_secrets(script) }.into())
        }
    }
}
