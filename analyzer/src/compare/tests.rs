//! Comparisons of folded stacks and baselines, and the files of a diff.

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;

use super::measurement::Method;
use super::phase::PhaseChange;
use super::phase::Presence;
use super::*;

fn folded(text: &str) -> Measurement {
    Measurement::of_stacks(folded_file::parse(text).unwrap())
}

pub(super) fn sampled(text: &str) -> Measurement {
    let method = Method {
        model: None,
        arch: "riscv64".into(),
        event: "instructions".into(),
        unit: "instructions".into(),
        qemu: "10.0.2".into(),
        period: 100,
        exact: false,
        counted_stacks: false,
        deterministic: true,
        ignored: [].into(),
        schedules: 1,
        picks_samples: false,
    };
    let mut measurement = folded(text);
    measurement.events[0].method = Some(method);
    measurement.events[0].phases.values_mut().for_each(|phase| phase.error = 200);
    measurement
}

pub(super) fn with(mut measurement: Measurement, change: impl FnOnce(&mut Method)) -> Measurement {
    change(measurement.events[0].method.as_mut().unwrap());
    measurement
}

/// Each event has its name and its stacks.
fn of_events<'a>(events: impl IntoIterator<Item = (&'a str, &'a str)>) -> Measurement {
    let event =
        |(name, stacks): (&str, &str)| with(sampled(stacks), |it| it.event = name.into()).events;
    Measurement { events: events.into_iter().flat_map(event).collect(), ..folded("a 1") }
}

fn compare(base: &str, new: &str) -> Comparison {
    Comparison::new(&folded(base), &folded(new), false).unwrap()
}

#[test]
fn twice_the_cost_everywhere_is_a_change_unless_shares_are_compared() {
    let (base, new) = ("p;a 10\np;b 30", "p;a 20\np;b 60");
    assert_eq!(compare(base, new).main().total.percent(), Some(100.0));
    let shares = Comparison::new(&folded(base), &folded(new), true).unwrap();
    assert!(shares.main().functions.iter().all(|function| function.total.delta() == 0));
}

#[test]
fn a_caller_grows_with_what_it_calls() {
    let comparison = compare("p;a 10", "p;a 30");
    let [a, p] = &comparison.main().functions[..] else { panic!("two functions") };
    assert_eq!([p.total, p.self_cost, a.self_cost].map(Change::delta), [20, 0, 20]);
}

#[test]
fn what_only_one_side_has_is_added_or_removed_and_is_drawn() {
    let comparison = compare("p;kept 50\np;gone 10", "p;kept 50\np;fresh 20");
    let causes: Vec<_> =
        comparison.main().causes(9).iter().map(|f| (f.name.as_str(), f.presence)).collect();
    assert_eq!(causes, [("fresh", Presence::Added), ("gone", Presence::Removed)]);
    let [markdown, _, new, base, _] = diff_files(&comparison);
    assert!(markdown.contains("`gone` (removed)"), "{markdown}");
    assert!(new.contains("<title>fresh (20 ") && base.contains("<title>gone (10 "));
}

#[test]
fn the_call_path_is_the_one_that_grew_and_not_the_largest() {
    let comparison = compare("main;big;f 900\nmain;small;f 10", "main;big;f 900\nmain;small;f 60");
    assert!(comparison.markdown().contains("Call path: `main` → `small` → `f`"));
}

#[test]
fn a_change_within_sampling_error_is_labelled_as_such() {
    let comparison =
        Comparison::new(&sampled("a 10000\nb 10000"), &sampled("a 11000\nb 9300"), false).unwrap();
    assert!(!comparison.main().total.is_significant());
    assert!(comparison.main().causes(9).is_empty());
    assert!(comparison.markdown().contains("+300 (+1.50%), within sampling error"));
}

#[test]
fn different_methods_are_refused() {
    let against = |change: fn(&mut Method)| {
        Comparison::new(&sampled("a 1"), &with(sampled("a 1"), change), false)
    };
    assert!(
        against(|method| method.arch = "aarch64".into())
            .unwrap_err()
            .to_string()
            .contains("architectures")
    );
    assert!(
        against(|method| method.event = "mmio".into()).unwrap_err().to_string().contains("events")
    );
    assert!(against(|method| method.exact = true).unwrap_err().to_string().contains("--exact"));
    let refusal = against(|method| method.ignored = ["spin".into()].into()).unwrap_err();
    assert!(refusal.to_string().contains("ignored functions, none and spin"), "{refusal}");
}

#[test]
fn a_folded_file_reads_the_same_however_it_was_saved() {
    let clean = "p;a 10\np;é b 5\n";
    let utf16: Vec<_> =
        "\u{feff}p;a 10\r\np;é b 5".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let messy = "\u{feff}# stacks\r\n#\n#samples 15\r\n\r\np;é b\t5 \r\np;a 4.0\r\n  p;a  6";
    for bytes in [messy.as_bytes(), &utf16] {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        assert_eq!(Measurement::read(file.path()).unwrap().events, folded(clean).events);
    }
}

