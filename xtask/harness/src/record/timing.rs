//! Finds the functions that the plugin watches in a run that times calls, locks, sleeps or traps: the
//! functions of `--trace` and `--lock`, and the kernel's functions that switch, end or rename tasks.

use qperf_analyzer::internal::run::Functions;
use qperf_format::address::{Code, LinkedAddress, ModuleId};
use qperf_format::arch::Arch;
use qperf_format::event::EventKind;
use qperf_format::recording::Role;
use qperf_format::tasks::TaskPlan;
use qperf_format::timing::{Purpose, Return, Timed, Timing, TimingPlan, WatchedFunction};

use super::files::Files;
use crate::error::{Error, InputError, UsageError};
use crate::job::{Job, LockArgument};
use crate::kernels::{KnownKernel, TASK_EXITS};

struct Planner<'a> {
    arch: &'static Arch,
    functions: &'a Functions<'a>,
    plan: TimingPlan,
}

/// Returns the recording's description of what is timed, or `None` if nothing is, and the functions
/// that the plugin must watch. Durations are in host time, unless the caller sets
/// `Timing::instruction_shift` to QEMU's `-icount shift`.
pub fn plan_timing(
    job: &Job,
    files: &Files,
    functions: &Functions,
    tasks: &TaskPlan,
) -> Result<(Option<Timing>, TimingPlan), Error> {
    let (sampling, arch) = (&job.sampling, files.arch);
    if !sampling.is_timed() {
        return Ok(Default::default());
    } else if sampling.has(EventKind::Trap) && !arch.shows_traps() {
        return Err(UsageError::TrapsNotShown(arch.name).into());
    }
    let mut planner = Planner { arch, functions, plan: TimingPlan::default() };
    let mut timing = Timing { has_all_stacks: job.options.focus.is_some(), ..Timing::default() };
    for (trace, index) in sampling.traces.iter().zip(0..) {
        planner.watch_named(&trace.function, Purpose::Trace(index), trace.argument)?;
        timing.traced.push(Timed { name: trace.function.clone(), argument: trace.argument });
    }
    for (lock, index) in sampling.locks.iter().zip(0..) {
        let [acquire, release] = &lock.functions;
        let arguments = match lock.argument {
            LockArgument::At(indexes) => Some(indexes),
            LockArgument::None => None,
            LockArgument::Unstated => {
                functions.takes_argument(functions.entries(acquire)?[0]).then_some([0; 2])
            }
        };
        planner.watch_named(acquire, Purpose::Acquire(index), arguments.map(|it| it[0]))?;
        planner.watch_named(release, Purpose::Release(index), arguments.map(|it| it[1]))?;
        timing.locks.push(Timed { name: acquire.clone(), argument: arguments.map(|it| it[0]) });
    }
    // Switches are added last, so that if one is also traced, its call starts before the task is switched out.
    for name in &job.guest.switch_at {
        planner.watch_named(name, Purpose::Switch, None)?;
    }
    for (kernel, binary) in files.named().filter(|(module, _)| module.role == Role::Kernel) {
        planner.watch_tasks(
            kernel.id,
            KnownKernel::of(binary),
            tasks,
            job.guest.switch_at.is_empty(),
        );
    }
    Ok((Some(timing), planner.plan))
}

/// Refuses an argument that the architecture does not pass in a register.
pub fn check_argument(arch: &Arch, index: Option<u8>) -> Result<(), UsageError> {
    match arch.arguments.len().checked_sub(1) {
        Some(last) if index.is_some_and(|index| usize::from(index) > last) => {
            Err(UsageError::ArgumentNotInRegister { arch: arch.name, last })
        }
        _ => Ok(()),
    }
}

impl Planner<'_> {
    fn watch_named(
        &mut self,
        name: &str,
        purpose: Purpose,
        argument: Option<u8>,
    ) -> Result<(), Error> {
        check_argument(self.arch, argument)?;
        let entries = self.functions.entries(name)?;
        let returning =
            entries.into_iter().filter(|&entry| self.watch(entry, purpose, argument)).count();
        match purpose {
            Purpose::Trace(_) | Purpose::Acquire(_) if returning == 0 => {
                Err(InputError::NeverReturns(name.into()).into())
            }
            _ => Ok(()),
        }
    }

    fn watch_tasks(
        &mut self,
        kernel: ModuleId,
        known: Option<&KnownKernel>,
        tasks: &TaskPlan,
        finds_switch: bool,
    ) {
        let functions = self.functions;
        let entries_of = |name: &&str| functions.named(name, kernel);
        let (only_switch, renames) =
            known.map_or(Default::default(), |it| (it.only_switch, it.renames));
        let switch = only_switch.iter().map(entries_of).find(|it| finds_switch && !it.is_empty());
        let renames = renames.iter().flat_map(entries_of).filter(|it| tasks.switches.contains(it));
        let groups = [
            (switch.unwrap_or_default(), Purpose::Switch),
            (TASK_EXITS.iter().flat_map(entries_of).collect(), Purpose::TaskExit),
            (renames.collect(), Purpose::Rename),
        ];
        for (entries, purpose) in groups {
            entries.into_iter().for_each(|entry| _ = self.watch(entry, purpose, None));
        }
        self.plan.boot_becomes_idle |= known.is_some_and(|it| it.boot_becomes_idle);
    }

    /// Adds the function to the plan, and says whether it may return.
    fn watch(&mut self, entry: Code, purpose: Purpose, argument: Option<u8>) -> bool {
        let exits = self.functions.exits(entry);
        let argument = argument.map(|index| self.functions.argument(entry, index));
        let may_return = exits.has_unknown_exit || !exits.returns.is_empty();
        let is_measured = match purpose {
            Purpose::Trace(_) | Purpose::Acquire(_) => true,
            // On Cortex-M the switch is an exception handler, which no call instruction enters.
            Purpose::Switch => self.arch.stacks_exceptions,
            Purpose::Release(_) | Purpose::TaskExit | Purpose::Rename => false,
        };
        let returns = exits.returns.into_iter().filter(|_| is_measured);
        let returns = returns.map(|it| Return {
            code: Code { address: LinkedAddress(it.address), ..entry },
            pops: it.pops,
            condition: it.condition,
        });
        let (returns, reentry) = (returns.collect(), exits.reentry);
        let function = WatchedFunction { purpose, entry, argument, reentry, returns };
        // Several `--lock` pairs may share a function, and each of its calls must count once.
        let is_watched = |it: &WatchedFunction| {
            let is_same_purpose = match (it.purpose, purpose) {
                (Purpose::Acquire(_), Purpose::Acquire(_))
                | (Purpose::Release(_), Purpose::Release(_)) => argument.is_some(),
                (one, other) => one == other,
            };
            is_same_purpose && (it.entry, it.argument) == (entry, argument)
        };
        if !self.plan.functions.iter().any(is_watched) {
            self.plan.functions.push(function);
        }
        may_return
    }
}
