//! The gate's rules, on measurements that are written out as baselines.

use qperf_analyzer::internal::compare::{Flaw, Measurement};
use qperf_analyzer::internal::run::{GuestEnd, Trigger};

use super::trials::{Standing, trials};
use super::*;
use crate::error::Class::{self, Failure as CannotJudge, GuestFailed, Regression};
use crate::job::{Config, Limit};

fn file_with(text: &str) -> tempfile::NamedTempFile {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    file
}

/// An exact run of `instructions` and `mmio`, in which the latter never changes.
#[derive(Clone, Copy)]
struct Run {
    /// The cost of `fs::read`, which is also the metric `kicks`.
    read: u64,
    wait: u64,
    /// The most by which late phase boundaries moved a count.
    error: u64,
    /// Above zero, the run has five schedules, between which `wait` has this deviation.
    deviation: u64,
}

const BASE: Run = Run { read: 10_000, wait: 10_000, error: 0, deviation: 0 };

impl Run {
    fn grown(self, by: i64) -> Self {
        Self { read: self.read.saturating_add_signed(by), ..self }
    }

    fn measured(self) -> Measurement {
        let mut text = format!(
            "qperf-baseline = 2\nmetrics.kicks = {}\n[conditions]\nstart.by = 'hook'\nstop.by = 'hook'\n\
             filters = []\nvcpus = 1\nstacks = ''\nmachine = ''\nend.status = 0\n",
            self.read
        );
        let schedules = if self.deviation > 0 { 5 } else { 1 };
        for (table, event, run) in [("", "instructions", self), ("event.mmio.", "mmio", BASE)] {
            let (Self { read, wait, error, deviation }, total) = (run, run.read + run.wait);
            text += &format!(
                "[{table}method]\narch = 'riscv64'\nevent = '{event}'\nunit = 'calls'\nqemu = '10.0.2'\n\
                 period = 0\nexact = true\ndeterministic = true\nschedules = {schedules}\n"
            );
            for phase in ["workload", "post", "run"] {
                text += &format!(
                    "[{table}phase.{phase}]\ntotal = {total}\nerror = {error}\nfloor = 0\ndeviation = {deviation}\n\
                     deviations.wait = [{deviation}, {deviation}, {deviation}]\n\
                     functions = {{ wait = [{wait}, {wait}, {total}], 'fs::read' = [{read}, {read}, {read}], inlined = [0, 1, 1] }}\n"
                );
            }
        }
        Measurement::read_baseline(file_with(&text).path()).unwrap()
    }
}

fn config(text: &str) -> Config {
    Config::read_for_gate(file_with(text).path()).unwrap()
}

/// `tables` has the keys of each limit in braces.
fn limits(tables: &str) -> Vec<Limit> {
    config(&format!("limit = [{tables}]")).shared.limits
}

fn assess(base: Run, new: Run, tables: &str) -> Assessment {
    Assessment::new(Some(&base.measured()), &new.measured(), Terms::Baseline(&limits(tables)))
}

fn verdict(growth: i64, tables: &str) -> Option<Class> {
    assess(BASE, BASE.grown(growth), tables).verdict()
}

#[test]
fn each_bound_holds_at_its_value_and_breaks_one_past_it() {
    for (bounds, most) in [
        ("relative = '1%'", 200),
        ("absolute = 30", 30),
        ("max = 20_040", 40),
        ("relative = '1%', absolute = 15", 15),
        ("shrink = '1%'", -200),
        ("min = 19_000", -1000),
        ("function = 'read', relative = '5%'", 500),
        ("function = 'fs::read', phase = 'run', cost = 'self', max = 10_060", 60),
        ("function = 'wait', cost = 'total', absolute = 70", 70),
        ("metric = 'kicks', absolute = 3", 3_i64),
    ] {
        let tables = format!("{{ {bounds} }}, {{ relative = '10%' }}");
        let verdicts = [most, most + most.signum()].map(|growth| verdict(growth, &tables));
        assert_eq!(verdicts, [None, Some(Regression)], "{bounds}");
    }
}

#[test]
fn the_total_is_held_unless_a_limit_bounds_its_growth() {
    for tables in [
        "",
        "{ shrink = '20%' }",
        "{ event = 'mmio', absolute = 0 }",
        "{ phase = 'run', relative = '9%' }",
    ] {
        assert_eq!(
            [verdict(20, tables), verdict(21, tables)],
            [None, Some(Regression)],
            "{tables}"
        );
    }
    for tables in
        ["{ relative = '9%' }", "{ max = 30_000 }", "{ phase = 'workload', absolute = 99 }"]
    {
        assert_eq!(verdict(21, tables), None, "{tables}");
    }
}

