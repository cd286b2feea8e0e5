//! A lock for data that tasks share with each other and with the timer interrupt.

use spin::mutex::SpinMutex;

use crate::arch;

pub struct Lock<T>(SpinMutex<T>);

impl<T> Lock<T> {
    pub const fn new(value: T) -> Lock<T> {
        Lock(SpinMutex::new(value))
    }

    /// Interrupts are masked meanwhile, so the holder cannot be preempted by a task that would spin.
    pub fn with<R>(&self, action: impl FnOnce(&mut T) -> R) -> R {
        arch::without_interrupts(|| action(&mut self.0.lock()))
    }
}
