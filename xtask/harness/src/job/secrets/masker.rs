//! Overwrites a job's secrets in what its guest and QEMU print. Every byte keeps its offset. Start and
//! stop markers, prompts and `QPERF_METRIC` lines are not masked, so phases and figures do not change.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use qperf_analyzer::internal::run::{Trigger, WindowSpec, line_regex, split_setup};
use qperf_format::console::VisibleText;
use regex::bytes::{Regex, regex};

use super::echo::{EchoFinder, WORD_BREAKS, line_end};
use super::environment::Environment;
use super::finder::{DISTINCT_LENGTH, Finder, Needle, SHORTEST_SECRET};
use super::syntax::{Sensitive, in_text, in_urls};
use crate::job::Job;

/// A log is masked in blocks of this size.
const BLOCK_BYTES: u64 = 1 << 20;
/// This much more is read on each side of a block, to find a secret that crosses its edge.
const MARGIN_BYTES: u64 = 64 << 10;
/// The mask is the first of these that is in no marker or prompt, so that masking cannot create either.
const FILLERS: &[u8] = b"*#~^%_?";

pub struct Masker {
    pub environment: Environment,
    values: Finder,
    echoes: Vec<EchoFinder>,
    /// Finds the markers and the prompt, which are never masked.
    markers: Finder,
    /// Finds the workload's command, which stays visible even if it shares words with a `--setup`
    /// command.
    workload: Finder,
    /// Finds the lines that start and stop benchmarks.
    bench_lines: Vec<Regex>,
    filler: u8,
}

/// The kind of text that is masked, which says where it may hold the echo of `--setup` commands.
enum Source {
    /// A log, with the byte range that has the echo of typed commands. If the range is unknown, the
    /// text after any prompt may be an echo.
    Log(Option<Range<usize>>),
    /// A message, or a few console lines from while qperf was typing. An echo may be anywhere.
    Excerpt,
}

impl Masker {
    /// Collects the job's secrets. `qemu` is the command that boots its guest.
    pub fn new(job: &Job, qemu: &[String], environment: Environment) -> Self {
        let (script, window) = (&job.supervision.script, &job.window);
        let prompt = script.prompt.as_deref().unwrap_or_default();
        let workload = window.typing.as_ref().map_or("", |typing| &typing.command);
        let mut values = environment.needles(qemu, &job.guest.command);
        for command in window.workloads.iter().skip(1).map(|it| &*it.command).chain([workload]) {
            values.extend(environment.needles_of(command, in_urls(command).collect()));
        }

        let mut echoes = Vec::new();
        let setups = script.setup.iter().map(|command| (prompt, split_setup(command), true));
        let answers = script.answers.iter().map(|it| (&*it.prompt, ("", it.keys.trim()), false));
        for (prompt, (program, keystrokes), is_setup) in setups.chain(answers) {
            let line = [program, keystrokes].concat();
            let words = keystrokes.split(WORD_BREAKS).scan(program.len(), |at, word| {
                let start = std::mem::replace(at, *at + word.len() + 1);
                Some(Sensitive::new(start..start + word.len(), false))
            });
            let mut parts = in_text(&line);
            parts.extend(words.filter(|word| !word.bytes.is_empty()));
            values.extend(environment.needles_of(&line, parts));
            if !is_setup && keystrokes.len() >= SHORTEST_SECRET {
                values.push(Needle::whole(keystrokes));
            }
            if !keystrokes.is_empty() {
                echoes.push(EchoFinder::new(prompt, program, keystrokes, is_setup));
            }
        }

        let markers = [&window.start, &window.stop].into_iter().filter_map(|it| match it {
            Some(Trigger::Marker(text)) => Some(text.as_str()),
            _ => None,
        });
        let markers = Vec::from_iter(markers.chain([prompt]));
        let is_unused = |filler: &u8| !markers.iter().any(|text| text.as_bytes().contains(filler));
        Self {
            values: Finder::new(values, DISTINCT_LENGTH),
            filler: FILLERS.iter().copied().find(is_unused).unwrap_or(0x7f),
            markers: Finder::new(markers.into_iter().map(Needle::whole), 0),
            workload: Finder::new([Needle::whole(workload)], usize::MAX),
            bench_lines: window
                .bench_start
                .iter()
                .chain(&window.bench_stop)
                .filter_map(|it| line_regex(it).ok())
                .collect(),
            environment,
            echoes,
        }
    }

    /// Masks a message, or the last lines of a console.
    pub fn excerpt(&self, text: &str) -> String {
        self.text(text, &Source::Excerpt)
    }

