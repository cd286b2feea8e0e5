//! Finds out where the shell came back after a command, and with which exit status.
//!
//! A command may print the prompt's text, and a terminal driver echoes keys while the command runs.
//! So the typist types a *question*, `echo qperf $?`, and only the shell's reply proves that the shell
//! is back. The real prompt is the last before that reply. A question that is typed too early waits in
//! the guest until the command ends.
//!
//! Some shells reply in words that qperf does not know. There the proof is [`ROUNDS`] *rounds* in a
//! row, in each of which a question is followed by exactly one prompt and then by silence.

use std::mem;

use qperf_format::checkpoint::CheckpointAction;

use super::line::{Line, Next};
use super::output::{Output, PromptMatch};
use super::pace::{Pace, Times};
use super::prompt::Prompt;
use super::response::{Question, Reply, Response};

const ROUNDS: u32 = 2;
/// A guest that halts when idle, but has not since the prompt, is asked after this many `lost_after`.
const BUSY_WAITS: u64 = 10;
/// The status of a command that a POSIX shell does not find.
const NOT_FOUND: i32 = 127;

/// When the typist may ask the question.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Permission {
    NotYet,
    /// Once the guest is idle, as long as the candidate is the prompt that ends at this console length.
    AtPrompt(u64),
    Always,
    /// From this time on, but not for long, as a marker or a hook has ended the workload already.
    Briefly(u64),
    /// The console is the user's, so a prompt and a silence count as proof.
    Never,
}

/// What the supervisor must act on, before any more keys are pressed.
#[derive(Debug, PartialEq, Eq)]
pub enum News {
    Checkpoint(CheckpointAction),
    Refused { command: String, line: String },
    Ended { command: String, status: i32 },
}

/// What is known of the shell once the command has been typed.
#[derive(Clone, Copy, Default)]
pub struct Shell {
    pub question: Question,
    pub echoes: bool,
    /// Whether the shell paints its prompt and line again at each key.
    pub redraws: bool,
    /// Whether the guest halts while the shell waits for a key.
    pub halts: bool,
}

/// Whether a question's first key was echoed. Output can hold the key by chance, so the key counts only
/// as the first text after it was pressed, or after a prompt.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum FirstKey {
    MayBeNext,
    Missed,
    #[default]
    Echoed,
}

pub enum Step {
    Press(char),
    /// Wait until this time. Without a time, only console output can bring the next step.
    Wait(Option<u64>),
}

#[derive(Default)]
pub struct Inquiry {
    pub command: String,
    /// The console's length at the first key that was pressed at the candidate.
    pub asked_from: u64,
    shell: Shell,
    pace: Pace,
    output: Output,
    response: Response,
    previous_line: String,
    /// The prompt at which the shell is presumed, or proven, to have come back.
    candidate: Option<PromptMatch>,
    is_proven: bool,
    /// What the candidate was when the latest key was pressed.
    asked_at: Option<PromptMatch>,
    /// The question that is being typed.
    line: Option<Line>,
    first_key: FirstKey,
    /// How many questions were entered, how many got a reply, and how many in a row made a round.
    questions: u32,
    replies: u32,
    rounds: u32,
    /// When the latest question was entered, until a prompt follows the question.
    pending_since: Option<u64>,
    /// No prompt has followed the latest reply yet.
    owes_prompt: bool,
    /// A key was lost, so the shell may have run only a part of the question.
    has_lost_key: bool,
    /// The time from question to prompt in the latest round.
    latency: u64,
    /// For how long a prompt must stay the latest before the typist acts on it. This time grows with
    /// each round, and so outlasts the period of any progress bar.
    silence: u64,
}

impl Inquiry {
    pub fn new(command: String, shell: Shell, pace: Pace) -> Self {
        Self { command, shell, pace, silence: pace.quiet, ..Self::default() }
    }

    /// The console's length at the prompt which is presumed, or proven, to have ended the command.
    pub fn prompt_end(&self) -> Option<u64> {
        self.candidate.map(|it| it.end)
    }

    pub fn proven_end(&self) -> Option<u64> {
        if self.is_proven { self.prompt_end() } else { None }
    }

    /// The best guess from the text alone, for a run that was ended before the shell could reply.
    pub fn apparent_end(&self) -> Option<u64> {
        if self.output.is_buried { self.proven_end() } else { self.prompt_end() }
    }

