//! The plugin's state, and its life from installation to exit.

use std::fs::{self, File};
use std::io::{Seek, SeekFrom};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use qperf_format::code_map::CodeMap;
use qperf_format::recording::{Cut, Event, Header, Moment, Summary};
use qperf_format::settings::{self, Callchain, FIRST_API_WITH_STACKS, Plan, Settings};

use crate::clock::Counters;
use crate::events::{calls, wall};
use crate::exact::ExactCounts;
use crate::hooks::GuestCounters;
use crate::instrument;
use crate::locate::Locator;
use crate::machine::LiveMachine;
use crate::marks::Marks;
use crate::output::Output;
use crate::qemu::{self, Block, Host, Scoreboard};
use crate::sampler::Sampler;
use crate::vcpus::Vcpus;

/// The most that is lost when QEMU is killed.
const FLUSH_INTERVAL: Duration = Duration::from_millis(250);
const SWITCH_INTERVAL: Duration = Duration::from_millis(10);

pub struct Profiler {
    pub settings: Settings,
    pub vcpus: Vcpus,
    pub locator: Locator,
    pub output: Arc<Output>,
    pub marks: Marks,
    pub guest_counters: GuestCounters,
    pub exact: Option<ExactCounts>,
    pub rounds: calls::Rounds,
    pub console: File,
    samplers: Box<[Mutex<Option<Box<Sampler>>>]>,
    switch: Option<File>,
    is_paused: AtomicBool,
    running: OnceLock<Running>,
}

/// What is settled at the first translation, when the vCPUs' threads are known.
struct Running {
    since: Instant,
    counters: Counters,
}

impl Profiler {
    pub fn new(host: &Host, plan: &Path) -> Result<Self, String> {
        let Plan { mut settings, recording, console, code_maps, back_jumps, switch } =
            load(plan, Plan::decode)?;
        if host.target != settings.arch.qemu_target
            && (host.target.as_str(), settings.arch.qemu_target) != ("aarch64", "arm")
        {
            let (arch, target) = (settings.arch.name, settings.arch.qemu_target);
            return Err(format!("a {arch} guest needs qemu-system-{target}, not {}", host.target));
        }
        if host.api < FIRST_API_WITH_STACKS {
            if matches!(settings.event, settings::Event::Call { weight: Some(_), .. }) {
                return Err("--weight needs QEMU 9.2 or newer".into());
            }
            settings.callchain = Callchain::Leaf;
        }
        let maps = code_maps.iter().map(|path| load(path, CodeMap::decode));
        let maps = maps.collect::<Result<Vec<_>, _>>()?;
        let header = Header { settings: settings.clone(), plugin_api: host.api };
        let output = Arc::new(Output::create(&recording, &header).map_err(failed(&recording))?);
        let switch = switch.map(|path| File::open(&path).map_err(failed(&path))).transpose()?;
        let reporter = output.clone();
        let modules =
            maps.into_iter().zip(settings.modules.iter().map(|module| module.fixed_offset));
        Ok(Self {
            vcpus: Vcpus::new(host),
            locator: Locator::new(settings.arch, modules, move |placement| {
                reporter.event(&Event::Placement(placement));
            }),
            output,
            marks: Marks::default(),
            guest_counters: GuestCounters::default(),
            is_paused: switch.as_ref().is_some_and(says_paused).into(),
            switch,
            exact: settings.exact.then(|| ExactCounts::new(&settings.markers)),
            rounds: calls::Rounds::new(back_jumps),
            console: File::open(&console).map_err(failed(&console))?,
            samplers: (0..host.max_vcpus.max(1)).map(|_| Mutex::default()).collect(),
            running: OnceLock::new(),
            settings,
        })
    }

