//! Loads what the plugin needs before the guest starts: the plan of the run, each file's code map
//! (its bytes and unwind rules), and the connections to the harness.

use std::fs;
use std::path::Path;

use qperf_format::Wire;
use qperf_format::code_map::CodeMap;
use qperf_format::link::{Answer, Connection, Question, RamBlock};
use qperf_format::plan::{Channel, ModuleFile, Plan};
use qperf_format::recording::Module;
use qperf_format::settings::{Callchain, FIRST_API_WITH_MEMORY, FIRST_API_WITH_REGISTERS};
use qperf_format::tasks::TaskPlan;

use super::running::StackAids;
use crate::guest::{
    DeviceGuard, FileSource, Guest, HiddenMemory, HiddenRegisters, LazyRam, Locator, Machine,
    TaskReader, TrapFrames, Vcpus, VectorFinder,
};
use crate::link::Questions;
use crate::qemu::{Host, Ram, Vcpu, WalkHang};
use crate::sampling::Output;
use crate::sync::forever;

const TIMED: &str = "--trace, --lock, the events off-cpu and trap,";

/// Reads the plan, and refuses what this QEMU cannot do. An old QEMU that the user has
/// started gets samples without stacks, as there is no harness to find the guest's memory.
pub fn plan(path: &Path, host: &Host) -> Result<Plan, String> {
    let mut plan = decoded::<Plan>(path)?;
    let (arch, target) = (plan.settings.arch.name, plan.settings.arch.qemu_target);
    let wider = plan.settings.arch.wider_qemu.as_ref().map(|wider| wider.target);
    if host.target != target && wider != Some(&host.target) {
        return Err(format!("a {arch} guest needs qemu-system-{target}, not {}", host.target));
    }
    if host.api < FIRST_API_WITH_MEMORY && !plan.channels.contains(&Channel::Questions) {
        let has_weight = plan.called_functions.iter().any(|function| function.weight.is_some());
        if has_weight || plan.settings.timing.is_some() {
            return Err(format!(
                "{TIMED} and --weight need QEMU 9.2 or newer, unless qperf starts QEMU"
            ));
        }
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
    questions: Option<&'static Questions>,
) -> Result<(Guest, StackAids), String> {
    let modules = plan.modules.iter().map(module).collect::<Result<Vec<_>, _>>()?;
    let has_stacks = plan.settings.callchain != Callchain::Leaf;
    let stack_aids = StackAids {
        traps: has_stacks && modules.iter().any(|(_, map)| map.may_hide_traps),
        helper_jumps: has_stacks && modules.iter().any(|(_, map)| !map.helper_jumps.is_empty()),
        endless_functions: has_stacks && modules.iter().any(|(_, map)| !map.endless.is_empty()),
    };
    let more_files = if plan.has_more_files { questions.map(file_source) } else { None };
    let arch = plan.settings.arch;
    let ram = forever(LazyRam::new(Box::new(move || ask_for_ram(questions?, &Question::Ram))));
    let before = |api| questions.filter(|_| host.api < api);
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
            ask_for_ram(questions?, &Question::HostAddress(address))?.word(address)
        }),
        devices: questions.map(|harness| DeviceGuard::new(arch, harness)),
        hidden_registers: before(FIRST_API_WITH_REGISTERS).map(|it| HiddenRegisters::new(arch, it)),
        hidden_memory: before(FIRST_API_WITH_MEMORY).map(|it| HiddenMemory::new(arch, it)),
        devices_end_blocks: plan.devices_end_blocks,
    };
    Ok((guest, stack_aids))
}

/// Finds what a QEMU before 9.0 does not tell a plugin: whether its vCPUs share a thread, and where
/// their registers are. This needs a vCPU's thread, and no guest code may have run.
pub fn inspect_old_qemu(
    plan: &Plan,
    guest: &Guest,
    harness: &Questions,
    vcpu: &Vcpu,
) -> Result<(), String> {
    let Some(registers) = &guest.hidden_registers else { return Ok(()) };
    if harness.ask(&Question::SharesThread) == Some(Answer::SharesThread(true)) {
        guest.vcpus.threads.set_shared();
    }
    let Err(reason) = registers.locate(vcpu) else { return Ok(()) };
    let problem = format!("only this QEMU's monitor can read its registers, as {reason}");
    if plan.settings.timing.is_some() {
        return Err(format!("{problem}; {TIMED} therefore need QEMU 9.0 or newer"));
    }
    harness.ask(&Question::Warn(format!(
        "{problem}. Samples are slow, stacks may end at a trap, and --exact counts no callers; \
         install QEMU 9.0 or newer"
    )));
    Ok(())
}

/// Works around the fault of [`WalkHang`], on a QEMU that has it.
pub fn avoid_walk_hang(guest: &'static Guest) {
    let (arch, registers) = (guest.arch, guest.vcpus.common_registers());
    let has_rounds_left = Box::new(move |vcpu: &Vcpu| {
        let counter =
            arch.repeat_counter.and_then(|it| guest.machine(vcpu, &registers, None).register(it));
        counter != Some(0)
    });
    WalkHang { arch, has_rounds_left }.avoid();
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
    let blocks = match (question, questions.ask(question)?) {
        (_, Answer::Ram(blocks)) => blocks,
        (&Question::HostAddress(start), Answer::HostAddress(address)) => {
            vec![RamBlock { start, length: 4, host_address: address? }]
        }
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