    /// The question, while the console may show its echo or its reply.
    pub fn asking(&self) -> Option<&'static str> {
        (self.asked_at.is_some() && !self.has_all_replies()).then(|| self.shell.question.text())
    }

    /// Whether the guest has run nothing but questions since `asked_from`.
    pub fn was_asked_at_prompt(&self) -> bool {
        self.is_proven
            && self.asked_at == self.candidate
            && self.replies.max(self.rounds) == self.questions
    }

    /// Whether there is a candidate about which the shell has not had its time to reply.
    pub fn may_yet_prove(&self, times: Times) -> bool {
        let is_overdue = self.asked_at == self.candidate
            && times.now > times.last_key + self.silence + self.pace.lost_after;
        self.candidate.is_some() && !self.is_proven && !is_overdue
    }

    /// When the inquiry is given up, if it is to be brief.
    pub fn deadline(&self, permission: Permission) -> Option<u64> {
        let Permission::Briefly(since) = permission else { return None };
        let for_reply = if self.candidate.is_some() { 2 * self.pace.lost_after } else { 0 };
        Some(since + self.pace.patience + for_reply)
    }

    /// When the shell will have dealt with every question, so that another command may be typed.
    pub fn settled_at(&self, times: Times) -> Option<u64> {
        let quiet_at = times.quiet_at(self.pace.patience, times.last_key + self.pace.lost_after);
        let time = if self.has_all_replies() { 0 } else { quiet_at };
        (self.is_proven && self.line.is_none()).then_some(time)
    }

    fn has_all_replies(&self) -> bool {
        self.is_proven && !self.owes_prompt && self.replies.max(self.rounds) >= self.questions
    }

    /// Takes each byte of the console. `prompt` is set if the byte completes the prompt's text.
    pub fn read(
        &mut self,
        byte: u8,
        shows: bool,
        prompt: Option<PromptMatch>,
        now: u64,
    ) -> Option<News> {
        let question = self.shell.question.text();
        self.line.iter_mut().for_each(|line| line.read(byte, shows));
        self.first_key = match self.first_key {
            FirstKey::Echoed => FirstKey::Echoed,
            _ if prompt.is_some() => FirstKey::MayBeNext,
            unchanged if !shows || byte == b' ' => unchanged,
            FirstKey::MayBeNext if byte == question.as_bytes()[0] => FirstKey::Echoed,
            _ => FirstKey::Missed,
        };
        let before = self.output.last_prompt;
        let line = match prompt {
            Some(found) => {
                self.output.read_prompt(byte, found, question);
                self.owes_prompt = false;
                None
            }
            None if shows => self.output.read(byte),
            None => self.output.read_hidden(byte),
        };
        if !self.is_proven {
            let is_between_rounds =
                self.rounds > 0 && self.line.is_none() && self.pending_since.is_none();
            let follows_prompt = before.is_some_and(|it| now < it.at + self.pace.quiet);
            if self.output.last_prompt != before {
                self.follow_prompt(now);
            } else if is_between_rounds && follows_prompt && shows && byte.is_ascii_graphic() {
                // A shell prints nothing right after its prompt, so the round does not count.
                (self.candidate, self.rounds) = (before, 0);
            }
        }
        self.read_line(line.filter(|line| !line.is_empty())?)
    }

    /// Drops the candidate, because the guest has asked for an `--answer` and so is not at the shell.
    pub fn forget_prompt(&mut self) {
        if !self.is_proven {
            (self.output.last_prompt, self.candidate, self.rounds) = (None, None, 0);
        }
    }

    /// A new prompt completes a round if it comes soon after a question, or else becomes the candidate.
    fn follow_prompt(&mut self, now: u64) {
        match self.pending_since.take().map(|since| now - since) {
            Some(latency) if latency > self.pace.lost_after => {
                // Each question that waits takes room in the guest's buffer, so questions grow rarer.
                self.silence = 2 * self.silence + self.pace.lost_after;
            }
            Some(latency) if self.output.last_prompt.is_some() => {
                // A shell takes about as long for each reply, which output seldom does by chance.
                let earlier = mem::replace(&mut self.latency, latency);
                let is_alike = latency.max(earlier) <= 2 * latency.min(earlier) + self.pace.quiet;
                self.rounds = if is_alike { self.rounds + 1 } else { 1 };
                self.silence += 2 * latency;
                return;
            }
            _ => {}
        }
        (self.candidate, self.rounds) = (self.output.last_prompt, 0);
    }

    /// Looks in a line of output for a reply to the question, or for a refusal of the command.
    fn read_line(&mut self, line: String) -> Option<News> {
        let question = self.shell.question;
        let previous = mem::replace(&mut self.previous_line, line.clone());
        if self.questions > self.replies
            && let Some(Reply { status }) = question.reply(&line, &previous)
        {
            (self.replies, self.owes_prompt) = (self.replies + 1, true);
            if self.is_proven {
                return None;
            }
            self.candidate = Some(self.output.last_prompt?);
            return self.prove(status.filter(|&it| it != NOT_FOUND || !self.has_lost_key));
        }
        let is_from_command =
            !self.is_proven && self.pending_since.is_none() && !line.ends_with(question.text());
        (is_from_command && self.response.read(&line, &self.command)).then(|| self.refused(line))
    }

    /// Accepts the candidate, and says how the command ended if that is known.
    fn prove(&mut self, status: Option<i32>) -> Option<News> {
        self.is_proven = true;
        match self.response.take_likely_refusal() {
            Some(line) if status != Some(0) => Some(self.refused(line)),
            _ => Some(News::Ended { command: self.command.clone(), status: status? }),
        }
    }

    /// Reports a likely refusal if the run has ended after a prompt but before any proof.
    pub fn finish(&mut self) -> Option<News> {
        let line = self.response.take_likely_refusal()?;
        (!self.is_proven && self.candidate.is_some()).then(|| self.refused(line))
    }

    fn refused(&self, line: String) -> News {
        News::Refused { command: self.command.clone(), line }
    }

    /// Decides on the question's next key, when the console has `length` bytes.
    pub fn next(
        &mut self,
        times: Times,
        prompt: &Prompt,
        permission: Permission,
        length: u64,
    ) -> (Step, Option<News>) {
        let mut news = None;
        if !self.is_proven {
            let due = self.due(times, prompt, permission);
            if due.is_none_or(|due| times.now < due) {
                return (Step::Wait(due), None);
            }
            if self.rounds >= ROUNDS || permission == Permission::Never {
                self.questions = self.questions.min(self.rounds);
                return (Step::Wait(Some(times.now)), self.prove(None));
            }
            if self.asked_at != self.candidate {
                (self.asked_at, self.asked_from) = (self.candidate, length);
                // The checkpoint lets the plugin take back the question's work. Under any other
                // permission, the supervisor has set a checkpoint itself.
                news = (permission == Permission::Always)
                    .then_some(News::Checkpoint(CheckpointAction::Set));
            }
            if self.line.is_none() {
                let Shell { question, echoes, redraws, .. } = self.shell;
                self.line =
                    Some(Line::new(question.text().into(), &prompt.text).at_known_shell(echoes));
                self.first_key = if echoes { FirstKey::MayBeNext } else { FirstKey::Echoed };
                self.output.is_redrawing = redraws;
            }
        }
        (self.type_question(times), news)
    }

    /// When the next key may be pressed, or the rounds so far be trusted.
    fn due(&self, times: Times, prompt: &Prompt, permission: Permission) -> Option<u64> {
        let (candidate, last_prompt) = (self.candidate?, self.output.last_prompt?);
        let not_before = match permission {
            Permission::NotYet => return None,
            Permission::AtPrompt(end) if end != candidate.end => return None,
            // Keys would disturb a workload that is still computing.
            Permission::AtPrompt(_) if self.shell.halts && times.last_halt < candidate.at => {
                candidate.at + BUSY_WAITS * self.pace.lost_after
            }
            _ => 0,
        };
        let after_silence = last_prompt.at + self.silence;
        if self.asked_at != self.candidate {
            Some(prompt.ready_at(times, &self.pace)?.max(not_before).max(after_silence))
        } else if self.line.is_some() {
            Some(0)
        } else {
            self.pending_since.is_none().then_some(after_silence)
        }
    }

    fn type_question(&mut self, times: Times) -> Step {
        let Some(line) = &mut self.line else { return Step::Wait(None) };
        if line.sent().len() == 1 && self.first_key != FirstKey::Echoed {
            let later_prompt = self.candidate.filter(|it| it.at > times.last_key);
            let due = match later_prompt {
                Some(prompt) => prompt.at + self.pace.patience,
                None => times.quiet_at(self.pace.patience, times.last_key + self.pace.lost_after),
            };
            if times.now < due {
                return Step::Wait(Some(due));
            } else if later_prompt.is_some() {
                // The command has swallowed the key, so the question starts again.
                (self.line, self.has_lost_key) = (None, true);
                return Step::Wait(Some(times.now));
            }
        }
        match line.next_key(times, &self.pace) {
            Next::Press(key) => Step::Press(key),
            Next::WaitUntil(time) => Step::Wait(Some(time)),
            Next::Complete => {
                (self.line, self.pending_since) = (None, Some(times.now));
                self.questions += 1;
                Step::Press('\r')
            }
            // The command's output was mistaken for the echo of earlier keys.
            Next::Garbled if line.sent().len() > 1 => {
                line.ignore_echo();
                self.has_lost_key = true;
                Step::Wait(Some(times.now))
            }
            // The first key waits in the guest until the shell is back.
            Next::Garbled => Step::Wait(None),
        }
    }
}
