//! Keeps the harness's questions to a guest's shell out of the recording.
//!
//! The harness types a question to learn whether a command has finished. Only the reply shows whether
//! the shell was idle when the question began. So the plugin sets a checkpoint first and keeps
//! recording, and is told afterwards what to discard.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CheckpointAction {
    /// Sets the checkpoint, in place of any earlier one.
    Set,
    /// Discards the samples and counts since the checkpoint, and keeps recording.
    Discard,
    /// Ends the recording as it would have ended at the checkpoint.
    Rewind,
}
