//! How long the typist waits. The unit is nanoseconds of host time. In a deterministic run it is the
//! guest's *progress* instead: its instructions, plus a fixed amount for each halt.

use qperf_format::link::HALT_PROGRESS;

const MILLION: u64 = 1_000_000;
/// A guest that runs more instructions than this between two halts does more than handle a timer.
const IDLE_INSTRUCTIONS: u64 = 300_000;

#[derive(Clone, Copy, Default)]
pub struct Pace {
    /// The silence that ends the echo of one key.
    pub key_gap: u64,
    /// The time between keys that get no echo.
    pub blind_gap: u64,
    /// The silence after which a guest is taken to wait for input.
    pub idle_gap: u64,
    /// How long to wait for the first echo. It also caps the wait for a busy console to fall silent.
    pub echo_timeout: u64,
    /// How long to wait for a shell that is known to respond, before a key or its reply counts as lost.
    pub loss_timeout: u64,
    /// How long to wait for a guest that halts to finish its work, before the workload's Enter. This is
    /// zero where halts cannot be seen.
    pub busy_timeout: u64,
    /// A further wait before the workload's Enter, so that each run of `--schedules` is timed differently.
    pub enter_delay: u64,
    /// The factor on the two timeouts once the guest is known to halt.
    halting_factor: u64,
}

impl Pace {
    /// The waits in nanoseconds of host time.
    pub const HOST: Self = Self {
        key_gap: MILLION,
        blind_gap: 10 * MILLION,
        idle_gap: 50 * MILLION,
        echo_timeout: 2_000 * MILLION,
        loss_timeout: 5_000 * MILLION,
        busy_timeout: 0,
        enter_delay: 0,
        halting_factor: 1,
    };

    /// The waits in the guest's progress. They are short, because a guest that polls runs all the while.
    pub fn guest(schedule: u32) -> Self {
        let odd_multiple = (2 * u64::from(schedule)).saturating_sub(1);
        Self {
            key_gap: 40_000,
            blind_gap: MILLION,
            idle_gap: 3 * MILLION,
            echo_timeout: 20 * MILLION,
            loss_timeout: 40 * MILLION,
            busy_timeout: 2_000 * MILLION,
            enter_delay: odd_multiple * 1_370_003 % (10 * MILLION),
            halting_factor: 5,
        }
    }

    /// Lengthens the timeouts, once, for a guest that halts. Its idle time costs the host little.
    pub fn lengthen_timeouts(&mut self) {
        self.echo_timeout *= self.halting_factor;
        self.loss_timeout *= self.halting_factor;
        self.halting_factor = 1;
    }
}

/// The present time, and when the guest last did something.
#[derive(Clone, Copy, Default)]
pub struct Times {
    pub now: u64,
    /// When the guest took the last key.
    pub last_key: u64,
    pub last_output: u64,
    pub last_halt: u64,
    /// Whether the guest is halted now. Only a deterministic run shows halts.
    pub is_halted: bool,
    /// Whether the guest has halted since the first key of the latest command.
    pub has_halted: bool,
    /// The guest halts when it is idle, although it may have been busy ever since then.
    pub idles_by_halting: bool,
    /// How often the guest has halted since the last key or output.
    pub silent_halts: u32,
    /// How often the guest has halted since it last ran for long.
    idle_halts: u32,
}

impl Times {
    pub fn new(idles_by_halting: bool) -> Self {
        Self { idles_by_halting, ..Self::default() }
    }

    /// Records that the guest is at a halt now.
    pub fn halt(&mut self) {
        self.idle_halts =
            if self.has_run_for_long() { 0 } else { self.idle_halts.saturating_add(1) };
        self.silent_halts = self.silent_halts.saturating_add(1);
        (self.last_halt, self.has_halted) = (self.now, true);
    }

    /// Whether some vCPU has been at work within the last `halts`, or since.
    pub fn is_busy(self, halts: u32) -> bool {
        self.idle_halts < halts || self.has_run_for_long()
    }

    fn has_run_for_long(self) -> bool {
        self.now.saturating_sub(self.last_halt) > HALT_PROGRESS + IDLE_INSTRUCTIONS
    }

    /// When there will have been no key and no output for `silence`, but no later than `latest`.
    pub fn quiet_at(self, silence: u64, latest: u64) -> u64 {
        (self.last_key.max(self.last_output) + silence).min(latest)
    }
}
