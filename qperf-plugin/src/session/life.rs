//! The plugin's life from installation to exit.

use std::fs::{self, File};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use qperf_format::checkpoint::Order;
use qperf_format::code_map::CodeMap;
use qperf_format::event::EventKind;
use qperf_format::plan::{ModuleFile, Plan};
use qperf_format::question::{Answer, Question};
use qperf_format::recording::{Chunk, Header, Module, Summary};
use qperf_format::settings::{Callchain, FIRST_API_WITH_STACKS};
use qperf_format::tasks::TaskPlan;

use super::orders;
use super::running::{Running, StackAids};
use crate::guest::{
    DeviceGuard, Entrances, FileSource, Guest, LazyRam, Locator, Origin, Questions, TaskReader,
    TrapFrames, Vcpus,
};
use crate::probes::Translation;
use crate::qemu::{self, Block, Host, Plugin, Ram, Scoreboard, Vcpu};
use crate::sampling::{Clock, Console, Countdowns, HostLink, Output, Samplers};
use crate::sync::{forever, lock, spawn};

/// The most that is lost when QEMU is killed.
const FLUSH_INTERVAL: Duration = Duration::from_millis(250);
const SWITCH_INTERVAL: Duration = Duration::from_millis(10);

pub struct Session {
    plan: Plan,
    guest: Guest,
    stack_aids: StackAids,
    console: Console,
    output: &'static Output,
    switch: Option<File>,
    /// QEMU tells of each vCPU that goes on after a stop, so a pause can be a rest.
    is_told_of_resumes: AtomicBool,
    host: Option<HostLink>,
    max_samplers: usize,
    running: OnceLock<Running>,
    /// The chunks that would have ended the recording at the checkpoint. It is locked while the
    /// recording is being ended, and empty afterwards.
    closing: Mutex<Option<Vec<Chunk>>>,
}

impl Plugin for Session {
    fn new(host: &Host, plan: &Path) -> Result<Self, String> {
        let mut plan = load(plan, Plan::decode)?;
        fit_to_host(&mut plan, host)?;
        let modules = plan.modules.iter().map(load_module).collect::<Result<Vec<_>, _>>()?;

        let start = Header { settings: plan.settings.clone(), plugin_api: host.api }.bytes();
        let output =
            forever(Output::create(&plan.recording, &start).map_err(failed(&plan.recording))?);
        let open = |path: &Path| File::open(path).map_err(failed(path));
        let switch = plan.switch.as_deref().map(open).transpose()?;
        output.set_paused(switch.as_ref().is_some_and(says_paused));

        let connect = |socket: &Path| HostLink::connect(socket).map_err(failed(socket));
        let arch = plan.settings.arch;
        let call = |socket: &Path| Questions::connect(socket).map(forever).map_err(failed(socket));
        let questions = plan.questions.as_deref().map(call).transpose()?;
        let source = questions.filter(|_| plan.has_more_files).map(more_files);
        let maps = || {
            modules.iter().map(|it| &it.1).filter(|_| plan.settings.callchain != Callchain::Leaf)
        };
        let stack_aids = StackAids {
            traps: maps().any(|map| map.may_hide_traps),
            helper_jumps: maps().any(|map| !map.helper_jumps.is_empty()),
        };
        let locator = Locator::new(arch, modules, source, |chunk| _ = output.append(&chunk));
        let tasks = plan.tasks.reading.clone().map(|reading| TaskReader::new(arch, reading));
        let (traps, ram) = (TrapFrames::new(arch), forever(ram(questions)));
        let memory = Box::new(|address, buffer: &mut [u8]| {
            ram.as_ref().is_some_and(|ram| ram.read(address, buffer))
        });
        let (vcpus, entrances) = (Vcpus::new(host, arch), Entrances::new(arch));
        let devices = DeviceGuard::new(questions);
        Ok(Self {
            guest: Guest { arch, vcpus, locator, tasks, entrances, traps, memory, ram, devices },
            stack_aids,
            console: Console(open(&plan.console)?),
            max_samplers: host.max_vcpus.max(1),
            host: plan.holds.as_deref().map(connect).transpose()?,
            running: OnceLock::new(),
            closing: Mutex::new(Some(Vec::new())),
            output,
            switch,
            is_told_of_resumes: false.into(),
            plan,
        })
    }

    fn add_vcpu(&self, vcpu: &Vcpu) {
        self.guest.vcpus.add(vcpu);
    }

    fn translate(&'static self, block: &Block) {
        let running = self.running.get_or_init(|| self.start());
        if block.len() == 0 {
            return;
        }
        let entries = self.plan.settings.marked_functions.iter().map(|function| function.entry);
        let origin = Origin::of(&self.guest, block);
        let arch = self.guest.instruction_set(block);
        let translation = Translation { arch, block, marked: origin.find(entries), origin };
        running.attach(&translation);
    }

    fn resume(&'static self, vcpu: &Vcpu) {
        self.is_told_of_resumes.store(true, Relaxed);
        if let Some((running, switch)) = self.running.get().zip(self.switch_for_rests()) {
            running.set_disabled(vcpu, says_paused(switch));
        }
    }

    fn exit(&self) {
        // The host may have ended the recording already.
        let mut closing = lock(&self.closing);
        if closing.take().is_some() {
            self.finish().iter().all(|chunk| self.output.append(chunk));
            self.output.close();
        }
    }
}

