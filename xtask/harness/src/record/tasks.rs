//! Decides how the plugin finds the running task: as the flags say, or by recognizing the kernel.

use qperf_analyzer::internal::run::Functions;
use qperf_binary::{Binary, Expressions};
use qperf_format::address::{Code, LinkedAddress, ModuleId};
use qperf_format::recording::Role;
use qperf_format::tasks::{Reading, TaskPlan};

use super::files::Files;
use crate::error::{Error, InputError};
use crate::job::GuestFlags;

/// Where a well-known kernel stores its running task, in the expression syntax of `--task-id`.
struct Known {
    /// A symbol that only this kernel has.
    signature: &'static str,
    /// A pointer to the running task.
    current: &'static str,
    /// The text that is appended to the pointer to get the task's id, and to get its name.
    fields: [&'static str; 2],
    /// The functions after which another task runs, or the same task under another name. Unused
    /// slots are empty.
    switches: [&'static str; 3],
}

const fn linux(signature: &'static str, current: &'static str) -> Known {
    let switches = ["__switch_to", "__set_task_comm", ""];
    Known { signature, current, fields: ["->pid", "->comm"], switches }
}

/// A kernel without an MMU. Its memory is always mapped, so the task can be read at any sample and
/// switches need not be watched.
const fn rtos(signature: &'static str, current: &'static str, name: &'static str) -> Known {
    Known { signature, current, fields: ["", name], switches: [""; 3] }
}

/// The first entry whose expressions compile against the kernel's DWARF is used.
const KNOWN: [Known; 8] = [
    linux("pcpu_hot", "this_cpu(pcpu_hot).current_task"),
    linux("current_task", "this_cpu(current_task)"),
    linux("__entry_task", "this_cpu(__entry_task)"),
    linux("linux_banner", "(struct task_struct *)$tp"),
    // xv6
    Known {
        signature: "swtch",
        current: "cpus[$cpu].proc",
        fields: ["->pid", "->name"],
        switches: ["swtch", "exec", "kexec"],
    },
    // FreeRTOS
    rtos("pxCurrentTCB", "pxCurrentTCB", "->pcTaskName"),
    rtos("pxCurrentTCBs", "pxCurrentTCBs[$cpu]", "->pcTaskName"),
    // Zephyr
    rtos("_kernel", "_kernel.cpus[$cpu].current", "->name"),
];

pub fn plan_tasks(
    flags: &GuestFlags,
    files: &Files,
    functions: &Functions,
) -> Result<TaskPlan, Error> {
    let kernels = files.named().filter(|(module, _)| module.role == Role::Kernel);
    let kernels = Vec::from_iter(kernels.map(|(module, binary)| (module.id, binary)));
    let mut plan =
        kernels.iter().find_map(|&(id, kernel)| recognize(id, kernel)).unwrap_or_default();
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

fn recognize(module: ModuleId, kernel: &Binary) -> Option<TaskPlan> {
    let signatures = kernel.addresses_of(KNOWN.each_ref().map(|known| known.signature));
    let mut likely =
        KNOWN.iter().zip(signatures).filter(|(_, found)| found.is_some() && kernel.has_dwarf());
    likely.find_map(|(known, _)| {
        let [id, name] = known.fields.map(|field| format!("({}){field}", known.current));
        // A kernel may be built without names for its tasks.
        let (id, name) = Expressions::over(kernel, |it| {
            Some((it.id(&id).ok()?, it.name(&name).unwrap_or_default()))
        })?;
        let switches = kernel.addresses_of(known.switches).into_iter().zip(known.switches);
        let switches = switches.filter_map(|(address, name)| address.filter(|_| !name.is_empty()));
        Some(TaskPlan {
            reading: Some(Reading { kernel: module, id, name }),
            switches: switches.map(|it| Code { module, address: LinkedAddress(it) }).collect(),
            returns: Vec::new(),
        })
    })
}

/// Compiles `--task-id` and `--task-name`. A flag that is left out defaults to what was `recognized`.
fn compile_flags(
    flags: &GuestFlags,
    module: ModuleId,
    kernel: &Binary,
    recognized: &Option<Reading>,
) -> Result<Reading, InputError> {
    let empty = Reading { kernel: module, id: Vec::new(), name: Vec::new() };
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
