//! Decides how the plugin finds the running task: as the flags say, or as a known kernel keeps it.

use qperf_analyzer::internal::run::Functions;
use qperf_binary::{Binary, Expressions};
use qperf_format::address::{Code, LinkedAddress, ModuleId};
use qperf_format::recording::Role;
use qperf_format::tasks::{Reading, Step, TaskPlan};

use super::files::Files;
use crate::error::{Error, InputError};
use crate::job::GuestFlags;

/// Where a kernel that qperf recognizes keeps its running task, as expressions like `--task-id`'s.
struct Known {
    /// A symbol that only this kernel has.
    sign: &'static str,
    /// A pointer to the running task.
    current: &'static str,
    /// The text that is appended to the pointer to get the task's id, and to get its name.
    fields: [&'static str; 2],
    /// The functions after which another task runs, or the same task under another name.
    switches: [&'static str; 3],
}

const fn linux(sign: &'static str, current: &'static str) -> Known {
    Known {
        sign,
        current,
        fields: ["->pid", "->comm"],
        switches: ["__switch_to", "__set_task_comm", ""],
    }
}

/// A kernel without an MMU. Its task can be read at any sample, so switches need not be watched.
const fn flat(sign: &'static str, current: &'static str, name: &'static str) -> Known {
    Known { sign, current, fields: ["", name], switches: [""; 3] }
}

/// The first entry whose expressions compile against the kernel's DWARF is used.
const KNOWN: [Known; 8] = [
    linux("pcpu_hot", "this_cpu(pcpu_hot).current_task"),
    linux("current_task", "this_cpu(current_task)"),
    linux("__entry_task", "this_cpu(__entry_task)"),
    linux("linux_banner", "(struct task_struct *)$tp"),
    // xv6
    Known {
        sign: "swtch",
        current: "cpus[$cpu].proc",
        fields: ["->pid", "->name"],
        switches: ["swtch", "exec", "kexec"],
    },
    // FreeRTOS
    flat("pxCurrentTCB", "pxCurrentTCB", "->pcTaskName"),
    flat("pxCurrentTCBs", "pxCurrentTCBs[$cpu]", "->pcTaskName"),
    // Zephyr
    flat("_kernel", "_kernel.cpus[$cpu].current", "->name"),
];

pub fn plan_tasks(
    flags: &GuestFlags,
    files: &Files,
    functions: &Functions,
) -> Result<TaskPlan, Error> {
    let kernels = files.named().filter(|(module, _)| module.role == Role::Kernel);
    let kernels = Vec::from_iter(kernels.map(|(module, binary)| (module.id, binary)));
    let mut plan =
        kernels.iter().find_map(|&(id, kernel)| recognized(id, kernel)).unwrap_or_default();
    if flags.task_id.is_some() || flags.task_name.is_some() {
        let mut readings =
            kernels.iter().map(|&(id, kernel)| stated(flags, id, kernel, plan.reading.as_ref()));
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

fn recognized(module: ModuleId, kernel: &Binary) -> Option<TaskPlan> {
    let signs = kernel.addresses_of(KNOWN.each_ref().map(|known| known.sign));
    let likely = KNOWN.iter().zip(signs).filter(|(_, sign)| sign.is_some() && kernel.has_dwarf());
    likely.into_iter().find_map(|(known, _)| {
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

/// Compiles `--task-id` and `--task-name`. A flag that is left out keeps what was recognized.
fn stated(
    flags: &GuestFlags,
    module: ModuleId,
    kernel: &Binary,
    recognized: Option<&Reading>,
) -> Result<Reading, InputError> {
    let recognized = recognized.filter(|reading| reading.kernel == module);
    Expressions::over(kernel, |expressions| {
        let steps = |flag,
                     text: &Option<String>,
                     compile: &dyn Fn(&str) -> _,
                     default: Option<&Vec<Step>>| {
            let Some(text) = text else { return Ok(default.cloned().unwrap_or_default()) };
            Result::map_err(compile(text), |reason| InputError::Expression {
                flag,
                text: text.clone(),
                reason,
            })
        };
        Ok(Reading {
            kernel: module,
            id: steps(
                "--task-id",
                &flags.task_id,
                &|it| expressions.id(it),
                recognized.map(|it| &it.id),
            )?,
            name: steps(
                "--task-name",
                &flags.task_name,
                &|it| expressions.name(it),
                recognized.map(|it| &it.name),
            )?,
        })
    })
}
