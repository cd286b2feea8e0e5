//! The typist's states: waiting for the prompt, typing a line, pressing Enter, and asking how the
//! command ended.

use std::collections::VecDeque;
use std::mem;

use qperf_analyzer::internal::run::{Echo, PromptReturn, WindowSpec};
use qperf_analyzer::internal::text::printable;
use qperf_format::checkpoint::Order;
use qperf_format::console::{Matcher, Repaint, VisibleText};

use super::answers::Answers;
use super::enter::{EnterTiming, Halts};
use super::inquiry::{Habits, Inquiry, News, Permission, Step};
use super::line::{Line, Next};
use super::pace::{Pace, Times};
use super::prompt::Prompt;
use super::response::Question;
use super::sightings::Sighting;
use super::terminal::{Reaction, Terminal};
use crate::job::Script;

const ENTER: char = '\r';
/// Ctrl-U.
const ERASE_LINE: char = '\x15';
/// A guest that asks without end, and never reads, gets no more replies than fit here.
const MOST_QUEUED_KEYS: usize = 256;
/// The most characters of a command or its echo that a message shows.
const LONGEST_QUOTE: usize = 200;

/// The boot banner and the usual prompt of Zephyr.
const SIGNS_OF_ZEPHYR: [&str; 2] = ["Zephyr OS", "uart:~$"];

enum State {
    /// No line is being typed. Commands that are left wait for the prompt.
    Watching,
    Typing {
        line: Line,
        repaint_starts: String,
        enter: Option<EnterTiming>,
    },
    Garbled(String),
}

pub struct Typist {
    pace: Pace,
    state: State,
    prompt: Prompt,
    /// The commands that are not yet entered. The workload's is the last.
    commands: VecDeque<String>,
    has_workload: bool,
    answers: Answers,
    terminal: Option<Terminal>,
    /// The guest's line holds a reply to a query that it did not read.
    has_stray_reply: bool,
    /// Keys that the guest has not taken yet.
    keys: VecDeque<u8>,
    visible: VisibleText,
    length: u64,
    times: Times,
    halts: Halts,
    repaint: Repaint,
    /// It is about the command that was entered last.
    inquiry: Option<Inquiry>,
    /// When the shell may be asked about the last of all commands.
    last_permission: Permission,
    /// The console's length when the shell was first asked about a `--setup` command.
    asked_from: u64,
    signs_of_zephyr: [Matcher; 2],
    question: Question,
    last_halt: u64,
    news: Vec<News>,
}

