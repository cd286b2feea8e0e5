use std::io::Write;
use std::ops::Range;

use proptest::prelude::*;
use qperf_format::recording::{Mark, MarkKind, Moment, SplitPoint};

use super::*;

fn marker(text: &str) -> Option<Trigger> {
    Some(Trigger::Marker(text.into()))
}

fn markers(start: &str, stop: &str) -> WindowSpec {
    WindowSpec { start: marker(start), stop: marker(stop), ..WindowSpec::default() }
}

fn typed(spec: WindowSpec, echo: Range<u64>) -> WindowSpec {
    WindowSpec {
        typing: Some(Typing { echo: Some(echo), ..Typing::new("# ".into(), "x".into()) }),
        ..spec
    }
}

/// Writes the console in these pieces, scanning after each.
fn scan<'a>(spec: WindowSpec, pieces: impl IntoIterator<Item = &'a [u8]>) -> Window {
    let mut console = tempfile::NamedTempFile::new().unwrap();
    let mut scanner = WindowScanner::new(spec, None, Some(console.path())).unwrap();
    for piece in pieces {
        console.write_all(piece).unwrap();
        assert_eq!(scanner.step().unwrap(), piece);
    }
    scanner.window
}

fn cuts(window: &Window) -> [Option<SplitPoint>; 2] {
    [&window.start, &window.stop].map(|boundary| boundary.as_ref().map(|boundary| boundary.cut))
}

fn console_cuts(start: u64, stop: u64) -> [Option<SplitPoint>; 2] {
    [Some(SplitPoint::Console(start)), Some(SplitPoint::Console(stop))]
}

fn feed(window: &mut Window, marks: &[(MarkKind, &str)]) {
    for (&(kind, name), marks) in marks.iter().zip(0..) {
        let moment = Moment { marks, ..Moment::default() };
        window.mark(&Mark { kind, name: name.into(), moment, cpu: None });
    }
}

proptest! {
    #[test]
    fn markers_are_found_however_the_console_is_split(size in 1..40_usize) {
        let console = b"\xff\x1b[32mST\x1b[1mART\x1b[0m\r\nwork\r\nSTOP\r\n";
        let window = scan(markers("START", "STOP"), console.chunks(size));
        prop_assert_eq!(cuts(&window), console_cuts(15, 31));
    }
}

#[test]
fn the_echo_of_a_command_triggers_nothing() {
    let window = scan(typed(markers("GO", "END"), 2..16), [&b"# echo GO;ec END\nGO\nEND\n"[..]]);
    assert_eq!(cuts(&window), console_cuts(19, 23));
}

#[test]
fn a_command_without_markers_lasts_until_the_prompt_returns() {
    let window = scan(typed(WindowSpec::default(), 2..4), [&b"# ls\nbin\n# "[..]]);
    assert_eq!(cuts(&window), console_cuts(5, 11));
}

#[test]
fn only_the_prompt_that_the_shell_proved_stops_the_workload() {
    let scanned = |returned| {
        let mut spec = typed(WindowSpec::default(), 2..4);
        spec.typing.as_mut().unwrap().returned = returned;
        cuts(&scan(spec, [&b"# go\n# 3 tests\n# echo\n# "[..]]))
    };
    assert_eq!(scanned(PromptReturn::At(17)), console_cuts(5, 17));
    assert_eq!(scanned(PromptReturn::Unproven), [Some(SplitPoint::Console(5)), None]);
    let stored: Typing = serde_json::from_str(r#"{"prompt": "", "command": ""}"#).unwrap();
    assert_eq!(scanned(stored.returned), console_cuts(5, 7));
}

#[test]
fn a_line_that_is_painted_again_after_enter_is_still_echo() {
    let scanned = |spec, console: &str| {
        let mut spec = typed(spec, 2..4);
        spec.typing.as_mut().unwrap().repaint_starts = Some("#G".into());
        cuts(&scan(spec, [console.as_bytes()]))
    };
    assert_eq!(scanned(WindowSpec::default(), "# GO\r# GO\r\n# "), console_cuts(11, 13));
    assert_eq!(scanned(markers("GO", "# "), "# GO\x1b[9D~# GO\nGO# "), console_cuts(16, 18));
    assert_eq!(scanned(markers("RUN", "# "), "# GO\rRUN\n# "), console_cuts(8, 11));
}

#[test]
fn without_a_workload_a_setup_command_prints_the_markers_and_its_echo_does_not() {
    let setup_echoes = vec![Echo { bytes: 2..5, repaint_starts: Some("#".into()) }];
    let spec = WindowSpec { setup_echoes, ..markers("A", "B") };
    assert_eq!(cuts(&scan(spec, [&b"# A;B\r# A;B\nA\nB"[..]])), console_cuts(13, 15));
}

#[test]
fn one_text_can_both_start_and_stop() {
    assert_eq!(cuts(&scan(markers("==", "=="), [&b"===a=="[..]])), console_cuts(2, 6));
    assert_eq!(cuts(&scan(markers("RUN 1", "RUN"), [&b"RUN 1 RUN"[..]])), console_cuts(5, 9));
}

#[test]
fn a_stop_before_the_start_leaves_no_workload() {
    let window = scan(markers("GO", "END"), [&b"END GO END"[..]]);
    assert_eq!(window.stopped_early, marker("END"));
    assert!(!window.has_workload());
    assert_eq!(window.outstanding().unwrap(), r#"the start marker "GO""#);
}

#[test]
fn a_stop_alone_makes_a_workload_from_reset() {
    let window = scan(WindowSpec { stop: marker("END"), ..WindowSpec::default() }, [&b"..END"[..]]);
    let phases = [0, 4, 5].map(|console| window.phase_at(Moment { console, ..Moment::default() }));
    assert_eq!(phases, [Phase::Workload, Phase::Workload, Phase::Post]);
}

#[test]
fn only_the_first_pair_of_hooks_counts_and_markers_override_them() {
    let hooks = [(MarkKind::WorkloadStart, ""), (MarkKind::WorkloadStop, "")].repeat(2);
    let mut window = Window::new(WindowSpec::default());
    feed(&mut window, &hooks);
    assert_eq!(cuts(&window), [Some(SplitPoint::Mark(0)), Some(SplitPoint::Mark(1))]);

    let mut window = Window::new(markers("GO", "END"));
    feed(&mut window, &hooks);
    assert_eq!((cuts(&window), window.stopped_early), ([None, None], None));
}

#[test]
fn a_stop_function_counts_only_after_the_start() {
    let function = |name: &str| Some(Trigger::Function(name.into()));
    let mut window = Window::new(WindowSpec {
        start: function("a"),
        stop: function("b"),
        ..WindowSpec::default()
    });
    feed(&mut window, &["b", "a", "b", "b"].map(|name| (MarkKind::Function, name)));
    assert_eq!(cuts(&window), [Some(SplitPoint::Mark(1)), Some(SplitPoint::Mark(2))]);
}
