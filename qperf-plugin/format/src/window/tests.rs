use std::ops::Range;

use proptest::prelude::*;

use super::*;
use crate::phase::Phase;
use crate::recording::{Mark, MarkKind, Moment, SplitPoint};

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

/// Adds the console in these pieces. Every boundary in the text must have been called a split point.
fn scan<'a>(spec: WindowSpec, pieces: impl IntoIterator<Item = &'a [u8]>) -> Window {
    let (mut window, mut splits) = (Window::new(spec), Vec::new());
    for piece in pieces {
        window.add_text(piece, |length| splits.push(SplitPoint::Console(length)));
    }
    assert!(boundaries(&window).iter().flatten().all(|point| splits.contains(point)), "{splits:?}");
    window
}

fn boundaries(window: &Window) -> [Option<SplitPoint>; 2] {
    [&window.start, &window.stop].map(|boundary| boundary.as_ref().map(|boundary| boundary.point))
}

fn in_console(start: u64, stop: u64) -> [Option<SplitPoint>; 2] {
    [Some(SplitPoint::Console(start)), Some(SplitPoint::Console(stop))]
}

fn feed(window: &mut Window, marks: &[(MarkKind, &str)]) {
    for (&(kind, name), marks) in marks.iter().zip(0..) {
        let moment = Moment { marks, ..Moment::default() };
        window.add_mark(Mark { kind, name: name.into(), moment, cpu: None, amount: 0 });
    }
}

proptest! {
    #[test]
    fn markers_are_found_however_the_console_is_split(size in 1..40_usize) {
        let console = b"\xff\x1b[32mST\x1b[1mART\x1b[0m\r\nwork\r\nSTOP\r\n";
        let window = scan(markers("START", "STOP"), console.chunks(size));
        prop_assert_eq!(boundaries(&window), in_console(15, 31));
    }
}

#[test]
fn the_echo_of_a_command_triggers_nothing() {
    let window = scan(typed(markers("GO", "END"), 2..16), [&b"# echo GO;ec END\nGO\nEND\n"[..]]);
    assert_eq!(boundaries(&window), in_console(19, 23));
}

#[test]
fn a_command_without_markers_lasts_until_the_prompt_returns() {
    let window = scan(typed(WindowSpec::default(), 2..4), [&b"# ls\nbin\n# "[..]]);
    assert_eq!(boundaries(&window), in_console(5, 11));
}

#[test]
fn only_the_prompt_that_the_shell_proved_stops_the_workload() {
    let scanned = |returned| {
        let mut spec = typed(WindowSpec::default(), 2..4);
        spec.typing.as_mut().unwrap().returned = returned;
        boundaries(&scan(spec, [&b"# go\n# 3 tests\n# echo\n# "[..]]))
    };
    assert_eq!(scanned(PromptReturn::At(17)), in_console(5, 17));
    assert_eq!(scanned(PromptReturn::Unproven), [Some(SplitPoint::Console(5)), None]);
    assert_eq!(scanned(PromptReturn::FirstSighting), in_console(5, 7));
}

#[test]
fn a_line_that_is_painted_again_after_enter_is_still_echo() {
    let scanned = |spec, console: &str| {
        let mut spec = typed(spec, 2..4);
        spec.typing.as_mut().unwrap().repaint_starts = Some("#G".into());
        boundaries(&scan(spec, [console.as_bytes()]))
    };
    assert_eq!(scanned(WindowSpec::default(), "# GO\r# GO\r\n# "), in_console(11, 13));
    assert_eq!(scanned(markers("GO", "# "), "# GO\x1b[9D~# GO\nGO# "), in_console(16, 18));
    assert_eq!(scanned(markers("RUN", "# "), "# GO\rRUN\n# "), in_console(8, 11));
}

#[test]
fn without_a_workload_a_setup_command_prints_the_markers_and_its_echo_does_not() {
    let setup_echoes = vec![Echo { bytes: 2..5, repaint_starts: Some("#".into()) }];
    let spec = WindowSpec { setup_echoes, ..markers("A", "B") };
    assert_eq!(boundaries(&scan(spec, [&b"# A;B\r# A;B\nA\nB"[..]])), in_console(13, 15));
}

