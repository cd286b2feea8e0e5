use qperf_analyzer::internal::run::{Typing, WindowSpec};

use super::{Pace, Typist};
use crate::job::Script;

const LOOK: u64 = 20_000;
const HALT: u64 = 1_000_000;

struct Session {
    /// Each key that the guest got, and when.
    keys: Vec<(u64, u8)>,
    window: WindowSpec,
    garbled: Option<String>,
    warnings: Vec<String>,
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
    /// The guest halts at every third look.
    halts: bool,
}

impl Scene<'_> {
    /// `guest` gets the line so far, with the newest key at its end, and gives its output.
    fn play(&self, mut guest: impl FnMut(&str) -> String) -> Session {
        let script = Script {
            prompt: Some("$ ".into()),
            setup: self.setup.iter().map(|&command| command.into()).collect(),
            answers: self.answers.iter().map(|answer| answer.parse().unwrap()).collect(),
            has_real_terminal: false,
        };
        let typing = self.workload.map(|command| Typing::new("$ ".into(), command.into()));
        let mut window = WindowSpec { typing, ..WindowSpec::default() };
        let mut typist = Typist::new(&script, self.workload, Pace::guest(self.schedule));
        let (mut output, mut line, mut keys) = (self.banner.to_owned(), Vec::new(), Vec::new());
        let mut now = 0;
        for look in 0..20_000 {
            let is_halted = self.halts && look % 3 == 0;
            now += if is_halted { HALT } else { LOOK };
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
        Session { warnings: typist.finish(&[], &mut window), keys, window, garbled }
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
        assert_eq!(session.typed(), "cd /\recho '$ é'\rrun  it\r");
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
fn a_short_refusal_is_quoted_and_a_long_output_is_not() {
    let warnings = |output: String| {
        let shell = |line: &str| plain(line).replace('\n', &format!("\n{output}\n"));
        Scene { setup: &["a"], ..workload("b") }.play(shell).warnings
    };
    let warning =
        |it| format!(r#"the command "{it}" may not have run: the guest printed "exec x failed""#);
    assert_eq!(warnings("exec x failed".into()), ["a", "b"].map(warning));
    assert_eq!(warnings("key not found\n".repeat(9)), [""; 0]);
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
        assert_eq!(enter_at(true, schedule) % (HALT + 2 * LOOK), HALT);
    }
    let mut delays: Vec<_> = (0..8).map(|k| enter_at(false, k) - enter_at(false, 0)).collect();
    delays.sort_unstable();
    assert!(delays.is_sorted_by(|a, b| a < b) && delays[7] <= 10_000_000, "{delays:?}");
}