    /// Masks one console line while the guest runs. `is_typing` is true from a prompt until the
    /// workload's command has been echoed. Only in that time can a line continue an echoed command.
    pub fn line(&self, line: &str, is_typing: &mut bool) -> String {
        let bytes = line.as_bytes();
        let has_prompt = self.echoes.iter().any(|echo| !echo.regions(bytes).is_empty());
        let source = if has_prompt || *is_typing { Source::Excerpt } else { Source::Log(None) };
        if has_prompt {
            *is_typing = !self.workload.find(bytes).any(|it| it.end == line.trim_end().len());
        }
        self.text(line, &source)
    }

    fn text(&self, text: &str, source: &Source) -> String {
        let mut bytes = Vec::from(text);
        self.overwrite(&mut bytes, source);
        String::from_utf8_lossy(&bytes).into()
    }

    /// Masks a log in place. `window` has the byte ranges of the typed commands, if those are known.
    pub fn log(&self, path: &Path, window: &WindowSpec) -> io::Result<()> {
        let file = File::options().read(true).write(true).open(path)?;
        let (length, typed) = (file.metadata()?.len(), typed_bytes(window));
        let read = |start: u64| {
            let first = start.saturating_sub(MARGIN_BYTES);
            let end = length.min(start + BLOCK_BYTES + MARGIN_BYTES);
            let mut bytes = vec![0; end.saturating_sub(first) as usize];
            file.read_exact_at(&mut bytes, first).map(|()| (first, bytes))
        };
        let mut next = read(0)?;
        for start in (0..length).step_by(BLOCK_BYTES as usize) {
            // The next block's margin must be read before this block is overwritten.
            let (first, mut bytes) = std::mem::replace(&mut next, read(start + BLOCK_BYTES)?);
            let index = |offset: u64| offset.saturating_sub(first) as usize;
            let typed = typed.as_ref().map(|it| index(it.start)..index(it.end));
            let kept = redraw_bytes(window, first, &bytes);
            if self.overwrite(&mut bytes, &Source::Log(typed)) {
                kept.into_iter().for_each(|(at, byte)| bytes[at] = byte);
                let end = length.min(start + BLOCK_BYTES);
                file.write_all_at(&bytes[index(start)..index(end)], start)?;
            }
        }
        Ok(())
    }

    /// Masks the bytes, and returns whether they held a secret. Escape sequences and line breaks stay as they are.
    fn overwrite(&self, bytes: &mut [u8], source: &Source) -> bool {
        if self.values.is_empty() && self.echoes.is_empty() {
            return false;
        }
        let mut visible = VisibleText::default();
        let (offsets, text): (Vec<_>, Vec<_>) =
            bytes.iter().copied().enumerate().filter(|&(_, byte)| visible.shows(byte)).unzip();
        let mut hidden = vec![false; text.len()];
        for echo in &self.echoes {
            let mut regions = echo.regions(&text);
            match source {
                Source::Excerpt => echo.words.find(&text).for_each(|it| hidden[it].fill(true)),
                Source::Log(Some(typed)) if echo.is_setup => {
                    let index = |offset| offsets.partition_point(|&it| it < offset);
                    let (start, end) = (index(typed.start), index(typed.end));
                    // Some shells redraw the command line after Enter.
                    let end = if typed.end == 0 { 0 } else { line_end(&text, end) };
                    regions.retain(|region| region.start < start);
                    regions.push(start..end);
                }
                Source::Log(_) => {}
            }
            for part in regions {
                let (text, offsets) = (&text[part.clone()], &offsets[part.clone()]);
                let hidden = &mut hidden[part];
                echo.pieces.find_in_visible(text, offsets).for_each(|it| hidden[it].fill(true));
            }
        }
        let is_last_on_line =
            |it: &Range<usize>| text.get(it.end).is_none_or(|&next| next == b'\n');
        self.workload.find(&text).filter(is_last_on_line).for_each(|it| hidden[it].fill(false));
        self.values.find_in_visible(&text, &offsets).for_each(|it| hidden[it].fill(true));
        let metric = regex!(r"(?-u)QPERF_METRIC +(?:[^\s=]+[ \t]+)?(?:[^\s=]+=\d+\b[ \t]*)*");
        let metrics = metric.find_iter(&text).map(|it| it.range());
        self.markers.find(&text).chain(metrics).for_each(|it| hidden[it].fill(false));
        self.keep_bench_lines(&text, &mut hidden);
        for at in (0..text.len()).filter(|&at| hidden[at] && !text[at].is_ascii_whitespace()) {
            bytes[offsets[at]] = self.filler;
        }
        hidden.contains(&true)
    }

