//! Finds out at which prompt a typed command ended, and with which exit status.
//!
//! The prompt's text alone proves nothing, since the command may print it too. So such text is only a
//! *candidate*. The typist then types a *question*, `echo qperf $?`, which waits in the guest's tty
//! until the shell reads it. The shell's reply *proves* that the last candidate was the real prompt.
//!
//! If qperf cannot parse the shell's replies, the proof is [`ROUNDS`] *rounds* in a row. In a round, a
//! question is followed by exactly one prompt and then by silence. All times are in [`Pace`]'s unit.

use std::mem;

use qperf_format::checkpoint::CheckpointAction;

use super::line::{Echoing, Line, Next};
use super::output::{Output, PromptMatch};
use super::pace::{Pace, Times};
use super::prompt::Prompt;
use super::response::{Question, Reply, Response};

const ROUNDS: u32 = 2;
/// The delay of the question, in multiples of `loss_timeout`, while the guest seems to be computing.
const BUSY_WAITS: u64 = 10;
/// The status of a command that a POSIX shell does not find.
const NOT_FOUND: i32 = 127;

/// When the typist may ask the question.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Permission {
    NotYet,
    /// Once the guest is idle, and only about the candidate that ends at this console offset.
    AtPrompt(u64),
    Always,
    /// From this time until [`Inquiry::deadline`]. The workload is over, and only its status is missing.
    Briefly(u64),
    /// The user may be typing, so no question is asked. A prompt followed by silence counts as proof.
    Never,
}

/// A message from the typist, on which the supervisor must act before any more keys are pressed.
/// A *refusal* is a `line` with which the shell declines to run a command, such as `sh: x: not found`.
#[derive(Debug, PartialEq, Eq)]
pub enum Notice {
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
    pub notices: Vec<Notice>,
    /// The console's length when the first question about the current candidate began.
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
    /// How long no new prompt may appear before the typist acts on the latest. It grows with each round,
    /// so that a progress bar which keeps printing the prompt's text cannot pass for the shell.
    silence: u64,
}

