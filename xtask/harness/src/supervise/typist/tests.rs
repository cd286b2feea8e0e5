use qperf_analyzer::internal::run::{PromptReturn, Typing, WindowSpec};

use super::{Notice, Pace, Permission, Typist};
use crate::job::Script;

const POLL: u64 = 20_000;
const HALT: u64 = 1_000_000;

struct Session {
    /// Each key that the guest got, and when.
    keys: Vec<(u64, u8)>,
    window: WindowSpec,
    garbled: Option<String>,
    warnings: Vec<String>,
    notices: Vec<Notice>,
}

impl Session {
    fn typed(&self) -> String {
        String::from_utf8(self.keys.iter().map(|&(_, key)| key).collect()).unwrap()
    }
}

#[derive(Default)]
struct Scene<'a> {
    banner: &'a str,
    setup: &'a [&'a str],
    answers: &'a [&'a str],
    workload: Option<&'a str>,
    schedule: u32,
    /// The guest halts at every third poll.
    halts: bool,
    /// The shell is asked about the last command too.
    asks: bool,
}

impl Scene<'_> {
    /// `guest` gets the line so far, with the newest key at its end, and gives its output.
    fn play(&self, mut guest: impl FnMut(&str) -> String) -> Session {
        let script = Script {
            prompt: Some("$ ".into()),
            setup: self.setup.iter().map(|&command| command.into()).collect(),
            answers: self.answers.iter().map(|answer| answer.parse().unwrap()).collect(),
            ..Script::default()
        };
        let typing = self.workload.map(|command| Typing::new("$ ".into(), command.into()));
        let mut window = WindowSpec { typing, ..WindowSpec::default() };
        let mut typist = Typist::new(&script, self.workload.as_slice(), Pace::guest(self.schedule));
        let (mut output, mut line, mut keys) = (self.banner.to_owned(), Vec::new(), Vec::new());
        let mut now = 0;
        if self.asks {
            typist.final_permission = Permission::Always;
        }
        for poll in 0..20_000 {
            let is_halted = self.halts && poll % 3 == 0;
            now += if is_halted { HALT } else { POLL };
            typist.read(std::mem::take(&mut output).as_bytes(), now);
            typist.decide(now, is_halted, &mut window);
            typist.press_keys(|key| {
                keys.push((now, key));
                line.push(key);
                output.extend(str::from_utf8(&line).map(&mut guest));
                line.retain(|_| key != b'\r');
                true
            });
        }
        let garbled = typist.garbled().map(String::from);
        let warnings = typist.finish(&[], &mut window, false);
        Session { warnings, notices: typist.take_notices(), keys, window, garbled }
    }
}

fn workload(command: &str) -> Scene<'_> {
    Scene { banner: "$ ", workload: Some(command), ..Scene::default() }
}

fn plain(line: &str) -> String {
    line.chars().last().unwrap().to_string().replace('\r', "\r\n$ ")
}

fn redrawing(line: &str) -> String {
    format!("\r\x1b[K$ \x1b[1m{}", line.replace('\r', "\r\n$ "))
}

fn silent(line: &str) -> String {
    if line.ends_with('\r') { "$ ".into() } else { String::new() }
}

#[test]
fn commands_are_typed_in_order_however_the_shell_shows_them() {
    let starred = |line: &str| if line.ends_with('\r') { plain(line) } else { "*".into() };
    let shells: [(fn(&str) -> _, _); 4] =
        [(plain, true), (redrawing, true), (silent, false), (starred, false)];
    for (shell, has_echo) in shells {
        let session = Scene { setup: &["cd /", "echo '$ é'"], ..workload("run  it") }.play(shell);
        // None of these shells has words that are known, so each is asked twice.
        let asked = "echo qperf  $?\r".repeat(2);
        assert_eq!(session.typed(), format!("cd /\r{asked}echo '$ é'\r{asked}run  it\r"));
        assert_eq!((session.garbled, session.window.unentered), (None, None));
        let typing = session.window.typing.unwrap();
        assert_eq!((typing.echo.unwrap().start, typing.repaint_starts.is_some()), (2, has_echo));
    }
}