#[test]
fn a_pass_needs_the_whole_error_to_fit_beneath_the_limit() {
    let base = Run { error: 5, ..BASE };
    let verdict = |growth, most| {
        assess(base, base.grown(growth), &format!("{{ absolute = {most} }}")).verdict()
    };
    assert_eq!(
        [10, 11, 20, 21].map(|it| verdict(it, 20)),
        [None, Some(CannotJudge), Some(CannotJudge), Some(Regression)]
    );
    assert_eq!(
        [-10, 0, 10, 11].map(|it| verdict(it, 0)),
        [None, None, Some(CannotJudge), Some(Regression)]
    );
}

#[test]
fn steady_functions_show_growth_that_the_totals_spread_hides() {
    let base = Run { wait: 500_000, deviation: 30_000, ..BASE };
    let ruling = |growth, wait| {
        assess(base, Run { wait, ..base.grown(growth) }, "").judgements.remove(0).ruling
    };
    assert_eq!(
        [ruling(5000, 470_000), ruling(5000, 530_000)],
        [const { Ruling::BrokenByFunctions(5000) }; 2]
    );
    assert_eq!(ruling(0, 510_000), Ruling::TooCoarse);
    // The same figures need no error, and work that surely saves more waiting than it costs is a gain.
    assert_eq!([ruling(0, 500_000), ruling(5000, 420_000)], [const { Ruling::Holds }; 2]);
}

#[test]
fn a_fall_of_over_half_needs_accepting_or_a_floor_of_its_own() {
    let base = Run { read: 30_000, ..BASE };
    let fall = |by: i64, tables| assess(base, base.grown(-by), tables);
    assert_eq!([fall(20_000, "").verdict(), fall(20_001, "").verdict()], [None, Some(CannotJudge)]);
    assert_eq!(fall(20_001, "{ shrink = '60%' }").verdict(), None);
    assert_eq!(Assessment { is_accepted: true, ..fall(20_001, "") }.verdict(), None);
}

#[test]
fn work_that_grows_inside_a_wait_does_not_pass() {
    let ruling =
        |wait| assess(BASE, Run { wait, ..BASE.grown(3000) }, "").judgements.remove(0).ruling;
    assert!(matches!(ruling(7002), Ruling::Masked(function) if function.name == "wait"));
    assert_eq!([ruling(6000), ruling(0)], [const { Ruling::Holds }; 2]);
}

#[test]
fn a_limit_on_what_is_not_there_never_passes() {
    let finding = |keys| {
        let mut assessment = assess(BASE, BASE, &format!("{{ {keys}, max = 99_999 }}"));
        assessment.is_accepted = true;
        assert_eq!(assessment.verdict(), Some(CannotJudge));
        assessment.findings.remove(0)
    };
    assert!(matches!(finding("phase = 'boot'"), Finding::Missing { .. }));
    assert!(matches!(finding("function = 'inlined'"), Finding::NoOwnCost(_)));
    assert!(
        matches!(finding("function = 'reed'"), Finding::Missing { near, .. } if near == ["fs::read"])
    );
    assert!(
        matches!(finding("metric = 'kick'"), Finding::Missing { near, .. } if near == ["metric kicks"])
    );
    assert!(matches!(finding("event = 'wall'"), Finding::Failed(_)));

    let lacking = BASE.measured().only("instructions").unwrap();
    let verdict = |terms| Assessment::new(Some(&lacking), &BASE.measured(), terms).verdict();
    assert_eq!(
        [verdict(Terms::Baseline(&[])), verdict(Terms::Commit(&[], None))],
        [Some(CannotJudge), None]
    );
}

#[test]
fn the_bases_limits_hold_unless_they_are_accepted_and_the_changes_own_maximum_always_does() {
    let verdicts = |earlier, today, growth| {
        let (earlier, today) = (limits(earlier), limits(today));
        let terms = Terms::Commit(&today, Some(&earlier));
        let assessment =
            Assessment::new(Some(&BASE.measured()), &BASE.grown(growth).measured(), terms);
        [assessment.verdict(), Assessment { is_accepted: true, ..assessment }.verdict()]
    };
    assert_eq!(verdicts("", "{ relative = '50%' }", 0), [None, None]);
    assert_eq!(verdicts("", "{ relative = '50%' }", 100), [Some(Regression), None]);
    assert_eq!(verdicts("{ max = 20_000 }", "{ max = 30_000 }", 100), [Some(Regression), None]);
    assert_eq!(verdicts("{ max = 20_000 }", "{ max = 20_000 }", 100), [Some(Regression); 2]);
    assert_eq!(verdicts("{ metric = 'gone', max = 1 }", "", 0), [Some(CannotJudge), None]);
}

