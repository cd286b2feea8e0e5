//! How the host keeps its questions to a guest's shell out of the recording.
//!
//! Only the answer shows whether the shell was back when a question began, so the plugin records on
//! from a checkpoint, and is told afterwards what to take back. The host writes an order's number
//! into a file of one byte, and the plugin writes [`DONE`] there once it has obeyed.

pub const DONE: u8 = 0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// Sets the checkpoint, in place of any earlier one.
    Set = 1,
    /// Takes back the samples and counts since the checkpoint, and records on.
    Discard,
    /// Ends the recording as it would have ended at the checkpoint.
    Rewind,
}

impl Order {
    pub fn numbered(number: u8) -> Option<Self> {
        [Self::Set, Self::Discard, Self::Rewind].into_iter().find(|&order| order as u8 == number)
    }
}
