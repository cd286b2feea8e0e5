//! What the harness tells the plugin to do while the guest runs. The plugin replies with an empty
//! message, `()`, once it has carried out a command.

use crate::checkpoint::CheckpointAction;
use crate::window::WindowSpec;
use crate::wire::wire_enum;

#[derive(Clone, Debug, PartialEq, Eq)]
#[expect(clippy::large_enum_variant, reason = "a run sends a few commands, one at a time")]
pub enum Command {
    /// Pauses sampling or resumes it, and writes out all buffered samples and a summary. In a live run
    /// this is also the first message, which the plugin awaits as it loads and does not reply to.
    SetPaused(bool),
    /// The harness is about to press keys, and this spec says which console text is their echo.
    UpdateWindow(WindowSpec),
    Checkpoint(CheckpointAction),
}

wire_enum! { Command { SetPaused(is_paused), UpdateWindow(spec), Checkpoint(step) } }
wire_enum! { CheckpointAction { Set, Discard, Rewind } }