impl Typist {
    pub fn new(script: &Script, workload: Option<&str>, pace: Pace) -> Self {
        Self {
            pace,
            state: State::Watching,
            prompt: Prompt::new(script.prompt.as_deref().unwrap_or_default()),
            commands: script.setup.iter().cloned().chain(workload.map(String::from)).collect(),
            has_workload: workload.is_some(),
            answers: Answers::new(&script.answers),
            terminal: (!script.is_empty() && !script.has_real_terminal).then(Terminal::new),
            has_stray_reply: false,
            keys: VecDeque::new(),
            visible: VisibleText::default(),
            length: 0,
            times: Times::default(),
            halts: Halts::default(),
            repaint: Repaint::default(),
            inquiry: None,
            last_permission: Permission::NotYet,
            asked_from: 0,
            signs_of_zephyr: SIGNS_OF_ZEPHYR.map(Matcher::new),
            question: Question::Echo,
            last_halt: 0,
            news: Vec::new(),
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

    /// Says when the shell may be asked about the last of all commands.
    pub fn permit(&mut self, permission: Permission) {
        self.last_permission = permission;
    }

    /// The console's length at the prompt that seems to have ended the last of all commands.
    pub fn prompt_end(&self) -> Option<u64> {
        self.last_inquiry()?.prompt_end()
    }

    /// The console's length at the prompt that is proven to have ended the latest command.
    pub fn proven_end(&self) -> Option<u64> {
        self.inquiry.as_ref()?.proven_end()
    }

    /// Whether the shell may yet prove that the last of all commands has ended.
    pub fn may_yet_prove(&self) -> bool {
        self.last_inquiry().is_some_and(|inquiry| inquiry.may_yet_prove(self.times))
    }

    /// Whether the shell has yet to say how the last of all commands ended, and still has time to.
    pub fn awaits_reply(&self) -> bool {
        self.last_inquiry().is_some_and(|inquiry| {
            inquiry.proven_end().is_none()
                && inquiry.deadline().is_none_or(|it| self.times.now < it)
        })
    }

    fn last_inquiry(&self) -> Option<&Inquiry> {
        self.inquiry.as_ref().filter(|_| self.commands.is_empty())
    }

    pub fn take_news(&mut self) -> Vec<News> {
        let latest = self.inquiry.iter_mut().flat_map(|inquiry| inquiry.news.drain(..));
        self.news.drain(..).chain(latest).collect()
    }

    pub fn awaits_prompt(&self) -> bool {
        matches!(self.state, State::Watching) && !self.commands.is_empty()
    }

    /// Whether all commands are done, and the shell is back at its prompt without ever halting.
    pub fn sees_polling_shell(&self) -> bool {
        self.commands.is_empty() && self.prompt.has_appeared() && !self.halts.any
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
            self.times.last_output = now;
            self.halts.break_silence();
            match self.terminal.as_mut().and_then(|terminal| terminal.read(byte)) {
                Some(Reaction::Reply(reply)) if self.keys.len() < MOST_QUEUED_KEYS => {
                    self.keys.extend(reply.bytes());
                }
                Some(Reaction::ReplyEchoed) => self.has_stray_reply = true,
                _ => {}
            }
            let shows = self.visible.shows(byte);
            if let State::Typing { line, .. } = &mut self.state {
                line.read(byte, shows);
            }
            if shows {
                self.read_visible(byte, now);
            } else if let Some(inquiry) = &mut self.inquiry {
                inquiry.read(byte, false, None, now);
            }
        }
    }

    fn read_visible(&mut self, byte: u8, now: u64) {
        if self.repaint.covers(byte, self.length) {
            return;
        }
        if let State::Typing { line, .. } = &self.state {
            self.answers.read(byte, Some(&line.command), now);
            return;
        }
        if self.inquiry.is_none() && self.signs_of_zephyr.iter_mut().any(|it| it.completed_by(byte))
        {
            self.question = Question::Retval;
        }
        let sighting =
            self.prompt.read(byte, now).then_some(Sighting { end: self.length, at: now });
        self.inquiry.iter_mut().for_each(|inquiry| inquiry.read(byte, true, sighting, now));
        if self.answers.read(byte, self.asking(), now) {
            self.forget_prompt();
        }
    }

    fn forget_prompt(&mut self) {
        self.prompt.forget();
        self.inquiry.iter_mut().for_each(Inquiry::forget_prompt);
    }

    /// Decides on the next keys, and notes in `window` which console text is their echo. Gives the
    /// time of the next decision, unless only the console can bring one.
    pub fn decide(&mut self, now: u64, is_halted: bool, window: &mut WindowSpec) -> Option<u64> {
        (self.times.now, self.times.is_halted) = (now, is_halted);
        self.halts.look(is_halted);
        if is_halted {
            (self.pace, self.last_halt) = (self.pace.for_halting_guest(), now);
        }
        if let Some(inquiry) = self.inquiry.as_mut().filter(|_| self.commands.is_empty()) {
            inquiry.permission = self.last_permission;
        }
        if !self.keys.is_empty() {
            return Some(now);
        }
        match self.state {
            State::Watching => self.watch(window),
            State::Typing { .. } if self.has_stray_reply => self.get_fresh_prompt(window),
            State::Typing { .. } => self.type_on(window),
            State::Garbled(_) => None,
        }
    }

    /// Offers the waiting keys to `press`, until it refuses one. Says whether all were taken.
    pub fn press_keys(&mut self, mut press: impl FnMut(u8) -> bool) -> bool {
        while self.keys.front().is_some_and(|&key| press(key)) {
            self.keys.pop_front();
            self.times.last_key = self.times.now;
            self.halts.break_silence();
        }
        self.keys.is_empty()
    }

    /// Takes the console's last bytes. Notes in `window` where the prompt came back and any command
    /// that was not entered, and gives the warnings. With `trusts_text`, the shell had no chance to reply.
    pub fn finish(
        &mut self,
        bytes: &[u8],
        window: &mut WindowSpec,
        trusts_text: bool,
    ) -> Vec<String> {
        self.read(bytes, self.times.now);
        self.inquiry.iter_mut().for_each(Inquiry::finish);
        let end = if trusts_text { Inquiry::apparent_end } else { Inquiry::proven_end };
        if let Some((typing, end)) = window.typing.as_mut().zip(self.last_inquiry().and_then(end)) {
            typing.returned = PromptReturn::At(end);
        }
        window.unentered = self.commands.front().map(|command| {
            let cause = match (&self.state, &self.inquiry) {
                (State::Watching, Some(it @ Inquiry { command, .. }))
                    if it.proven_end().is_none() =>
                {
                    format!("the prompt did not come back after {}", quote(command.as_bytes()))
                }
                (State::Watching, None) if !self.prompt.has_appeared() => {
                    format!("the prompt {} never appeared", quote(&self.prompt.text))
                }
                _ => "the typing was not finished".into(),
            };
            format!("{cause}, so the command {} was never entered", quote(command.as_bytes()))
        });
        self.answers.warnings().collect()
    }

    fn watch(&mut self, window: &mut WindowSpec) -> Option<u64> {
        let (times, pace) = (self.times, &self.pace);
        if let Some(due) = self.answers.next_key_at(times, pace) {
            return if times.now < due { Some(due) } else { self.answer() };
        }
        let mut settled = 0;
        if let Some(inquiry) = &mut self.inquiry {
            let is_last = self.commands.is_empty();
            match inquiry.settled_at(times) {
                _ if is_last && inquiry.proven_end().is_some() => return None,
                Some(time) => settled = time,
                None => return self.inquire(),
            }
        }
        let command = self.commands.front()?.clone();
        let ready = self.prompt.ready_at(times, pace)?.max(settled);
        if times.now < ready {
            return Some(ready);
        }
        if let Some(mut inquiry) = self.inquiry.take() {
            self.news.append(&mut inquiry.news);
            if inquiry.was_asked_at_prompt() {
                self.news.push(News::Order(Order::Discard));
                let echo = Echo { bytes: self.asked_from..self.length, repaint_starts: None };
                window.setup_echoes.extend(window.typing.is_none().then_some(echo));
            }
        }
        // Up to the workload's Enter, all is preparation. Without a workload, only the echo is.
        let from_here = self.length..u64::MAX;
        match &mut window.typing {
            Some(typing) => {
                typing.echo.get_or_insert(from_here);
                typing.returned = PromptReturn::Unproven;
            }
            None => window.setup_echoes.push(Echo { bytes: from_here, repaint_starts: None }),
        }
        let repaint_starts = self.prompt.repaint_starts(&command);
        let line = Line::new(command, &self.prompt.text);
        (self.state, self.halts) =
            (State::Typing { line, repaint_starts, enter: None }, Halts::default());
        if self.has_stray_reply { self.get_fresh_prompt(window) } else { self.type_on(window) }
    }

    fn inquire(&mut self) -> Option<u64> {
        let inquiry = self.inquiry.as_mut()?;
        let step = inquiry.next(self.times, &self.prompt, self.last_halt);
        if inquiry.news.contains(&News::Order(Order::Set)) {
            self.asked_from = self.length;
        }
        match step {
            Step::Press(key) => self.press(key),
            Step::Wait(due) => due.into_iter().chain(inquiry.deadline()).min(),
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

    fn type_on(&mut self, window: &mut WindowSpec) -> Option<u64> {
        let State::Typing { line, enter, .. } = &mut self.state else { return None };
        let now = self.times.now;
        if enter.is_none() {
            match line.next(self.times, &self.pace) {
                Next::Press(key) => return self.press(key),
                Next::WaitUntil(time) => return Some(time),
                Next::Garbled => {
                    let (sent, shown) = (quote(line.sent().as_bytes()), quote(line.shown()));
                    self.state = State::Garbled(format!(
                        "the command was garbled, so it was not entered: qperf sent {sent}, and \
                         the guest echoed {shown}"
                    ));
                    return None;
                }
                Next::Complete => {}
            }
        }
        let is_workload = self.has_workload && self.commands.len() == 1;
        let timing = enter.get_or_insert(EnterTiming::new(now));
        if is_workload && !timing.is_due(&self.halts, now, &self.pace) {
            return Some(now);
        }
        let (echoes, redraws) = (line.has_echo(), line.is_redrawn());
        let habits = Habits { question: self.question, echoes, redraws, halts: self.halts.any };
        let command = self.commands.pop_front()?;
        let permission =
            if self.commands.is_empty() { self.last_permission } else { Permission::Always };
        self.inquiry = Some(Inquiry::new(command, habits, self.pace, permission));
        self.enter(window)
    }

    /// Gives up the line. A shell that does not know Ctrl-U runs it, and finds no such command.
    fn get_fresh_prompt(&mut self, window: &mut WindowSpec) -> Option<u64> {
        self.press(ERASE_LINE);
        self.enter(window)
    }

    fn enter(&mut self, window: &mut WindowSpec) -> Option<u64> {
        let State::Typing { line, repaint_starts, .. } =
            mem::replace(&mut self.state, State::Watching)
        else {
            return None;
        };
        let has_echo = mem::take(&mut self.has_stray_reply) || line.has_echo();
        let repaint_starts = has_echo.then_some(repaint_starts);
        self.repaint = Repaint::after_enter(self.length, repaint_starts.as_deref());
        self.prompt.forget();
        if let Some(typing) = window.typing.as_mut().filter(|_| self.commands.is_empty()) {
            typing.echo.as_mut()?.end = self.length;
            typing.repaint_starts = repaint_starts;
        } else if let Some(echo) = window.setup_echoes.last_mut() {
            *echo = Echo { bytes: echo.bytes.start..self.length, repaint_starts };
        }
        self.press(ENTER)
    }

    /// An editor shows a character only once it has all of its bytes, so they go together.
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
