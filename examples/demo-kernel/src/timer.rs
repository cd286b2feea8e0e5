//! The timer interrupt: it stirs an entropy pool and preempts the running task.

use crate::algorithms::random::Random;
use crate::arch::{self, TrapFrame};
use crate::console::log;
use crate::lock::Lock;
use crate::scheduler;

const TICKS_PER_SECOND: usize = 1000;

static CLOCK: Lock<Clock> = Lock::new(Clock { ticks: 0, entropy: [0; _] });

struct Clock {
    ticks: u64,
    entropy: [u64; 512],
}

impl Clock {
    #[inline(never)]
    fn stir_entropy(&mut self, noise: u64) {
        let mut random = Random::new(noise ^ self.ticks);
        for word in &mut self.entropy {
            *word ^= random.next();
        }
    }
}

pub fn start() {
    arch::arm_timer(TICKS_PER_SECOND);
    arch::enable_interrupts();
    log!("timer at {TICKS_PER_SECOND} Hz");
}

/// Takes the registers of the interrupted task, and returns those of the task to run next.
#[inline(never)]
pub fn handle_tick(interrupted: *mut TrapFrame) -> *mut TrapFrame {
    CLOCK.with(|clock| {
        clock.ticks += 1;
        clock.stir_entropy(interrupted.addr() as u64);
    });
    let next = scheduler::preempt(interrupted);
    // Last, so that tasks get a whole period however slowly the emulator runs this handler.
    arch::arm_timer(TICKS_PER_SECOND);
    next
}

pub fn report() {
    let ticks = CLOCK.with(|clock| clock.ticks);
    log!("{ticks} timer ticks");
}
