//! The harness's side of the sync points that make a run deterministic.
//!
//! At a sync point the plugin stops a vCPU until the harness replies. QEMU's main loop goes on
//! meanwhile and the guest's clock stands still, so whatever is finished during a sync point reaches
//! the guest at the same instruction in every run.

mod clock;
mod control;
mod devices;
#[cfg(target_os = "linux")]
mod rcu;
/// Only Linux lets one thread of another process be stopped.
#[cfg(not(target_os = "linux"))]
mod rcu {
    pub enum StoppedRcuThread {}

    impl StoppedRcuThread {
        pub fn stop(_: u32) -> Option<Self> {
            None
        }
    }
}
mod server;
mod setup;
mod sleep;

pub use server::{PollPoint, Release, SyncServer};
pub use setup::SyncSetup;
