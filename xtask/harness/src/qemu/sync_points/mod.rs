//! The host's end of holds. While the plugin holds a vCPU, QEMU's main loop goes on and the guest's
//! clock stands still, so whatever is finished during a hold reaches the guest at the same point in
//! every run.

#[cfg(target_os = "linux")]
mod clean_ups;
mod clock;
mod devices;
mod registers;
mod server;
mod sleep;

pub use clock::ClockSocket;
pub use registers::vcpu_with;
pub use server::{HoldSockets, Holds, Release};