#[test]
fn what_is_not_folded_is_refused_with_its_line() {
    for text in ["a 1\nb", "a 1\nb 1.5", "a 1\nb 1,000", "a 1\nb -1", "a 1\nb 9999999999999999999"]
    {
        assert!(folded_file::parse(text).unwrap_err().contains("line 2"), "{text}");
    }
    assert_eq!(folded_file::parse("\n").unwrap_err(), "it holds no stacks");
    assert!(folded_file::parse("a;b 0.25").unwrap_err().contains("fractional"));
    assert!(folded_file::parse("a;b 10 20\na 0 5").unwrap_err().contains("two weights"));
    assert_eq!(folded_file::parse("pool;worker 1 20\npool 5").unwrap()["pool;worker 1"], 20);
}

fn all_functions(run: &Measurement) -> Vec<Key> {
    run.events.iter().flat_map(|event| run.parts(&event.main_key())).collect()
}

fn baseline_of(run: &Measurement) -> Measurement {
    Measurement::parse_baseline(&run.to_baseline(Some(&[])).unwrap(), "b".as_ref()).unwrap()
}

#[test]
fn a_baseline_shows_the_path_that_grew_and_truncates_the_other_sides_stacks_alike() {
    let stacks = |small| format!("main;big;f 9000000\nmain;small;f {small}\nmain;tiny;g 100");
    let baseline = baseline_of(&sampled(&stacks(10_000)));
    let same = Comparison::new(&baseline, &sampled(&stacks(10_000)), false).unwrap();
    let [base, new] = same.main().comparable_stacks();
    assert!(base == new && base["main;[other]"] == 100);

    let grown = Comparison::new(&baseline, &sampled(&stacks(60_000)), false).unwrap();
    let f = grown.main().functions.iter().find(|function| function.name == "f").unwrap();
    assert_eq!(grown.main().call_path(f).unwrap(), ["main", "small"]);
    assert!(Measurement::fit_to_compare([baseline, folded("main 1")]).is_err());
}

/// Above 0 if the frame with this tooltip is red, and below if it is blue.
fn redness(svg: &str, tooltip: &str) -> i32 {
    let (_, rest) = svg.split_once(&format!("<title>{tooltip}")).expect(tooltip);
    let parts = rest.split_once("rgb(").unwrap().1.split([',', ')']).take(3);
    let parts = Vec::from_iter(parts.map(|part| part.parse::<i32>().unwrap()));
    (parts[0] - parts[2]) / 100
}

#[test]
fn an_inlined_helper_is_coloured_only_where_it_grew() {
    let [base, new] = [100_000, 200_000].map(|grown| {
        let stacks = format!("main;a;next {grown}\nmain;b;next 50000");
        let mut side = with(sampled(&stacks), |method| method.exact = true);
        let functions = &mut side.events[0].phases.get_mut("run").unwrap().functions;
        for (name, own) in [("a", grown), ("b", 50_000), ("next", 0)] {
            functions.get_mut(name).unwrap()[Cost::Own as usize] = own.into();
        }
        side
    });
    let [_, _, svg, ..] = diff_files(&Comparison::new(&base, &new, false).unwrap());
    assert_eq!(["next (200,000", "next (50,000"].map(|it| redness(&svg, it)), [1, 0]);
}

#[test]
fn a_graph_colours_the_frames_that_surely_changed_and_no_others() {
    let base = sampled("main;a;f 100000\nmain;b;f 100000\nmain;noisy 100000\nmain;less 100000");
    let new = sampled("main;a;f 200000\nmain;b;f 100000\nmain;noisy 101000\nmain;less 50000");
    let [_, _, svg, ..] = diff_files(&Comparison::new(&base, &new, false).unwrap());
    let redness = |tooltip| redness(&svg, tooltip);
    assert_eq!(
        ["a (", "f (200,000", "less (", "b (", "f (100,000", "noisy ("].map(redness),
        [1, 1, -1, 0, 0, 0]
    );
    assert!(
        svg.contains("; +100,000, +100.00%)</title>") && svg.chars().all(|it| it < '\u{f0000}')
    );
}

#[test]
fn a_baseline_drops_only_small_functions_and_does_not_call_them_added() {
    let run = sampled("main;big \"q\" x 100000000\nmain;tiny 100\nmain;budgeted 100");
    let mut limited = all_functions(&run);
    limited.retain(|key| key.name("instructions") == "budgeted in run");
    let text = run.to_baseline(Some(&limited)).unwrap();
    let baseline = Measurement::parse_baseline(&text.replace('\n', "\r\n"), "b".as_ref()).unwrap();
    let kept: Vec<_> = baseline.events[0].phases["run"].functions.keys().collect();
    assert_eq!(kept, ["big \"q\" x", "budgeted", "main"]);
    let comparison = Comparison::new(&baseline, &run, false).unwrap();
    assert!(
        comparison
            .main()
            .functions
            .iter()
            .all(|f| f.presence == Presence::Both && !f.own.is_significant())
    );
}