#[test]
fn one_text_can_both_start_and_stop() {
    assert_eq!(boundaries(&scan(markers("==", "=="), [&b"===a=="[..]])), in_console(2, 6));
    assert_eq!(boundaries(&scan(markers("RUN 1", "RUN"), [&b"RUN 1 RUN"[..]])), in_console(5, 9));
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
    assert_eq!(boundaries(&window), [Some(SplitPoint::Mark(0)), Some(SplitPoint::Mark(1))]);

    let mut window = Window::new(markers("GO", "END"));
    feed(&mut window, &hooks);
    assert_eq!((boundaries(&window), window.stopped_early), ([None, None], None));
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
    assert_eq!(boundaries(&window), [Some(SplitPoint::Mark(1)), Some(SplitPoint::Mark(2))]);
}

#[test]
fn a_mark_waits_for_the_text_that_was_printed_before_it() {
    let stop = Some(Trigger::Function("f".into()));
    let mut window = Window::new(WindowSpec { start: marker("GO"), stop, ..Default::default() });
    let moment = Moment { console: 2, ..Moment::default() };
    window.add_mark(Mark {
        kind: MarkKind::Function,
        name: "f".into(),
        moment,
        cpu: None,
        amount: 0,
    });
    window.add_text(b"GO", |_| {});
    assert_eq!(boundaries(&window), [Some(SplitPoint::Console(2)), Some(SplitPoint::Mark(0))]);
}

proptest! {
    /// The plugin must split counts, and stay enabled for `--only`, before any prompt is proven.
    #[test]
    fn the_plugin_foresees_every_boundary_and_phase_of_the_ended_run(
        words in prop::collection::vec(
            prop::sample::select(&["GO", "END", "# ", "\n", "x", "\x1b[0m", "start", "stop"][..]),
            0..12,
        ),
        start in prop::option::of(Just("GO")),
        stop in prop::option::of(prop::sample::select(&["END", "GO", "# "][..])),
        is_typed: bool,
        proven: prop::sample::Index,
    ) {
        let (start, stop) = (start.and_then(marker), stop.and_then(marker));
        let mut spec = WindowSpec { start, stop, ..WindowSpec::default() };
        if is_typed {
            spec = typed(spec, 0..0);
        }
        // A run gives its window, its split points, and each moment with the phases thought possible.
        let run = |spec: WindowSpec| {
            let (mut window, mut splits, mut moments) = (Window::new(spec), Vec::new(), Vec::new());
            let mut moment = Moment::default();
            for &word in &words {
                let hooks = [("start", MarkKind::WorkloadStart), ("stop", MarkKind::WorkloadStop)];
                if let Some((_, kind)) = hooks.into_iter().find(|hook| hook.0 == word) {
                    window.add_mark(Mark { kind, name: String::new(), moment, cpu: None, amount: 0 });
                    splits.push(SplitPoint::Mark(moment.marks));
                    moment.marks += 1;
                } else {
                    window.add_text(word.as_bytes(), |at| splits.push(SplitPoint::Console(at)));
                    moment.console = window.scanned();
                }
                moments.push((moment, Phase::ALL.map(|phase| window.may_be_in(phase))));
            }
            (window, splits, moments)
        };
        let (_, splits, moments) = run(spec.for_plugin());

        let text = words.iter().filter(|word| !["start", "stop"].contains(word));
        let text = String::from_iter(text.copied());
        let prompts = Vec::from_iter(text.match_indices("# ").map(|(at, _)| at as u64 + 2));
        if let Some(typing) = &mut spec.typing {
            typing.returned = match prompts.is_empty() {
                true => PromptReturn::Unproven,
                false => PromptReturn::At(*proven.get(&prompts)),
            };
        }
        let (ended, ..) = run(spec);
        for point in boundaries(&ended).into_iter().flatten() {
            prop_assert!(splits.contains(&point), "{point:?} is not among {splits:?}");
        }
        // A hook can move a boundary back in time, which nothing can foresee.
        if !words.contains(&"start") && !words.contains(&"stop") && ended.stopped_early.is_none() {
            for (moment, possible) in moments {
                prop_assert!(possible[ended.phase_at(moment) as usize], "{moment:?}");
            }
        }
    }
}
