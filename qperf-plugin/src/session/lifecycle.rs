//! The plugin's life from installation to exit, and the harness's commands along the way.

use std::fs::File;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};
use std::{process, thread};

use qperf_format::checkpoint::CheckpointAction;
use qperf_format::event::EventKind;
use qperf_format::link::{Command, Connection};
use qperf_format::plan::{Channel, Plan};
use qperf_format::recording::{Chunk, Header, Summary};

use super::load::{self, failed};
use super::running::{Running, StackAids};
use crate::guest::{Guest, Origin};
use crate::link::{Questions, SyncChannel};
use crate::probes::Translation;
use crate::qemu::{self, Block, Host, Plugin, Scoreboard, Vcpu};
use crate::sampling::{Clock, Console, Countdowns, Output, Sampler, Samplers, Typing};
use crate::sync::{forever, lock, spawn};

/// Buffered samples are written out this often, so no more than this is lost if QEMU is killed.
const FLUSH_INTERVAL: Duration = Duration::from_millis(250);

pub struct Session {
    plan: Plan,
    guest: Guest,
    questions: Option<&'static Questions>,
    stack_aids: StackAids,
    console: Console,
    output: &'static Output,
    typing: Typing,
    /// The channel for the harness's commands, until its thread takes it.
    commands: Mutex<Option<Connection>>,
    sync_channel: Option<SyncChannel>,
    /// Whether QEMU has been seen to call `resume`, which it does not do in every mode.
    is_told_of_resumes: AtomicBool,
    max_samplers: usize,
    running: OnceLock<Running>,
    /// The chunks that would have ended the recording at the checkpoint. The mutex is locked while the
    /// recording is being ended, and holds `None` afterwards.
    closing: Mutex<Option<Vec<Chunk>>>,
}

impl Plugin for Session {
    fn new(host: &Host, plan: &Path) -> Result<Self, String> {
        let plan = load::plan(plan, host)?;
        let start = Header { settings: plan.settings.clone(), plugin_api: host.api }.bytes();
        let output =
            forever(Output::create(&plan.recording, &start).map_err(failed(&plan.recording))?);
        let questions = load::channel(&plan, Channel::Questions)?;
        let questions = questions.map(|connection| forever(Questions(connection.into())));
        let (guest, stack_aids) = load::guest(&plan, host, output, questions)?;
        let mut commands = load::channel(&plan, Channel::Commands)?;
        // A live guest must not run an instruction before the plugin knows whether to sample it.
        if plan.is_live
            && let Some(commands) = &mut commands
        {
            let first = commands.receive::<Command>().map_err(failed(&plan.socket))?;
            output.set_paused(first == Command::SetPaused(true));
        }
        Ok(Self {
            guest,
            questions,
            stack_aids,
            console: Console(File::open(&plan.console).map_err(failed(&plan.console))?),
            output,
            typing: Typing::default(),
            commands: commands.into(),
            sync_channel: load::channel(&plan, Channel::SyncPoints)?.map(SyncChannel::new),
            is_told_of_resumes: false.into(),
            max_samplers: host.max_vcpus.max(1),
            running: OnceLock::new(),
            closing: Mutex::new(Some(Vec::new())),
            plan,
        })
    }

    fn add_vcpu(&'static self, vcpu: &Vcpu) {
        self.guest.vcpus.add(vcpu);
        // Commands need a thread of their own, since a guest that is idle or stopped runs no callback.
        if let Some(mut commands) = lock(&self.commands).take() {
            spawn("qperf commands", move || {
                while let Ok(command) = commands.receive() {
                    self.carry_out(command);
                    if commands.send(&()).is_err() {
                        break;
                    }
                }
            });
        }
    }

    fn translate(&'static self, block: &Block) {
        let running = self.running.get_or_init(|| self.start(&block.vcpu()));
        if block.len() == 0 {
            return;
        }
        let entries = self.plan.settings.marked_functions.iter().map(|function| function.entry);
        let origin = Origin::of(&self.guest, block);
        let arch = self.guest.instruction_set(block);
        let (marked, is_disabled) = (origin.find(entries), running.is_disabled.load(Relaxed));
        let translation = Translation { arch, block, marked, origin, is_disabled };
        running.attach(&translation);
    }

    fn resume(&'static self, vcpu: &Vcpu) {
        self.is_told_of_resumes.store(true, Relaxed);
        if let Some(running) = self.running.get()
            && self.may_disable_while_paused()
        {
            running.set_disabled(vcpu, self.output.is_paused());
        }
    }

    fn exit(&self) {
        // The harness may have ended the recording already.
        let mut closing = lock(&self.closing);
        if closing.take().is_some() {
            self.finish().iter().all(|chunk| self.output.append(chunk));
            self.output.close();
        }
    }
}