#[test]
fn events_are_paired_by_name_and_one_that_a_side_lacks_is_a_warning() {
    let base = of_events([("mmio", "a 1000"), ("call:f", "f 5"), ("instructions", "a 9")]);
    let new = of_events([("instructions", "a 9"), ("mmio", "a 1000\nkick 9000")]);
    let comparison = Comparison::new(&base, &new, false).unwrap();
    let deltas = comparison.events.iter().map(|it| (it.name.as_str(), it.main().total.delta()));
    assert_eq!(Vec::from_iter(deltas), [("instructions", 0), ("mmio", 9000)]);
    assert_eq!(comparison.warnings, ["only one run has the event(s) call:f"]);
    let [markdown, json, ..] = diff_files(&comparison);
    assert!(
        markdown.contains("of `mmio`: +9,000 (+900.00%)\n") && markdown.contains("`kick` (added)"),
        "{markdown}"
    );
    let json: serde_json::Value = serde_json::from_str(&json).unwrap();
    assert_eq!(json["other_events"][0]["phases"][0]["change"], 9000);
}

/// Up to three events, whose names and functions need every kind of quoting.
fn any_measurement() -> impl Strategy<Value = Measurement> {
    let name = r#"[a-c"'\\=#.\[\]é]{1,6}"#;
    let is_stack = |frames: &Vec<String>| frames.len() > 1 || !frames[0].starts_with('#');
    let frames = vec(name, 1..4).prop_filter("a comment", is_stack);
    let stacks = vec((frames, 1..1_u64 << 40), 1..8).prop_map(|stacks| {
        let lines =
            stacks.iter().map(|(frames, weight)| format!("{} {weight}\n", frames.join(";")));
        lines.collect::<String>()
    });
    (btree_map(name, stacks, 1..4), btree_map(name, 0..1_u64 << 63, 0..3)).prop_map(
        |(events, metrics)| {
            let events = events.iter().rev().map(|(name, stacks)| (&**name, &**stacks));
            let metrics = metrics.into_iter().map(|(name, it)| (Key::Metric(name), it.into()));
            Measurement { scalars: metrics.collect(), ..of_events(events) }
        },
    )
}

proptest! {
    #[test]
    fn a_baseline_equals_its_run_however_it_was_saved(run in any_measurement(), line_end in "(\r?\n){1,2}") {
        let text = run.to_baseline(Some(&all_functions(&run))).unwrap();
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, format!("\u{feff}{}", text.replace('\n', &line_end))).unwrap();
        let baseline = Measurement::read(file.path()).unwrap();
        prop_assert_eq!(baseline.to_baseline(Some(&all_functions(&run))).unwrap(), text);

        let comparison = Comparison::new(&baseline, &run, false).unwrap();
        prop_assert_eq!((comparison.events.len(), comparison.scalars.len()), (run.events.len(), run.scalars.len()));
        for PhaseChange { total, functions, .. } in comparison.events.iter().map(EventChange::main) {
            prop_assert!(total.new > 0 && total.delta() == 0 && !functions.is_empty());
            prop_assert!(functions.iter().all(|it| it.own.delta() == 0 && it.total.delta() == 0));
        }
    }

    #[test]
    fn an_edited_baseline_is_compared_or_refused_with_its_name(
        run in any_measurement(),
        edits in vec((any::<prop::sample::Index>(), r#"|[a-z\[\]"=.-]|9223372036854775807"#), 1..4),
        dropped: Option<prop::sample::Index>,
    ) {
        let text = run.to_baseline(Some(&all_functions(&run))).unwrap();
        let mut words: Vec<_> = text.split_inclusive([' ', '\n', '.', ',', '[']).map(String::from).collect();
        for (at, word) in edits {
            let old = at.get_mut(&mut words);
            *old = word + &old[old.len() - 1..];
        }
        let text = words.concat();
        let mut tables: Vec<_> = text.split("\n\n").collect();
        if let Some(at) = dropped {
            tables.remove(at.index(tables.len()));
        }
        let compared = Measurement::parse_baseline(&tables.join("\n\n"), "b.toml".as_ref())
            .and_then(|baseline| Comparison::new(&baseline, &run, false));
        match compared {
            Ok(comparison) => prop_assert!(diff_files(&comparison)[0].starts_with("### run ")),
            Err(error) => {
                let text = error.to_string();
                prop_assert!(text.starts_with("cannot use b.toml: ") || text.contains("different"), "{}", text);
            }
        }
    }
}
