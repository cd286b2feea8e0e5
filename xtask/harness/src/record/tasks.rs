//! Decides how the plugin finds the running task: as the flags say, or by recognizing the kernel.

use qperf_analyzer::internal::run::Functions;
use qperf_binary::{Binary, Expressions};
use qperf_format::address::ModuleId;
use qperf_format::recording::Role;
use qperf_format::tasks::{Reading, TaskPlan};

use super::files::Files;
use crate::error::{Error, InputError};
use crate::job::GuestFlags;
use crate::kernels::KnownKernel;

pub fn plan_tasks(
    flags: &GuestFlags,
    files: &Files,
    functions: &Functions,
    with_stacks: bool,
) -> Result<TaskPlan, Error> {
    let kernels = files.named().filter(|(module, _)| module.role == Role::Kernel);
    let kernels = Vec::from_iter(kernels.map(|(module, binary)| (module.id, binary)));
    let mut plan = kernels
        .iter()
        .find_map(|&(id, kernel)| recognize(id, kernel, functions, with_stacks))
        .unwrap_or_default();
    if flags.task_id.is_some() || flags.task_name.is_some() {
        // The flags apply to the first kernel for which they compile.
        let recognized = plan.reading.take();
        let mut readings =
            kernels.iter().map(|&(id, kernel)| compile_flags(flags, id, kernel, &recognized));
        let first = readings.next().ok_or(InputError::TasksWithoutKernel)?;
        plan.reading = Some(first.or_else(|error| readings.find_map(Result::ok).ok_or(error))?);
    }
    for name in &flags.switch_at {
        let entries = functions.entries(name)?;
        if plan.reading.is_none() {
            let returns = functions.returns(&entries);
            if returns.is_empty() {
                return Err(InputError::SwitchNeverReturns(name.clone()).into());
            }
            plan.returns.extend(returns);
        }
        plan.switches.extend(entries);
    }
    plan.switches.sort_unstable();
    plan.switches.dedup();
    Ok(plan)
}

fn recognize(
    module: ModuleId,
    kernel: &Binary,
    functions: &Functions,
    with_stacks: bool,
) -> Option<TaskPlan> {
    let known = KnownKernel::of(kernel)?;
    let [id, name, stack_start, stack_size] = known.reading(kernel, with_stacks)?;
    let switches = known.switches.iter().chain(known.renames);
    Some(TaskPlan {
        reading: Some(Reading { kernel: module, id, name, stack_start, stack_size }),
        switches: switches.flat_map(|name| functions.named(name, module)).collect(),
        returns: Vec::new(),
        has_stacks: true,
    })
}

/// Compiles `--task-id` and `--task-name`. A flag that is left out defaults to what was `recognized`.
fn compile_flags(
    flags: &GuestFlags,
    module: ModuleId,
    kernel: &Binary,
    recognized: &Option<Reading>,
) -> Result<Reading, InputError> {
    let [id, name, stack_start, stack_size] = Default::default();
    let empty = Reading { kernel: module, id, name, stack_start, stack_size };
    let mut reading = recognized.clone().filter(|it| it.kernel == module).unwrap_or(empty);
    let invalid =
        |flag, text: &str, reason| InputError::Expression { flag, text: text.into(), reason };
    Expressions::over(kernel, |expressions| {
        if let Some(text) = &flags.task_id {
            reading.id = expressions.id(text).map_err(|it| invalid("--task-id", text, it))?;
        }
        if let Some(text) = &flags.task_name {
            reading.name = expressions.name(text).map_err(|it| invalid("--task-name", text, it))?;
        }
        Ok(reading)
    })
}