#[test]
fn a_lost_or_changed_key_keeps_enter_from_being_pressed() {
    let garbled = |command, shell: &dyn Fn(&str) -> String| {
        let session = workload(command).play(shell);
        assert!(!session.typed().contains('\r'));
        session.garbled.unwrap()
    };
    let without = |length| move |line: &str| plain(line).repeat((line.len() != length).into());
    assert!(garbled("bench", &without(4)).ends_with(r#"sent "benc", and the guest echoed "ben""#));
    assert!(garbled("bench", &without(1)).ends_with(r#"echoed "ench""#));
    assert!(garbled("a b", &without(2)).contains(r#"sent "a ""#));
    assert!(garbled("bench", &|line| plain(line).replace('b', "?")).ends_with(r#""?ench""#));
    garbled("banana", &|line| redrawing(&line.replace("bana", "banx")));
}

#[test]
fn answers_fire_once_each_in_any_order_and_stay_secret() {
    let answers = &["Password: =s3cret", "never=hidden", "login: =root", r"menu=2\c"];
    let scene = Scene { banner: "menu", answers, ..workload("echo never") };
    let session = scene.play(|line| match line {
        "2" => "\nlogin: ".into(),
        "2root\r" => "\nPassword: ".into(),
        "s3cret\r" => "\nLast login: today\n$ ".into(),
        _ if line.starts_with('s') => String::new(),
        _ => plain(line),
    });
    assert_eq!(session.typed(), "2root\rs3cret\recho never\r");
    assert_eq!(
        session.warnings,
        [r#"an --answer was not used: its prompt "never" never appeared"#]
    );
}

#[test]
fn a_reply_that_comes_back_as_echo_is_cleared_away() {
    let scene = Scene { banner: "$ \x1b[6n", ..workload("go") };
    let session = scene.play(|line| plain(line).replace("$ ", "$ \x1b[6n"));
    assert_eq!(session.typed(), "\x1b[1;3R\x15\rgo\r");
}

#[test]
fn a_prompt_in_the_middle_of_the_log_is_trusted_only_after_a_long_silence() {
    let first_key = |banner| Scene { banner, ..workload("go") }.play(plain).keys[0].0;
    assert!(first_key("costs 5$ each\n$ ") < 4_000_000);
    assert!(first_key("$ [1.0] link is up\n") > 20_000_000);
}

#[test]
fn words_that_a_program_may_use_are_a_refusal_only_if_they_are_few_and_the_status_is_not_0() {
    let is_refused = |output: &str, status: &str| {
        let shell = |line: &str| match line {
            "get\r" => format!("\n{output}$ "),
            "echo qperf  $?\r" => format!("\nqperf {status}\n$ "),
            _ => plain(line),
        };
        let notices = Scene { asks: true, ..workload("get") }.play(shell).notices;
        notices.iter().any(|it| matches!(it, Notice::Refused { .. }))
    };
    assert!(is_refused("get: not found\n", "$?"));
    assert!(!is_refused("get: not found\n", "0"));
    assert!(!is_refused(&"get: not found\n".repeat(9), "$?"));
}

#[test]
fn a_shell_that_stops_echoing_at_the_question_is_still_asked_twice() {
    let mut echoes = true;
    let session = Scene { asks: true, ..workload("go") }.play(|line| {
        let output = if echoes { plain(line) } else { silent(line) };
        echoes &= line != "echo qperf  $?\r";
        output
    });
    assert_eq!(session.typed(), format!("go\r{}", "echo qperf  $?\r".repeat(2)));
    assert_eq!(
        session.window.typing.unwrap().returned,
        PromptReturn::At("$ go\r\n$ ".len() as u64)
    );
}

#[test]
fn a_progress_bar_of_any_period_is_not_taken_for_a_shell_that_replies() {
    for period in (100..3000).step_by(29) {
        let script = Script { prompt: Some("# ".into()), ..Script::default() };
        let typing = Some(Typing::new("# ".into(), "go".into()));
        let mut window = WindowSpec { typing, ..WindowSpec::default() };
        let mut typist = Typist::new(&script, &["go"], Pace::guest(0));
        typist.final_permission = Permission::Always;
        let (mut output, mut entered) = (b"# ".to_vec(), 0);
        for poll in 1..20_000 {
            output.extend(if entered > 0 && poll % period == 0 { &b"# "[..] } else { b"" });
            typist.read(&std::mem::take(&mut output), poll * POLL);
            typist.decide(poll * POLL, false, &mut window);
            // A terminal driver echoes each key.
            typist.press_keys(|key| {
                entered += u32::from(key == b'\r');
                output.push(if key == b'\r' { b'\n' } else { key });
                true
            });
        }
        typist.finish(&[], &mut window, false);
        assert_eq!(window.typing.unwrap().returned, PromptReturn::Unproven, "{period}");
        assert!(entered <= 4, "the guest had to keep {entered} lines at {period}");
    }
}

#[test]
fn a_command_that_was_never_entered_is_named_with_the_cause() {
    let scene = Scene { setup: &["hang"], ..workload("go") };
    assert_eq!(
        scene.play(|line| plain(line).replace('$', "")).window.unentered.unwrap(),
        r#"the prompt did not come back after "hang", so the command "go" was never entered"#
    );
}

#[test]
fn enter_falls_on_a_halt_and_each_schedule_delays_it_differently() {
    let enter_at = |halts, schedule| {
        Scene { halts, schedule, ..workload("go") }.play(plain).keys.last().unwrap().0
    };
    for schedule in 0..4 {
        assert_eq!(enter_at(true, schedule) % (HALT + 2 * POLL), HALT);
    }
    let mut delays: Vec<_> = (0..8).map(|k| enter_at(false, k) - enter_at(false, 0)).collect();
    delays.sort_unstable();
    assert!(delays.is_sorted_by(|a, b| a < b) && delays[7] <= 10_000_000, "{delays:?}");
}