    /// Unmasks a match of a benchmark's pattern that the mask would undo, as in a test named after a user.
    fn keep_bench_lines(&self, text: &[u8], hidden: &mut [bool]) {
        let mut start = 0;
        for line in text.split_inclusive(|&byte| byte == b'\n') {
            let hidden = &mut hidden[start..start + line.len()];
            start += line.len();
            for pattern in if hidden.contains(&true) { &self.bench_lines[..] } else { &[] } {
                let mask = |(&byte, &is_hidden): (&u8, &bool)| {
                    if is_hidden && !byte.is_ascii_whitespace() { self.filler } else { byte }
                };
                let masked = Vec::from_iter(line.iter().zip(&*hidden).map(mask));
                let found = pattern.find(line).map(|it| it.range());
                if pattern.find(&masked).map(|it| it.range()) != found {
                    hidden[found.unwrap_or_default()].fill(false);
                }
            }
        }
    }
}

/// Some shells redraw the command line after Enter. The analyzer detects that from the next two bytes,
/// so the byte that starts a redraw must stay unmasked. Returns each such byte with its index in
/// `block`, which starts at the file offset `first`.
fn redraw_bytes(window: &WindowSpec, first: u64, block: &[u8]) -> Vec<(usize, u8)> {
    let setups = window.setup_echoes.iter().map(|it| (Some(it.bytes.end), &it.repaint_starts));
    let workload = window.typing.iter().map(|it| (it.entered_at(), &it.repaint_starts));
    let bytes = setups.chain(workload).filter_map(|(entered, starts)| {
        let (entered, starts) = (entered?.checked_sub(first)? as usize, starts.as_ref()?);
        let mut next = block.iter().copied().enumerate().skip(entered).take(2);
        next.find(|(_, byte)| starts.as_bytes().contains(byte))
    });
    bytes.collect()
}

/// The byte range of the log from the first keystroke to the last Enter. The range has no end if a
/// command was typed but never submitted.
fn typed_bytes(window: &WindowSpec) -> Option<Range<u64>> {
    let setups = window.setup_echoes.iter().map(|echo| &echo.bytes);
    let echoes = Vec::from_iter(setups.chain(window.typing.iter().flat_map(|it| &it.echo)));
    let end = if window.unentered.is_some() { u64::MAX } else { echoes.last()?.end };
    Some(echoes.first()?.start..end)
}

#[cfg(test)]
mod tests {
    use clap::{Args, Command, FromArgMatches};
    use qperf_analyzer::internal::run::WindowScanner;

    use super::*;
    use crate::job::{GivenFlags, RecordFlags, Sources};

    fn job(flags: &[&str]) -> Job {
        let command = GivenFlags::<RecordFlags>::augment_args(Command::new("qperf"));
        let matches = command.get_matches_from([&["qperf", "--elf=kernel"], flags].concat());
        let given = GivenFlags::<RecordFlags>::from_arg_matches(&matches).unwrap().layer;
        Sources { given, ..Sources::default() }.into_job().unwrap()
    }

    /// The masked console, which must have the same phase boundaries as the plain console.
    fn masked(job: &Job, console: &str) -> String {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, console).unwrap();
        let boundaries = || {
            let window = WindowScanner::scan(job.window.clone(), &[], Some(file.path())).unwrap();
            (window.start, window.stop)
        };
        let before = boundaries();
        Masker::new(job, &[], Environment::new(None)).log(file.path(), &job.window).unwrap();
        assert_eq!(boundaries(), before);
        std::fs::read_to_string(&file).unwrap()
    }

    #[test]
    fn masking_cannot_create_a_marker() {
        let job = job(&["--answer=pw: =hunter2", "--start-marker=***"]);
        assert_eq!(masked(&job, "pw: hunter2\n*** go"), "pw: #######\n*** go");
    }

    #[test]
    fn a_short_answer_is_masked_only_after_its_prompt() {
        assert_eq!(masked(&job(&["--answer=pin: =12"]), "12\npin: 12\n12"), "12\npin: **\n12");
    }

    #[test]
    fn an_answer_in_the_prompt_moves_no_phase_boundary() {
        let console = "login: root\nroot@box:~# ls\rroot@box:~# ls\nfile\nroot@box:~# ";
        for (prompt, expected) in [
            ("root@box:~# ", "login: ****\nroot@box:~# ls\rroot@box:~# ls\nfile\nroot@box:~# "),
            ("# ", "login: ****\n****@box:~# ls\rr***@box:~# ls\nfile\n****@box:~# "),
        ] {
            let mut job =
                job(&["--answer=login: =root", "--workload=ls", "--shell-prefix", prompt]);
            let typing = job.window.typing.as_mut().unwrap();
            (typing.echo, typing.repaint_starts) = (Some(24..26), Some("r".into()));
            assert_eq!(masked(&job, console), expected);
        }
    }

    #[test]
    fn a_secret_is_found_across_two_blocks() {
        let padding = "\n".repeat(BLOCK_BYTES as usize - 3);
        let console = masked(&job(&["--answer=pw: =hunter2"]), &format!("{padding}hunter2 ok"));
        assert_eq!(console.strip_prefix(&padding), Some("******* ok"));
    }
}