impl Session {
    fn start(&'static self) -> Running {
        let (settings, vcpus) = (&self.plan.settings, &self.guest.vcpus);
        let has = |kind| settings.events.iter().any(|event| event.kind == kind);
        // The timer and a live pause use the countdowns from other threads, so those must never move.
        let may_move = (has(EventKind::Wall) || self.switch.is_some())
            && self.max_samplers > Scoreboard::FIXED_VCPUS;
        let allow_inline = vcpus.allow_inline_operations() && !may_move;
        let countdowns = Countdowns::new(vcpus, self.max_samplers, allow_inline);
        let host = self.host.as_ref();
        let counts_instructions = has(EventKind::Instructions)
            || host.is_some()
            || settings.timing.is_some()
            || settings.events.iter().any(|event| event.has_counts);
        let clock = forever(Clock::start(&self.console, countdowns, counts_instructions));
        let samplers = forever(Samplers::new(
            self.max_samplers,
            &self.plan,
            &self.guest,
            clock,
            self.output,
            host,
        ));

        let set_disabled = Box::new(|vcpu: &Vcpu, is_disabled| {
            self.running.get().inspect(|running| running.set_disabled(vcpu, is_disabled));
        });
        let end = || self.exit();
        let running =
            Running::with_probes(&self.plan, samplers, self.stack_aids, end, set_disabled);
        if self.switch_for_rests().is_some_and(says_paused) {
            running.start_disabled();
        }
        running.probes.iter().for_each(|probe| probe.start());
        spawn("qperf flush", || self.keep_flushing());
        if let Some(path) = &self.plan.cuts.orders {
            orders::follow(path, |order| self.obey(order));
        }
        running
    }

    fn obey(&self, order: Order) {
        let mut closing = lock(&self.closing);
        let Some(chunks) = &mut *closing else { return };
        match order {
            Order::Set => {
                *chunks = self.finish();
                self.output.set_checkpoint();
            }
            Order::Discard => {
                self.finish();
                self.output.discard();
            }
            Order::Rewind => {
                self.output.rewind(chunks);
                *closing = None;
            }
        }
    }

    /// Writes all that is due, and gives the chunks that would end the recording here.
    fn finish(&self) -> Vec<Chunk> {
        let mut closing = self.running.get().map(Running::finish).unwrap_or_default();
        closing.push(self.summarize());
        closing
    }

    /// The switch, if the plugin may rest for as long as that pauses it. Spans would not outlast a rest.
    fn switch_for_rests(&self) -> Option<&File> {
        let may_rest = self.plan.is_nudged
            && self.plan.settings.timing.is_none()
            && self.is_told_of_resumes.load(Relaxed);
        self.switch.as_ref().filter(|_| may_rest)
    }

    fn keep_flushing(&self) {
        let mut last_flush = Instant::now();
        loop {
            thread::sleep(if self.switch.is_some() { SWITCH_INTERVAL } else { FLUSH_INTERVAL });
            if self.switch.as_ref().is_some_and(|it| self.output.set_paused(says_paused(it))) {
                let probes = self.running.get().into_iter().flat_map(|it| &it.probes);
                probes.for_each(|probe| probe.set_paused(self.output.is_paused()));
                self.output.append(&self.summarize());
            } else if last_flush.elapsed() >= FLUSH_INTERVAL {
                self.running.get().inspect(|running| running.flush());
                last_flush = Instant::now();
            }
        }
    }

    /// A summary without any time says that the guest never ran.
    fn summarize(&self) -> Chunk {
        let mut summary = Summary::default();
        if let Some(running @ Running { samplers, marks, .. }) = self.running.get() {
            samplers.each(|sampler| sampler.name_waiting(|| None));
            running.flush();
            summary.instructions = samplers.instructions();
            summary.micros = samplers.clock.micros(Instant::now());
            summary.dropped_marks = marks.dropped();
        }
        let (cpu_time, peak_memory_bytes) = qemu::usage();
        let summary = Summary {
            dropped_samples: self.output.dropped_samples(),
            faults: qemu::abandoned_callbacks(),
            cpu_micros: cpu_time.as_micros() as u64,
            peak_memory_bytes,
            ..summary
        };
        summary.chunk()
    }
}

/// Refuses what this QEMU cannot do, and gives up stacks if it cannot read them.
fn fit_to_host(plan: &mut Plan, host: &Host) -> Result<(), String> {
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
        plan.is_nudged = false;
        plan.settings.callchain = Callchain::Leaf;
        plan.tasks = TaskPlan::default();
    }
    Ok(())
}

fn more_files(questions: &'static Questions) -> FileSource {
    Box::new(|page| match questions.ask(&Question::Files(page.into())) {
        Some(Answer::Files(files)) => {
            files.iter().filter_map(|file| load_module(file).ok()).collect()
        }
        _ => Vec::new(),
    })
}

fn ram(questions: Option<&'static Questions>) -> LazyRam {
    LazyRam::new(Box::new(move || match questions?.ask(&Question::Ram)? {
        Answer::Ram(blocks) => Some(Ram::new(blocks)),
        _ => None,
    }))
}

fn load_module(file: &ModuleFile) -> Result<(Module, CodeMap), String> {
    Ok((file.module.clone(), load(&file.code_map, CodeMap::decode)?))
}

fn load<T, E: ToString>(path: &Path, decode: fn(&[u8]) -> Result<T, E>) -> Result<T, String> {
    decode(&fs::read(path).map_err(failed(path))?).map_err(failed(path))
}

fn failed<E: ToString>(path: &Path) -> impl Fn(E) -> String {
    move |error| format!("cannot use {}: {}", path.display(), error.to_string())
}

fn says_paused(switch: &File) -> bool {
    switch.metadata().is_ok_and(|file| file.len() % 2 == 1)
}
