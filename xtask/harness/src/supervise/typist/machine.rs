//! The typist's state machine: it waits for the prompt, types a command, presses Enter, and asks the
//! shell how the command ended (see [`Inquiry`]). At each poll of the console, the supervisor calls
//! `read`, `decide` and `press_keys` in that order. All times are in [`Pace`]'s unit.

use std::collections::VecDeque;
use std::mem;

use qperf_analyzer::internal::run::{Echo, PromptReturn, WindowSpec};
use qperf_analyzer::internal::text::printable;
use qperf_format::checkpoint::CheckpointAction;
use qperf_format::console::{Matcher, Repaint, VisibleText};

use super::answers::Answers;
use super::enter::EnterTiming;
use super::inquiry::{Inquiry, Notice, Permission, Shell, Step};
use super::line::{Echoing, Line, Next};
use super::output::PromptMatch;
use super::pace::{Pace, Times};
use super::prompt::Prompt;
use super::response::Question;
use super::terminal::{Reaction, Terminal};
use crate::job::Script;

const ENTER: char = '\r';
/// Ctrl-U.
const ERASE_LINE: char = '\x15';
/// Caps the queue of terminal replies, in bytes, for a guest that keeps querying but never reads.
const MOST_QUEUED_KEYS: usize = 256;
/// The most characters of a command or its echo that a message shows.
const LONGEST_QUOTE: usize = 200;

const BUSY_WARNING: &str = "the guest was still busy after 2 billion instructions at its prompt; unless \
    its shell polls, the workload has that other work in it too, which --group-by task shows and a --setup command can end";

/// The boot banner and the usual prompt of Zephyr, whose shell needs another question.
const SIGNS_OF_ZEPHYR: [&str; 2] = ["Zephyr OS", "uart:~$"];

enum State {
    /// No command is being typed.
    Watching,
    Typing {
        line: Line,
        /// See [`Prompt::repaint_starts`].
        repaint_starts: String,
        /// The wait for Enter, once the workload's command is complete.
        enter: Option<EnterTiming>,
    },
    /// The echo differed from the keys, so nothing more is typed. The text is the message.
    Garbled(String),
}

pub struct Typist {
    pace: Pace,
    state: State,
    prompt: Prompt,
    /// The commands that are not yet entered. Those of the workload are the last.
    commands: VecDeque<String>,
    /// How many commands the workload has.
    workloads: usize,
    /// The workload was entered while the guest still had other work.
    stayed_busy: bool,
    answers: Answers,
    terminal: Option<Terminal>,
    /// A reply of the `terminal` has ended up in the shell's line as typed text.
    has_stray_reply: bool,
    /// Keys that the guest has not taken yet.
    keys: VecDeque<u8>,
    visible: VisibleText,
    /// How many console bytes have been read.
    length: u64,
    times: Times,
    repaint: Repaint,
    /// The inquiry into how the command that was entered last has ended.
    inquiry: Option<Inquiry>,
    /// When the shell may be asked about the last of the commands. Earlier ones need no permission.
    pub final_permission: Permission,
    signs_of_zephyr: [Matcher; 2],
    question: Question,
    notices: Vec<Notice>,
}

impl Typist {
    pub fn new(script: &Script, workloads: &[&str], pace: Pace) -> Self {
        Self {
            pace,
            state: State::Watching,
            prompt: Prompt::new(script.prompt.as_deref().unwrap_or_default()),
            commands: script
                .setup
                .iter()
                .cloned()
                .chain(workloads.iter().map(|&it| it.into()))
                .collect(),
            workloads: workloads.len(),
            stayed_busy: false,
            answers: Answers::new(&script.answers),
            terminal: (!script.is_empty() && !script.has_real_terminal).then(Terminal::new),
            has_stray_reply: false,
            keys: VecDeque::new(),
            visible: VisibleText::default(),
            length: 0,
            times: Times::new(script.idles_by_halting),
            repaint: Repaint::default(),
            inquiry: None,
            final_permission: Permission::NotYet,
            signs_of_zephyr: SIGNS_OF_ZEPHYR.map(Matcher::new),
            question: Question::Echo,
            notices: Vec::new(),
        }
    }

    /// The command whose echo the console now shows.
    pub fn typing(&self) -> Option<&str> {
        match &self.state {
            State::Typing { line, .. } => Some(&line.command),
            _ => None,
        }
    }