impl Inquiry {
    pub fn new(command: String, shell: Shell, pace: Pace) -> Self {
        Self { command, shell, pace, silence: pace.idle_gap, ..Self::default() }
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
        if self.output.newline_followed { self.proven_end() } else { self.prompt_end() }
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

    /// Whether a candidate is still unproven, and the wait for the shell's reply has not timed out.
    pub fn may_yet_prove(&self, times: Times) -> bool {
        let is_overdue = self.asked_at == self.candidate
            && times.now > times.last_key + self.silence + self.pace.loss_timeout;
        self.candidate.is_some() && !self.is_proven && !is_overdue
    }

    /// When to stop waiting for a reply. Only [`Permission::Briefly`] sets such a deadline.
    pub fn deadline(&self, permission: Permission) -> Option<u64> {
        let Permission::Briefly(since) = permission else { return None };
        let for_reply = if self.candidate.is_some() { 2 * self.pace.loss_timeout } else { 0 };
        Some(since + self.pace.echo_timeout + for_reply)
    }

    /// When the shell will have dealt with every question, so that another command may be typed.
    pub fn settled_at(&self, times: Times) -> Option<u64> {
        let quiet_at =
            times.quiet_at(self.pace.echo_timeout, times.last_key + self.pace.loss_timeout);
        let time = if self.has_all_replies() { 0 } else { quiet_at };
        (self.is_proven && self.line.is_none()).then_some(time)
    }

    fn has_all_replies(&self) -> bool {
        self.is_proven && !self.owes_prompt && self.replies.max(self.rounds) >= self.questions
    }

    /// Takes each byte of the console. Escape sequences and carriage returns are not visible. `prompt`
    /// is set if the byte completes the prompt's text.
    pub fn read(&mut self, byte: u8, is_visible: bool, prompt: Option<PromptMatch>, now: u64) {
        let question = self.shell.question.text();
        self.line.iter_mut().for_each(|line| line.read(byte, is_visible));
        self.first_key = match self.first_key {
            FirstKey::Echoed => FirstKey::Echoed,
            _ if prompt.is_some() => FirstKey::MayBeNext,
            unchanged if !is_visible || byte == b' ' => unchanged,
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
            None if is_visible => self.output.read(byte),
            None => self.output.read_hidden(byte),
        };
        if !self.is_proven {
            let is_between_rounds =
                self.rounds > 0 && self.line.is_none() && self.pending_since.is_none();
            let follows_prompt = before.is_some_and(|it| now < it.at + self.pace.idle_gap);
            if self.output.last_prompt != before {
                self.follow_prompt(now);
            } else if is_between_rounds && follows_prompt && is_visible && byte.is_ascii_graphic() {
                // A shell prints nothing right after its prompt, so the round does not count.
                (self.candidate, self.rounds) = (before, 0);
            }
        }
        if let Some(line) = line.filter(|line| !line.is_empty()) {
            self.read_line(line);
        }
    }

    /// Drops the candidate, because the guest has asked for an `--answer` and so is not at the shell.
    pub fn forget_prompt(&mut self) {
        if !self.is_proven {
            (self.output.last_prompt, self.candidate, self.rounds) = (None, None, 0);
        }
    }

    /// Handles a new prompt. Soon after a question it completes a round. Otherwise it is the new candidate.
    fn follow_prompt(&mut self, now: u64) {
        match self.pending_since.take().map(|since| now - since) {
            Some(latency) if latency > self.pace.loss_timeout => {
                // Unread questions fill the guest's tty input buffer, so back off exponentially.
                self.silence = 2 * self.silence + self.pace.loss_timeout;
            }
            Some(latency) if self.output.last_prompt.is_some() => {
                // A shell answers each question with a similar latency, and a command's own output
                // seldom does. So a round with a different latency restarts the count.
                let earlier = mem::replace(&mut self.latency, latency);
                let is_alike =
                    latency.max(earlier) <= 2 * latency.min(earlier) + self.pace.idle_gap;
                self.rounds = if is_alike { self.rounds + 1 } else { 1 };
                self.silence += 2 * latency;
                return;
            }
            _ => {}
        }
        (self.candidate, self.rounds) = (self.output.last_prompt, 0);
    }

    /// Looks in a line of output for a reply to the question, or for a refusal of the command.
    fn read_line(&mut self, line: String) {
        let question = self.shell.question;
        let previous = mem::replace(&mut self.previous_line, line.clone());
        if self.questions > self.replies
            && let Some(Reply { status }) = question.reply(&line, &previous)
        {
            (self.replies, self.owes_prompt) = (self.replies + 1, true);
            if !self.is_proven && self.output.last_prompt.is_some() {
                self.candidate = self.output.last_prompt;
                // After a lost key, "not found" may be the status of a truncated question.
                self.prove(status.filter(|&it| it != NOT_FOUND || !self.has_lost_key));
            }
            return;
        }
        let is_from_command =
            !self.is_proven && self.pending_since.is_none() && !line.ends_with(question.text());
        if is_from_command && self.response.read(&line, &self.command) {
            self.report_refusal(line);
        }
    }

    /// Accepts the candidate, and reports how the command ended if that is known.
    fn prove(&mut self, status: Option<i32>) {
        self.is_proven = true;
        if let Some(line) = self.response.take_likely_refusal().filter(|_| status != Some(0)) {
            self.report_refusal(line);
        } else if let Some(status) = status {
            self.notices.push(Notice::Ended { command: self.command.clone(), status });
        }
    }

    /// Reports a likely refusal if the run has ended after a prompt but before any proof.
    pub fn finish(&mut self) {
        let Some(line) = self.response.take_likely_refusal() else { return };
        if !self.is_proven && self.candidate.is_some() {
            self.report_refusal(line);
        }
    }

    fn report_refusal(&mut self, line: String) {
        self.notices.push(Notice::Refused { command: self.command.clone(), line });
    }

    /// Decides on the question's next key, when the console has `length` bytes.
    pub fn next(
        &mut self,
        times: Times,
        prompt: &Prompt,
        permission: Permission,
        length: u64,
    ) -> Step {
        if !self.is_proven {
            let due = self.due(times, prompt, permission);
            if due.is_none_or(|due| times.now < due) {
                return Step::Wait(due);
            }
            if self.rounds >= ROUNDS || permission == Permission::Never {
                self.questions = self.questions.min(self.rounds);
                self.prove(None);
                return Step::Wait(Some(times.now));
            }
            if self.asked_at != self.candidate {
                (self.asked_at, self.asked_from) = (self.candidate, length);
                // The checkpoint lets the plugin discard the samples that the question causes. Under
                // any other permission, the supervisor has set a checkpoint itself.
                if permission == Permission::Always {
                    self.notices.push(Notice::Checkpoint(CheckpointAction::Set));
                }
            }
            if self.line.is_none() {
                let Shell { question, echoes, redraws, .. } = self.shell;
                let echo = if echoes { Echoing::On } else { Echoing::Off };
                self.line = Some(Line::new(question.text().into(), &prompt.text, echo));
                self.first_key = if echoes { FirstKey::MayBeNext } else { FirstKey::Echoed };
                self.output.is_redrawing = redraws;
            }
        }
        self.type_question(times)
    }

    /// The time of the next action, which is to press a key or to accept the completed rounds as proof.
    fn due(&self, times: Times, prompt: &Prompt, permission: Permission) -> Option<u64> {
        let (candidate, last_prompt) = (self.candidate?, self.output.last_prompt?);
        let not_before = match permission {
            Permission::NotYet => return None,
            Permission::AtPrompt(end) if end != candidate.end => return None,
            // The guest has not halted since the prompt, so keys might disturb a running workload.
            Permission::AtPrompt(_) if self.shell.halts && times.last_halt < candidate.at => {
                candidate.at + BUSY_WAITS * self.pace.loss_timeout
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
                Some(prompt) => prompt.at + self.pace.echo_timeout,
                None => {
                    times.quiet_at(self.pace.echo_timeout, times.last_key + self.pace.loss_timeout)
                }
            };
            if times.now < due {
                return Step::Wait(Some(due));
            } else if later_prompt.is_some() {
                // The command has swallowed the key, so the question starts again.
                (self.line, self.has_lost_key) = (None, true);
                return Step::Wait(Some(times.now));
            } else if self.rounds > 0 {
                // The first question may have turned the echo off, as LK's `echo` command does.
                (line.echoing, self.first_key) = (Echoing::Off, FirstKey::Echoed);
                self.has_lost_key = true;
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
                line.echoing = Echoing::Off;
                self.has_lost_key = true;
                Step::Wait(Some(times.now))
            }
            // The first key is not lost, but unread in the guest's tty. Wait for the shell to echo it.
            Next::Garbled => Step::Wait(None),
        }
    }
}