#[test]
fn every_run_of_each_side_must_end_well() {
    type Fault = fn(&mut qperf_analyzer::internal::compare::Outcome);
    let faults: [(Fault, _); 8] = [
        (|run| run.conditions.as_mut().unwrap().end = GuestEnd::Status(1), GuestFailed),
        (|run| run.conditions.as_mut().unwrap().end = GuestEnd::Reset, GuestFailed),
        (|run| run.conditions.as_mut().unwrap().end = GuestEnd::Running, GuestFailed),
        (|run| run.conditions.as_mut().unwrap().rebooted = true, GuestFailed),
        (|run| run.conditions.as_mut().unwrap().stop = None, GuestFailed),
        (|run| run.flaws.push(Flaw::Truncated("it hung".into())), GuestFailed),
        (|run| run.flaws.push(Flaw::Incomplete), CannotJudge),
        (|run| run.flaws.push(Flaw::DoubledMetric("kicks".into())), CannotJudge),
    ];
    for (index, (add_fault, class)) in faults.into_iter().enumerate() {
        let (sound, mut faulty) = (BASE.measured(), BASE.measured());
        faulty.runs = vec![faulty.runs[0].clone(); 10];
        add_fault(&mut faulty.runs[3]);
        let verdict = |base, new, is_accepted| {
            Assessment { is_accepted, ..Assessment::new(base, new, Terms::Baseline(&[])) }.verdict()
        };
        assert_eq!(
            [verdict(Some(&sound), &faulty, true), verdict(None, &faulty, true)],
            [Some(class); 2],
            "{index}"
        );
        assert_eq!(
            [false, true].map(|it| verdict(Some(&faulty), &sound, it)),
            [Some(CannotJudge), None],
            "{index}"
        );
    }
}

#[test]
fn sides_that_were_measured_otherwise_are_not_compared_unless_they_agree_on_another_qemu() {
    let verdict = |growth, alter: fn(&mut Measurement)| {
        let mut new = BASE.grown(growth).measured();
        alter(&mut new);
        Assessment::new(Some(&BASE.measured()), &new, Terms::Baseline(&[])).verdict()
    };
    let marker = |run: &mut Measurement| {
        run.runs[0].conditions.as_mut().unwrap().start = Some(Trigger::Marker("GO".into()))
    };
    assert_eq!([verdict(0, marker), verdict(999, marker)], [Some(CannotJudge); 2]);
    let newer =
        |run: &mut Measurement| run.events[0].method.as_mut().unwrap().qemu = "11.1.0".into();
    assert_eq!(
        [verdict(0, newer), verdict(1, newer), verdict(999, newer)],
        [None, Some(CannotJudge), Some(CannotJudge)]
    );
    assert_eq!(
        verdict(1, |run| run.events[0].method.as_mut().unwrap().qemu = "10.0.7".into()),
        None
    );
}

#[test]
fn a_case_that_the_change_renames_alters_or_drops_is_still_tried_as_the_base_has_it() {
    let earlier = config("[case.a]\nelf = 'k'\nstart-marker = 'A'\n[case.z]\nelf = 'z'");
    let tried = |today: &str, accepted: &[&str]| {
        let (today, accepted) =
            (config(today), Vec::from_iter(accepted.iter().map(|&it| it.into())));
        let trials =
            trials([&earlier, &today], &Vec::from_iter(&today.cases), &accepted, true).unwrap();
        Vec::from_iter(trials.into_iter().map(|it| (it.case.name, it.standing, it.base.is_some())))
    };
    use Standing::{Dropped, Established, Proposed};
    let (z, same) = ("\n[case.z]\nelf = 'z'", ("z".to_owned(), Established, true));
    let renamed = format!("[case.b]\nelf = 'new'\nstart-marker = 'A'\ntimeout = 9{z}");
    assert_eq!(tried(&renamed, &[]), [("b".into(), Established, true), same.clone()]);
    let narrowed = format!("[case.a]\nelf = 'k'\nstart-marker = 'B'{z}");
    let proposed = ("a".to_owned(), Proposed, true);
    assert_eq!(
        tried(&narrowed, &[]),
        [proposed.clone(), ("a@before".into(), Dropped, true), same.clone()]
    );
    assert_eq!(tried(&narrowed, &["a"]), [proposed, same.clone()]);
    assert_eq!(tried(z, &[]), [same.clone(), ("a".into(), Dropped, true)]);
    assert_eq!(tried(z, &["a"]), [same]);
}