    /// The question whose echo or reply the console may now show.
    pub fn asking(&self) -> Option<&'static str> {
        self.inquiry.as_ref()?.asking()
    }

    /// The console's length at the prompt that seems to have ended the final command.
    pub fn prompt_end(&self) -> Option<u64> {
        self.final_inquiry()?.prompt_end()
    }

    /// The console's length at the prompt that is proven to have ended the latest command.
    pub fn proven_end(&self) -> Option<u64> {
        self.inquiry.as_ref()?.proven_end()
    }

    /// Whether the shell may yet prove that the final command has ended.
    pub fn may_yet_prove(&self) -> bool {
        self.final_inquiry().is_some_and(|inquiry| inquiry.may_yet_prove(self.times))
    }

    /// Whether the shell has yet to say how the final command ended, and still has time to.
    pub fn awaits_reply(&self) -> bool {
        self.final_inquiry().is_some_and(|inquiry| {
            let deadline = inquiry.deadline(self.final_permission);
            inquiry.proven_end().is_none() && deadline.is_none_or(|it| self.times.now < it)
        })
    }

    fn final_inquiry(&self) -> Option<&Inquiry> {
        if self.commands.is_empty() { self.inquiry.as_ref() } else { None }
    }

    pub fn take_notices(&mut self) -> Vec<Notice> {
        if let Some(inquiry) = &mut self.inquiry {
            self.notices.append(&mut inquiry.notices);
        }
        mem::take(&mut self.notices)
    }

    pub fn awaits_prompt(&self) -> bool {
        matches!(self.state, State::Watching) && !self.commands.is_empty()
    }

    /// Whether all commands are done, and the shell is back at its prompt without ever halting.
    pub fn sees_polling_shell(&self) -> bool {
        self.commands.is_empty() && self.prompt.has_appeared() && !self.times.has_halted
    }

    /// What was sent and what came back, if the two differ.
    pub fn garbled(&self) -> Option<&str> {
        match &self.state {
            State::Garbled(what) => Some(what),
            _ => None,
        }
    }

    /// Takes the console's new bytes.
    pub fn read(&mut self, bytes: &[u8], now: u64) {
        for &byte in bytes {
            self.length += 1;
            (self.times.last_output, self.times.silent_halts) = (now, 0);
            match self.terminal.as_mut().and_then(|terminal| terminal.read(byte)) {
                Some(Reaction::Reply(reply)) if self.keys.len() < MOST_QUEUED_KEYS => {
                    self.keys.extend(reply.bytes());
                }
                Some(Reaction::ReplyEchoed) => self.has_stray_reply = true,
                _ => {}
            }
            let is_visible = self.visible.shows(byte);
            if let State::Typing { line, .. } = &mut self.state {
                line.read(byte, is_visible);
            }
            if is_visible {
                self.read_visible(byte, now);
            } else if let Some(inquiry) = &mut self.inquiry {
                inquiry.read(byte, false, None, now);
            }
        }
    }

    fn read_visible(&mut self, byte: u8, now: u64) {
        if self.repaint.includes(byte, self.length) {
            return;
        }
        if let State::Typing { line, .. } = &self.state {
            self.answers.read(byte, Some(&line.command), now);
            return;
        }
        let found =
            self.prompt.read(byte, now).then_some(PromptMatch { end: self.length, at: now });
        if let Some(inquiry) = &mut self.inquiry {
            inquiry.read(byte, true, found, now);
        } else if self.signs_of_zephyr.iter_mut().any(|sign| sign.completed_by(byte)) {
            self.question = Question::Retval;
        }
        if self.answers.read(byte, self.asking(), now) {
            self.forget_prompt();
        }
    }

    fn forget_prompt(&mut self) {
        self.prompt.forget();
        self.inquiry.iter_mut().for_each(Inquiry::forget_prompt);
    }

    /// Says whether the guest halts when it is idle, even if it has been too busy for that of late.
    pub fn expect_halts(&mut self, idles_by_halting: bool) {
        self.times.idles_by_halting |= idles_by_halting;
    }

    /// Decides on the next keys, and records in `window` which console bytes are their echo. Returns
    /// the time of the next decision, or `None` if only console output can bring one. The private
    /// methods below return the same.
    pub fn decide(&mut self, now: u64, is_halted: bool, window: &mut WindowSpec) -> Option<u64> {
        (self.times.now, self.times.is_halted) = (now, is_halted);
        if is_halted {
            self.pace.lengthen_timeouts();
            self.times.halt();
        }
        if !self.keys.is_empty() {
            return Some(now);
        }
        match self.state {
            State::Watching => self.watch(window),
            State::Typing { .. } => self.type_command(window),
            State::Garbled(_) => None,
        }
    }

    /// Offers the waiting keys to `press`, until it refuses one. Returns whether all were taken.
    pub fn press_keys(&mut self, mut press: impl FnMut(u8) -> bool) -> bool {
        while self.keys.front().is_some_and(|&key| press(key)) {
            self.keys.pop_front();
            (self.times.last_key, self.times.silent_halts) = (self.times.now, 0);
        }
        self.keys.is_empty()
    }

    /// Takes the console's last bytes, and returns the warnings. Records in `window` where the prompt
    /// came back, and any command that was not entered. `trusts_text` accepts a prompt without proof,
    /// for a shell that had no chance to reply.
    pub fn finish(
        &mut self,
        bytes: &[u8],
        window: &mut WindowSpec,
        trusts_text: bool,
    ) -> Vec<String> {
        self.read(bytes, self.times.now);
        self.inquiry.iter_mut().for_each(Inquiry::finish);
        let find_end = if trusts_text { Inquiry::apparent_end } else { Inquiry::proven_end };
        let end = self.final_inquiry().and_then(find_end);
        if let Some((typing, end)) = window.typing.as_mut().zip(end) {
            typing.returned = PromptReturn::At(end);
        }
        self.note_return(window, end.or(self.proven_end()));
        window.unentered = self.commands.front().map(|command| {
            let cause = match (&self.state, &self.inquiry) {
                (State::Watching, Some(it)) if it.proven_end().is_none() => {
                    format!("the prompt did not come back after {}", quote(it.command.as_bytes()))
                }
                (State::Watching, None) if !self.prompt.has_appeared() => {
                    format!("the prompt {} never appeared", quote(&self.prompt.text))
                }
                _ => "the typing was not finished".into(),
            };
            format!("{cause}, so the command {} was never entered", quote(command.as_bytes()))
        });
        self.answers.warnings().chain(self.stayed_busy.then(|| BUSY_WARNING.into())).collect()
    }

    /// Between commands, an answer comes first, then the inquiry, and then the next command.
    fn watch(&mut self, window: &mut WindowSpec) -> Option<u64> {
        let times = self.times;
        if let Some(due) = self.answers.next_key_at(times, &self.pace) {
            return if times.now < due { Some(due) } else { self.answer() };
        }
        if self.commands.is_empty() && self.proven_end().is_some() {
            return None;
        }
        let settled = self.inquiry.as_ref().map_or(Some(0), |inquiry| inquiry.settled_at(times));
        let Some(settled) = settled else { return self.inquire() };
        let command = self.commands.front()?.clone();
        let ready = self.prompt.ready_at(times, &self.pace)?.max(settled);
        if times.now < ready { Some(ready) } else { self.begin_command(command, window) }
    }

    fn begin_command(&mut self, command: String, window: &mut WindowSpec) -> Option<u64> {
        // The previous inquiry is dropped here, so its notices must be saved first.
        self.notices = self.take_notices();
        self.note_return(window, self.proven_end());
        if let Some(inquiry) = self.inquiry.take().filter(Inquiry::was_asked_at_prompt) {
            self.notices.push(Notice::Checkpoint(CheckpointAction::Discard));
            let echo = Echo { bytes: inquiry.asked_from..self.length, repaint_starts: None };
            window.setup_echoes.extend(window.typing.is_none().then_some(echo));
        }
        // Start and stop markers are ignored within an echo. With a workload, one echo lasts from the
        // first command's first key to the workload's Enter. Without one, each command has its own echo.
        let from_here = self.length..u64::MAX;
        let index = self.workloads.checked_sub(self.commands.len());
        if let Some(workload) = index.and_then(|index| window.workloads.get_mut(index)) {
            workload.echo = Some(Echo { bytes: from_here.clone(), repaint_starts: None });
        }
        match &mut window.typing {
            Some(typing) => {
                typing.echo.get_or_insert(from_here);
                typing.returned = PromptReturn::Unproven;
            }
            None => window.setup_echoes.push(Echo { bytes: from_here, repaint_starts: None }),
        }
        let repaint_starts = self.prompt.repaint_starts(&command);
        let line = Line::new(command, &self.prompt.text, Echoing::Unknown);
        self.state = State::Typing { line, repaint_starts, enter: None };
        (self.times.has_halted, self.times.silent_halts) = (false, 0);
        self.type_command(window)
    }

    /// Records where the prompt came back after the latest command, if that is one of several workloads.
    fn note_return(&self, window: &mut WindowSpec, end: Option<u64>) {
        let latest = window.workloads.iter_mut().rfind(|it| it.entered().is_some());
        latest.into_iter().for_each(|it| it.returned = it.returned.or(end));
    }

    fn inquire(&mut self) -> Option<u64> {
        let permission =
            if self.commands.is_empty() { self.final_permission } else { Permission::Always };
        let inquiry = self.inquiry.as_mut()?;
        match inquiry.next(self.times, &self.prompt, permission, self.length) {
            Step::Press(key) => self.press(key),
            Step::Wait(due) => due.into_iter().chain(inquiry.deadline(permission)).min(),
        }
    }

    fn answer(&mut self) -> Option<u64> {
        let (key, is_first) = self.answers.take_key()?;
        if is_first && mem::take(&mut self.has_stray_reply) {
            self.press(ERASE_LINE);
        }
        if key == ENTER {
            self.forget_prompt();
        }
        self.press(key)
    }

    fn type_command(&mut self, window: &mut WindowSpec) -> Option<u64> {
        if self.has_stray_reply {
            // Erase the line and start over. A shell without Ctrl-U runs it, and finds no such command.
            self.press(ERASE_LINE);
            return self.enter(window);
        }
        let State::Typing { line, enter, .. } = &mut self.state else { return None };
        let now = self.times.now;
        if enter.is_none() {
            match line.next(self.times, &self.pace) {
                Next::Press(key) => return self.press(key),
                Next::WaitUntil(time) => return Some(time),
                Next::Garbled => {
                    let (sent, shown) = (quote(line.sent().as_bytes()), quote(&line.shown));
                    self.state = State::Garbled(format!(
                        "the command was garbled, so it was not entered: qperf sent {sent}, and \
                         the guest echoed {shown}"
                    ));
                    return None;
                }
                Next::Complete => {}
            }
        }
        let is_workload = self.commands.len() <= self.workloads;
        if is_workload
            && let Some(time) =
                enter.get_or_insert(EnterTiming::new(now)).wait_until(self.times, &self.pace)
        {
            return Some(time);
        }
        self.stayed_busy |= enter.as_ref().is_some_and(|it| it.stayed_busy);
        if let Some(typing) = &mut window.typing {
            typing.may_be_busy = self.stayed_busy || !self.times.has_halted;
        }
        let (echoes, redraws) = (line.has_echo(), line.is_redrawn());
        let shell =
            Shell { question: self.question, echoes, redraws, halts: self.times.has_halted };
        self.inquiry = Some(Inquiry::new(self.commands.pop_front()?, shell, self.pace));
        self.enter(window)
    }

    /// Presses Enter, and records where the echo ends.
    fn enter(&mut self, window: &mut WindowSpec) -> Option<u64> {
        let state = mem::replace(&mut self.state, State::Watching);
        let State::Typing { line, repaint_starts, .. } = state else { return None };
        let is_erased = mem::take(&mut self.has_stray_reply);
        let repaint_starts = (is_erased || line.has_echo()).then_some(repaint_starts);
        self.repaint = Repaint::after_enter(self.length, repaint_starts.as_deref());
        self.prompt.forget();
        let index = self.workloads.checked_sub(self.commands.len() + 1).filter(|_| !is_erased);
        if let Some(echo) = index.and_then(|index| window.workloads.get_mut(index)?.echo.as_mut()) {
            *echo = Echo {
                bytes: echo.bytes.start..self.length,
                repaint_starts: repaint_starts.clone(),
            };
        }
        if index == Some(0)
            && let Some(typing) = &mut window.typing
        {
            typing.echo.as_mut()?.end = self.length;
            typing.repaint_starts = repaint_starts;
        } else if let Some(echo) = window.setup_echoes.last_mut() {
            *echo = Echo { bytes: echo.bytes.start..self.length, repaint_starts };
        }
        self.press(ENTER)
    }

    /// Queues all bytes of a character together, as an editor echoes nothing before it has them all.
    fn press(&mut self, key: char) -> Option<u64> {
        self.keys.extend(key.encode_utf8(&mut [0; 4]).bytes());
        Some(self.times.now)
    }
}

/// The end of a text, in quotation marks.
pub fn quote(text: &[u8]) -> String {
    let text = String::from_utf8_lossy(text);
    let start = text.char_indices().rev().nth(LONGEST_QUOTE - 1).map_or(0, |(start, _)| start);
    format!("\"{}{}\"", if start > 0 { "…" } else { "" }, printable(&text[start..]))
}