    pub fn translate(&'static self, block: &Block) {
        let mut is_first = false;
        self.running.get_or_init(|| {
            is_first = true;
            // The timer writes to the counters from its own thread, so they must never move.
            let may_move = self.settings.event == settings::Event::Wall
                && self.samplers.len() > Scoreboard::FIXED_VCPUS;
            let counters = Counters::new(
                self.samplers.len(),
                self.vcpus.allow_inline_operations() && !may_move,
            );
            Running { since: Instant::now(), counters }
        });
        if is_first {
            self.start_threads();
        }
        instrument::block(self, block);
    }

    /// The guest as it can be read while a block is translated.
    pub fn at_translation<T>(&self, block: &Block, read: impl FnOnce(&LiveMachine) -> T) -> T {
        let (vcpu, registers) = (&block.vcpu(), &self.vcpus.common_registers());
        read(&LiveMachine { vcpu, registers, host_page: block.host_page() })
    }

    pub fn is_paused(&self) -> bool {
        self.is_paused.load(Relaxed)
    }

    pub fn counters(&self) -> &Counters {
        &self.running.get().expect("guest code runs only after a translation").counters
    }

    pub fn with_sampler<T>(&self, lane: usize, action: impl FnOnce(&mut Sampler) -> T) -> T {
        action(lock(&self.samplers[lane]).get_or_insert_with(|| Box::new(Sampler::new(self, lane))))
    }

    /// QEMU writes the console from the vCPU's thread, so the file's length is never behind.
    pub fn console_length(&self) -> u64 {
        (&self.console).seek(SeekFrom::End(0)).unwrap_or(0)
    }

    pub fn moment(&self, now: Instant) -> Moment {
        Moment {
            micros: self.micros(now),
            console: self.console_length(),
            marks: self.marks.count(),
        }
    }

    pub fn finish(&self) {
        if let Some(exact) = &self.exact {
            exact.cut_at_markers(self);
            exact.cut(Cut::End, &self.output);
        }
        self.summarize();
        self.output.close();
    }

    /// Threads started from a vCPU's inherit the blocked signals that QEMU relies on.
    fn start_threads(&'static self) {
        let start = |name: &str, work: fn(&Self)| {
            let started = thread::Builder::new().name(name.into()).spawn(move || work(self));
            started.expect("the host allows one more thread");
        };
        start("qperf flush", Self::keep_flushing);
        if self.settings.event == settings::Event::Wall {
            start("qperf timer", wall::keep_time);
        }
    }

    fn keep_flushing(&self) {
        let mut last_flush = Instant::now();
        loop {
            thread::sleep(if self.switch.is_some() { SWITCH_INTERVAL } else { FLUSH_INTERVAL });
            let is_paused = self.switch.as_ref().is_some_and(says_paused);
            if self.is_paused.swap(is_paused, Relaxed) != is_paused {
                self.summarize();
            } else if last_flush.elapsed() >= FLUSH_INTERVAL {
                self.flush();
                last_flush = Instant::now();
            }
        }
    }

    fn flush(&self) {
        self.each_sampler(|sampler| sampler.flush(&self.output));
        self.guest_counters.flush(&self.output);
    }

    fn summarize(&self) {
        self.flush();
        let mut instructions = 0;
        self.each_sampler(|sampler| instructions += sampler.instructions(self));
        let (cpu_time, peak_memory_bytes) = qemu::usage();
        self.output.event(&Event::Summary(Summary {
            micros: self.micros(Instant::now()),
            instructions,
            dropped_samples: self.output.dropped_samples(),
            dropped_marks: self.marks.dropped(),
            faults: qemu::abandoned_callbacks(),
            cpu_micros: cpu_time.as_micros() as u64,
            peak_memory_bytes,
        }));
    }

    fn micros(&self, now: Instant) -> u64 {
        self.running.get().map_or(0, |running| (now - running.since).as_micros() as u64)
    }

    pub fn each_sampler(&self, mut action: impl FnMut(&mut Sampler)) {
        for sampler in &self.samplers {
            if let Some(sampler) = lock(sampler).as_mut() {
                action(sampler);
            }
        }
    }
}

/// A panic is counted where it is caught, and is no reason to stop sampling.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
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