impl Session {
    fn start(&'static self, vcpu: &Vcpu) -> Running {
        let Self { plan, guest, output, max_samplers, .. } = self;
        if let Some(Err(reason)) =
            self.questions.map(|it| load::inspect_old_qemu(plan, guest, it, vcpu))
        {
            eprintln!("qperf plugin: {reason}");
            process::exit(1);
        }
        if plan.hangs_in_page_walks {
            load::avoid_walk_hang(guest);
        }
        let (settings, sync_channel) = (&plan.settings, self.sync_channel.as_ref());
        let has = |kind| settings.events.iter().any(|event| event.kind == kind);
        // Inline counters live in QEMU's scoreboards, which are reallocated when many vCPUs start.
        // The timer of `wall` and a live pause access the counters from other threads, and would
        // race with that.
        let may_race =
            (has(EventKind::Wall) || plan.is_live) && *max_samplers > Scoreboard::FIXED_VCPUS;
        let allow_inline = guest.vcpus.allow_inline_operations() && !may_race;
        let countdowns = Countdowns::new(&guest.vcpus, *max_samplers, allow_inline);
        let counts_instructions = has(EventKind::Instructions)
            || sync_channel.is_some()
            || settings.timing.is_some()
            || settings.events.iter().any(|event| event.has_counts);
        let clock = forever(Clock::start(&self.console, countdowns, counts_instructions));
        let samplers =
            forever(Samplers::new(*max_samplers, plan, guest, clock, output, sync_channel));
        if let Some(channel) = sync_channel {
            channel.on_end.get_or_init(|| Box::new(|| self.exit()));
        }

        let set_disabled = Box::new(|vcpu: &Vcpu, is_disabled| {
            self.running.get().inspect(|running| running.set_disabled(vcpu, is_disabled));
        });
        let running =
            Running::with_probes(plan, samplers, self.stack_aids, &self.typing, set_disabled);
        if self.may_disable_while_paused() && output.is_paused() {
            running.is_disabled.store(true, Relaxed);
        }
        running.probes.iter().for_each(|probe| probe.start());
        spawn("qperf flush", || {
            loop {
                thread::sleep(FLUSH_INTERVAL);
                self.running.get().inspect(|running| running.flush());
            }
        });
        running
    }

    fn carry_out(&self, command: Command) {
        match command {
            Command::SetPaused(is_paused) => {
                self.output.set_paused(is_paused);
                let probes = self.running.get().into_iter().flat_map(|it| &it.probes);
                probes.for_each(|probe| probe.set_paused(is_paused));
                self.output.append(&self.summarize());
            }
            Command::UpdateWindow(spec) => self.typing.update(spec),
            Command::Checkpoint(step) => self.checkpoint(step),
        }
    }

    fn checkpoint(&self, step: CheckpointAction) {
        let mut closing = lock(&self.closing);
        let Some(chunks) = &mut *closing else { return };
        match step {
            CheckpointAction::Set => {
                *chunks = self.finish();
                self.output.set_checkpoint();
            }
            CheckpointAction::Discard => {
                self.finish();
                self.output.discard();
            }
            CheckpointAction::Rewind => {
                self.output.rewind(chunks);
                *closing = None;
            }
        }
    }

    /// Writes pending samples and counts, and gives the chunks that would end the recording here.
    fn finish(&self) -> Vec<Chunk> {
        let mut closing = self.running.get().map(Running::finish).unwrap_or_default();
        closing.push(self.summarize());
        closing
    }

    /// Whether a paused plugin may remove its instrumentation. Only a vCPU's thread can restore it,
    /// so QEMU must call `resume` when the pause ends. A timed run never may, since it would lose
    /// track of open calls.
    fn may_disable_while_paused(&self) -> bool {
        self.plan.wakes_vcpus
            && self.plan.settings.timing.is_none()
            && self.is_told_of_resumes.load(Relaxed)
    }

    /// Flushes all samples, and gives the run's totals so far. A time of zero tells the harness that
    /// the guest never ran.
    fn summarize(&self) -> Chunk {
        let mut summary = Summary::default();
        if let Some(running @ Running { samplers, marks, .. }) = self.running.get() {
            samplers.each(|sampler| sampler.name_waiting(|_| None));
            running.flush();
            summary.instructions = samplers.sum(Sampler::instructions_run);
            summary.micros = samplers.clock.micros(Instant::now());
            summary.dropped_marks = marks.dropped();
        }
        let (cpu_time, peak_memory_bytes) = qemu::usage();
        summary.cpu_micros = cpu_time.as_micros() as u64;
        summary.peak_memory_bytes = peak_memory_bytes;
        summary.dropped_samples = self.output.dropped_samples();
        summary.faults = qemu::panicked_callbacks();
        summary.chunk()
    }
}
