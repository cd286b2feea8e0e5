//! The file named by the plugin's `plan=` argument: the settings, and all else that the plugin needs.
//! The host writes it for its own plugin, so it has no version.

use std::path::PathBuf;

use crate::address::Code;
use crate::argument::Argument;
use crate::bytes::{Decoder, Encoder, Malformed};
use crate::cuts::Cuts;
use crate::event::EventId;
use crate::recording::Module;
use crate::settings::Settings;
use crate::tasks::TaskPlan;
use crate::timing::TimingPlan;

/// The most files that the plugin is given, at the start or later.
pub const MAX_MODULES: usize = 4096;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ModuleFile {
    pub module: Module,
    pub code_map: PathBuf,
}

/// A jump from inside a function to its first instruction.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BackJump {
    pub jump: Code,
    /// The instruction that runs if the jump is not taken.
    pub next: Code,
}

/// The function whose entries are an event.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CalledFunction {
    pub event: EventId,
    /// Several functions can have one name.
    pub entries: Vec<Code>,
    /// What each call weighs.
    pub weight: Option<Argument>,
    pub back_jumps: Vec<BackJump>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    pub settings: Settings,
    /// A module's id is its index here.
    pub modules: Vec<ModuleFile>,
    pub called_functions: Vec<CalledFunction>,
    pub cuts: Cuts,
    pub tasks: TaskPlan,
    pub timing: TimingPlan,
    pub recording: PathBuf,
    /// The file that QEMU writes the console to.
    pub console: PathBuf,
    /// A file that pauses sampling for as long as its length is odd. Each pause is confirmed in
    /// the recording by a summary, which follows all samples taken before it.
    pub switch: Option<PathBuf>,
    /// The host stops and continues the guest after each change of the switch, so that the plugin
    /// needs nothing in the guest's code to learn of it.
    pub is_nudged: bool,
    /// The socket at which the host serves holds, in a run that is to repeat.
    pub holds: Option<PathBuf>,
    /// The socket at which the host answers questions, in a run that may have any.
    pub questions: Option<PathBuf>,
    /// Whether the host knows of files beyond `modules`.
    pub has_more_files: bool,
}

impl Plan {
    pub fn encode(&self) -> Vec<u8> {
        let path = |out: &mut Encoder, path: &PathBuf| out.path(path);
        let mut out = Encoder::default();
        self.settings.encode(&mut out);
        out.list(&self.modules, |out, file| file.encode(out));
        out.list(&self.called_functions, |out, function| function.encode(out));
        self.cuts.encode(&mut out);
        self.tasks.encode(&mut out);
        self.timing.encode(&mut out);
        path(&mut out, &self.recording);
        path(&mut out, &self.console);
        out.list(self.switch.as_slice(), path);
        out.unsigned(self.is_nudged);
        out.list(self.holds.as_slice(), path);
        out.list(self.questions.as_slice(), path);
        out.unsigned(self.has_more_files);
        out.0
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, Malformed> {
        let path = Decoder::path;
        let mut input = Decoder(bytes);
        Ok(Self {
            settings: Settings::decode(&mut input)?,
            modules: input.list(ModuleFile::decode)?,
            called_functions: input.list(CalledFunction::decode)?,
            cuts: Cuts::decode(&mut input)?,
            tasks: TaskPlan::decode(&mut input)?,
            timing: TimingPlan::decode(&mut input)?,
            recording: path(&mut input)?,
            console: path(&mut input)?,
            switch: input.list(path)?.pop(),
            is_nudged: input.flag()?,
            holds: input.list(path)?.pop(),
            questions: input.list(path)?.pop(),
            has_more_files: input.flag()?,
        })
    }
}

impl ModuleFile {
    pub(crate) fn encode(&self, out: &mut Encoder) {
        out.extensible(|out| self.module.encode(out));
        out.path(&self.code_map);
    }

    pub(crate) fn decode(input: &mut Decoder) -> Result<Self, Malformed> {
        Ok(Self { module: Module::decode(&mut input.extensible()?)?, code_map: input.path()? })
    }
}

impl CalledFunction {
    fn encode(&self, out: &mut Encoder) {
        out.unsigned(self.event);
        out.list(&self.entries, |out, entry| entry.encode(out));
        Argument::encode(self.weight, out);
        out.list(&self.back_jumps, |out, BackJump { jump, next }| {
            jump.encode(out);
            next.encode(out);
        });
    }

    fn decode(input: &mut Decoder) -> Result<Self, Malformed> {
        Ok(Self {
            event: input.unsigned()?,
            entries: input.list(Code::decode)?,
            weight: Argument::decode(input)?,
            back_jumps: input.list(|input| {
                Ok(BackJump { jump: Code::decode(input)?, next: Code::decode(input)? })
            })?,
        })
    }
}
