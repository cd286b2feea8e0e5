use qperf_analyzer::internal::compare::Snapshot;

use super::*;
use crate::error::{Error, LimitError};
use crate::job::{Config, Limit};

fn file_with(text: &str) -> tempfile::NamedTempFile {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    file
}

/// A run in which `fs::read` has this cost in each of the events, and `main` has 1,000 more.
/// Its totals can be off by 5.
fn run(events: &[(&str, u64)]) -> Snapshot {
    let mut text = format!("qperf-baseline = 1\nmetrics.kicks = {}\n", events[0].1);
    for (index, (event, cost)) in events.iter().enumerate() {
        let table = if index == 0 { String::new() } else { format!("event.'{event}'.") };
        let total = cost + 1000;
        text += &format!(
            "[{table}method]\narch = 'riscv64'\nevent = '{event}'\nunit = 'calls'\nqemu = '10'\n\
             period = 0\nexact = true\ndeterministic = true\n"
        );
        for phase in ["workload", "run"] {
            text += &format!(
                "[{table}phase.{phase}]\ntotal = {total}\nerror = 5\nfloor = 0\n\
                 functions = {{ main = [1000, 1000, {total}], 'fs::read' = [{cost}, {cost}, {cost}], inlined = [0, 1, 1] }}\n"
            );
        }
    }
    Snapshot::read_baseline(file_with(&text).path()).unwrap()
}

fn limits(keys: &str) -> Vec<Limit> {
    let file = file_with(&format!("limit = [{{ {keys} }}]"));
    Config::read(file.path(), &toml::Table::new()).unwrap().shared.limits
}

/// Judges a run in which `fs::read` grew from 1,000 by this much in `mmio` alone.
fn judge(keys: &str, growth: u64) -> Result<Judged, Error> {
    let base = run(&[("call:f", 1000), ("mmio", 1000)]);
    Judged::new(&base, &run(&[("call:f", 1000), ("mmio", 1000 + growth)]), false, &limits(keys))
}

#[test]
fn each_bound_holds_at_its_value_and_breaks_one_past_it() {
    for (bounds, most) in [
        ("relative = '1%'", 20),
        ("absolute = 30", 30),
        ("max = 2040", 40),
        ("relative = '1%', absolute = 15", 15),
        ("function = 'read', relative = '5%'", 50),
        ("function = 'fs::read', phase = 'run', cost = 'self', max = 1060", 60),
        ("function = 'main', cost = 'total', absolute = 70", 70),
    ] {
        let breaches =
            |growth| judge(&format!("event = 'mmio', {bounds}"), growth).unwrap().breaches();
        assert_eq!((breaches(most).len(), breaches(most + 1).len()), (0, 1), "{bounds}");
    }
}

#[test]
fn a_limit_is_on_the_first_event_unless_it_names_another() {
    assert_eq!(judge("absolute = 10", 500).unwrap().breaches(), [""; 0]);
    assert_eq!(
        judge("event = 'mmio', absolute = 10", 500).unwrap().breaches(),
        ["workload (mmio) is 2,500, +500 (+25.00%); the limit is +10"]
    );
}

#[test]
fn growth_within_the_error_breaks_no_limit_and_a_finer_limit_is_doubted() {
    let judged = |growth| judge("event = 'mmio', absolute = 0", growth).unwrap();
    assert_eq!([10, 11].map(|growth| judged(growth).breaches().len()), [0, 1]);
    assert!(judged(0).comparison.warnings[0].contains("finer than the measurement"));
}

#[test]
fn a_metric_has_no_error() {
    let [base, new] = [7, 8].map(|kicks| run(&[("mmio", kicks)]));
    let judged = Judged::new(&base, &new, false, &limits("metric = 'kicks', absolute = 0"));
    assert_eq!(judged.unwrap().breaches(), ["metric kicks is 8, +1 (+14.29%); the limit is +0"]);
}

#[test]
fn a_limit_on_what_is_not_there_never_passes() {
    let refusal = |keys| judge(&format!("{keys}, max = 9999"), 0).err().unwrap();
    assert!(matches!(refusal("phase = 'boot'"), Error::Limit(LimitError::NoPhase { .. })));
    assert!(matches!(refusal("function = 'inlined'"), Error::Limit(LimitError::NoOwnCost(_))));
    assert!(refusal("function = 'reed'").to_string().ends_with("candidates: fs::read"));
    assert!(refusal("metric = 'kick'").to_string().ends_with("candidates: kicks"));
    assert!(refusal("event = 'wall'").to_string().contains("choose from call:f, mmio"));
}

#[test]
fn without_limits_every_event_is_gated_and_the_baseline_must_have_each() {
    let new = run(&[("call:f", 1000), ("mmio", 2000)]);
    let judge = |base: &[_]| Judged::new(&run(base), &new, false, &on_each_total(&new, 0.1));
    let judged = judge(&[("mmio", 1000), ("call:f", 1000)]).unwrap();
    assert_eq!(Vec::from_iter(judged.judgements.iter().map(|it| it.is_broken)), [false, true]);
    assert!(matches!(judge(&[("call:f", 1000)]), Err(Error::Limit(LimitError::NoEvent { .. }))));
}

#[test]
fn a_run_that_is_not_whole_is_never_judged() {
    let base = run(&[("mmio", 1000)]);
    let new = Snapshot { flaw: Some("it was cut".into()), ..run(&[("mmio", 1)]) };
    let judged = Judged::new(&base, &new, false, &limits("absolute = 0"));
    assert!(matches!(judged, Err(Error::Limit(LimitError::Flawed(_)))));
}
