//! How a running guest is shown, and how its user stops it.

use std::fs::File;

use crate::qemu::Link;

/// Whoever shows a run to the user.
pub trait Observer {
    fn console_line(&mut self, line: &str);
    fn progress(&mut self, activity: &str);
    fn message(&mut self, text: &str);
    fn is_interrupted(&self) -> bool;

    /// Takes the console's raw bytes, with their escape sequences.
    fn console_bytes(&mut self, _bytes: &[u8]) {}

    /// Offers a way to type into the guest.
    fn keyboard(&mut self, _keyboard: File) {}

    /// Called every few milliseconds while the guest runs. The link can pause or resume sampling.
    fn tick(&mut self, _link: &mut Link) {}
}
