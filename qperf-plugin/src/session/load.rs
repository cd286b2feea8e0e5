//! Loads what the plugin needs before the guest starts: the plan of the run, each file's code map
//! (its bytes and unwind rules), and the connections to the harness.

use std::fs;
use std::path::Path;

use qperf_format::Wire;
use qperf_format::code_map::CodeMap;
use qperf_format::link::{Answer, Connection, Question};
use qperf_format::plan::{Channel, ModuleFile, Plan};
use qperf_format::recording::Module;
use qperf_format::settings::{Callchain, FIRST_API_WITH_STACKS};
use qperf_format::tasks::TaskPlan;

use super::running::StackAids;
use crate::guest::{
    DeviceGuard, FileSource, Guest, LazyRam, Locator, TaskReader, TrapFrames, Vcpus, VectorFinder,
};
use crate::link::Questions;
use crate::qemu::{Host, Ram};
use crate::sampling::Output;
use crate::sync::forever;

/// Reads the plan, and refuses what this QEMU cannot do. An old QEMU gets samples without stacks.
pub fn plan(path: &Path, host: &Host) -> Result<Plan, String> {
    let mut plan = decoded::<Plan>(path)?;
    let (arch, target) = (plan.settings.arch.name, plan.settings.arch.qemu_target);
    let wider = plan.settings.arch.wider_qemu.as_ref().map(|wider| wider.target);
    if host.target != target && wider != Some(&host.target) {
        return Err(format!("a {arch} guest needs qemu-system-{target}, not {}", host.target));
    }
    if host.api < FIRST_API_WITH_STACKS {
        if plan.called_functions.iter().any(|function| function.weight.is_some()) {
            return Err("--weight needs QEMU 9.2 or newer".into());
        }
        if plan.settings.timing.is_some() {
            return Err(
                "--trace, --lock and the events off-cpu and trap need QEMU 9.2 or newer".into()
            );
        }
        if plan.settings.only.is_some() {
            return Err("--only needs QEMU 9.2 or newer".into());
        }
        plan.wakes_vcpus = false;
        plan.settings.callchain = Callchain::Leaf;
        plan.tasks = TaskPlan::default();
    }
    Ok(plan)
}

/// Connects to the harness for one channel, if the plan lists that channel.
pub fn channel(plan: &Plan, channel: Channel) -> Result<Option<Connection>, String> {
    let connect = || Connection::connect(&plan.socket, channel).map_err(failed(&plan.socket));
    plan.channels.contains(&channel).then(connect).transpose()
}

/// Builds the plugin's view of the guest from the plan's code maps.
pub fn guest(
    plan: &Plan,
    host: &Host,
    output: &'static Output,
) -> Result<(Guest, StackAids), String> {
    let modules = plan.modules.iter().map(module).collect::<Result<Vec<_>, _>>()?;
    let has_stacks = plan.settings.callchain != Callchain::Leaf;
    let stack_aids = StackAids {
        traps: has_stacks && modules.iter().any(|(_, map)| map.may_hide_traps),
        helper_jumps: has_stacks && modules.iter().any(|(_, map)| !map.helper_jumps.is_empty()),
        endless_functions: has_stacks && modules.iter().any(|(_, map)| !map.endless.is_empty()),
    };
    let questions = channel(plan, Channel::Questions)?.map(|it| forever(Questions(it.into())));
    let more_files = if plan.has_more_files { questions.map(file_source) } else { None };
    let arch = plan.settings.arch;
    let ram = forever(LazyRam::new(Box::new(move || ask_for_ram(questions?, &Question::Ram))));
    let guest = Guest {
        arch,
        vcpus: Vcpus::new(host, arch),
        locator: Locator::new(arch, modules, more_files, |chunk| _ = output.append(&chunk)),
        tasks: plan.tasks.reading.clone().map(|reading| TaskReader { arch, reading }),
        vectors: VectorFinder::new(arch),
        traps: TrapFrames::new(arch),
        memory: Box::new(|address, buffer: &mut [u8]| {
            ram.as_ref().is_some_and(|ram| ram.read(address, buffer))
        }),
        ram,
        variable: Box::new(move |address| {
            ask_for_ram(questions?, &Question::Variable(address))?.word(address)
        }),
        devices: questions.map(|harness| DeviceGuard::new(arch, harness)),
    };
    Ok((guest, stack_aids))
}

/// Makes the message for an error about a file.
pub fn failed<E: ToString>(path: &Path) -> impl Fn(E) -> String {
    move |error| format!("cannot use {}: {}", path.display(), error.to_string())
}

fn file_source(questions: &'static Questions) -> FileSource {
    Box::new(|page| match questions.ask(&Question::Files(page.into())) {
        Some(Answer::Files(files)) => files.iter().filter_map(|file| module(file).ok()).collect(),
        _ => Vec::new(),
    })
}

#[allow(unsafe_code)]
fn ask_for_ram(questions: &Questions, question: &Question) -> Option<Ram> {
    let blocks = match questions.ask(question)? {
        Answer::Ram(blocks) => blocks,
        Answer::Variable(block) => Vec::from_iter(block),
        _ => return None,
    };
    // SAFETY: the harness has these blocks from this QEMU's own monitor. They are main memory, or the
    // memory that holds a kernel's variables, which QEMU maps once and for as long as it runs.
    Some(unsafe { Ram::new(blocks) })
}

fn module(file: &ModuleFile) -> Result<(Module, CodeMap), String> {
    Ok((file.module.clone(), decoded(&file.code_map)?))
}

fn decoded<T: Wire>(path: &Path) -> Result<T, String> {
    T::from_bytes(&fs::read(path).map_err(failed(path))?).map_err(failed(path))
}
