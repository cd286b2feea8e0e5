//! How long the typist waits. Its clock is the host's, or in a deterministic run the guest's progress.

const MILLION: u64 = 1_000_000;

#[derive(Clone, Copy, Default)]
pub struct Pace {
    /// The silence that ends the echo of one key.
    pub key_gap: u64,
    /// The time between keys that get no echo.
    pub blind_gap: u64,
    /// The silence after which a guest is taken to wait for input.
    pub quiet: u64,
    /// The wait for something that may never come, such as a first echo or silence.
    pub patience: u64,
    /// The wait after which a key is lost, at a shell that has echoed others.
    pub lost_after: u64,
    /// A further wait before the workload's Enter, which differs from one schedule to the next.
    pub enter_delay: u64,
    /// The factor on `patience` and `lost_after` once the guest is known to halt.
    halting_factor: u64,
}

impl Pace {
    /// The waits in nanoseconds of host time.
    pub const HOST: Self = Self {
        key_gap: MILLION,
        blind_gap: 10 * MILLION,
        quiet: 50 * MILLION,
        patience: 2_000 * MILLION,
        lost_after: 5_000 * MILLION,
        enter_delay: 0,
        halting_factor: 1,
    };

    /// The waits in the guest's progress. They are short, because a guest that polls runs all the while.
    pub fn guest(schedule: u32) -> Self {
        let odd_multiple = (2 * u64::from(schedule)).saturating_sub(1);
        Self {
            key_gap: 40_000,
            blind_gap: MILLION,
            quiet: 3 * MILLION,
            patience: 20 * MILLION,
            lost_after: 40 * MILLION,
            enter_delay: odd_multiple * 1_370_003 % (10 * MILLION),
            halting_factor: 5,
        }
    }

    /// Lengthens the long waits, once. A guest that halts passes them at little cost to the host.
    pub fn for_halting_guest(self) -> Self {
        Self {
            patience: self.patience * self.halting_factor,
            lost_after: self.lost_after * self.halting_factor,
            halting_factor: 1,
            ..self
        }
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
    /// How often the guest has halted since the last key or output.
    pub silent_halts: u32,
}

impl Times {
    /// When there will have been no key and no output for `silence`, but no later than `latest`.
    pub fn quiet_at(self, silence: u64, latest: u64) -> u64 {
        (self.last_key.max(self.last_output) + silence).min(latest)
    }
}
