//! The rules for the same work, on call graphs that are written out.

use super::clock::Clock;
use super::figures::{Calls, Counts, Function, ROOTS, Work};
use super::rates::rates;
use super::{Surroundings, WorkChange};

/// By how much the schedule scales the entries of `sleep` in each run, in percent.
const SCHEDULES: [[f64; 5]; 2] =
    [[90.0, 104.0, 111.0, 95.0, 100.0], [108.0, 93.0, 99.0, 115.0, 97.0]];

/// A function's name, the digest of its code, and its calls to `(callee, calls, work of each call)`.
/// What a call's work leaves over after the callee's own calls is the callee's own work.
type Caller<'a> = (&'a str, u32, Vec<(&'a str, f64, f64)>);

fn run(callers: &[Caller]) -> Work {
    let (mut work, one) = (Work { runs: 1, ..Work::default() }, |value| Counts::of([value]));
    for (name, code, calls) in callers {
        work.functions.entry((*name).into()).or_default().code = *code;
        for (line, &(callee, count, each)) in (0..).zip(calls) {
            let function: &mut Function = work.functions.entry(callee.into()).or_default();
            function.entries.add(&one(count), 1.0);
            function.own.add(&one(count * each), 1.0);
            let calls = Calls { sites: 1, count: one(count), work: one(count * each) };
            let caller = work.functions.get_mut(*name).unwrap();
            caller.own.add(&calls.work, -1.0);
            work.total.add(&calls.work, f64::from(*name == ROOTS));
            caller.callees.entry(callee.into()).or_default().insert(line, calls);
        }
    }
    work
}

fn together(runs: impl IntoIterator<Item = Work>) -> Work {
    let add = |mut all: Work, next| {
        all.add(next);
        all
    };
    runs.into_iter().reduce(add).unwrap()
}

/// Five runs of each side. Beside the `callers`, each has work that varies by a tenth of the whole.
fn compare(callers: [&[Caller]; 2]) -> WorkChange {
    let sides = [0, 1].map(|side| {
        together(SCHEDULES[side].map(|percent| {
            let sleeps = (ROOTS, 0, vec![("sleep", 10.0 * percent, 1000.0)]);
            run(&[&[sleeps], callers[side]].concat())
        }))
    });
    WorkChange::new(sides.each_ref(), &Surroundings::default())
}

fn blamed(change: &WorkChange) -> Vec<(&str, Option<&str>)> {
    change.causes.iter().map(|it| (&*it.function, it.callee.as_deref())).collect()
}

#[test]
fn cheap_added_calls_cost_what_they_cost_and_do_not_make_their_callee_faster() {
    let root = |each| (ROOTS, 0, vec![("write", 100.0, each)]);
    let base = [root(1010.0), ("write", 1, vec![("copy", 100.0, 1000.0)])];
    let new = [root(1030.0), ("write", 2, vec![("copy", 100.0, 1000.0), ("copy", 100.0, 20.0)])];
    let change = compare([&base, &new]);
    assert_eq!((change.work.delta(), change.work.error), (2000, 0));
    assert_eq!(blamed(&change), [("write", Some("copy"))]);
}

#[test]
fn one_cheap_entry_less_is_no_slowdown_of_the_others() {
    let side = |cheap: f64| {
        let entries = vec![("write", 100.0, 1010.0), ("write", cheap, 10.0)];
        [(ROOTS, 0, entries), ("write", 1, vec![("commit", 100.0, 1000.0)])]
    };
    let change = compare([&side(3.0), &side(2.0)]);
    assert!(change.work.delta() <= 0 && change.work.error == 0, "{:?}", change.work);
    assert!(!blamed(&change).contains(&("write", Some("commit"))));
}

#[test]
fn a_renamed_function_is_compared_with_itself() {
    let side = |name, code, each: f64| {
        [
            (ROOTS, 0, vec![("main", 10.0, each + 5.0)]),
            ("main", 1, vec![(name, 10.0, each)]),
            (name, code, vec![]),
        ]
    };
    let renamed = compare([&side("old", 7, 900.0), &side("new", 7, 900.0)]);
    assert_eq!((renamed.work.delta(), renamed.has_edits, blamed(&renamed)), (0, false, vec![]));
    let slower = compare([&side("old", 7, 900.0), &side("new", 8, 950.0)]);
    assert_eq!((slower.work.delta(), slower.of_edits), (500, 500));
}

#[test]
fn a_pass_names_the_rate_that_varies_most_and_growth_beyond_all_spread_is_never_missed() {
    let quiet = compare([&[], &[]]);
    let (size, function) = quiet.blind_spot.unwrap();
    assert!(quiet.work.delta() == 0 && function == ROOTS && (100_000..500_000).contains(&size));
    let grown = compare([&[], &[(ROOTS, 0, vec![("sleep", 1000.0, 1000.0)])]]);
    assert!((900_000..1_100_000).contains(&grown.work.delta()), "{:?}", grown.work);
}

#[test]
fn stored_work_comes_back_as_it_was() {
    let callees = vec![("large", 10.0, 1e6), ("small", 3.0, 7.0)];
    let whole =
        run(&[(ROOTS, 0, vec![("main", 1.0, 1.1e7)]), ("main", 1, callees), ("small", 2, vec![])]);
    let stored: Work = toml::from_str(&toml::to_string(&whole).unwrap()).unwrap();
    assert_eq!(stored, whole);
}

#[test]
fn a_steady_count_has_not_changed_however_its_functions_entries_vary() {
    let side = |entries: [f64; 3]| {
        together(entries.map(|entries| {
            let prints = (ROOTS, 0, vec![("print", entries, 5000.0)]);
            run(&[prints, ("print", 1, vec![("flush", 12.0, 1e5)])])
        }))
    };
    let sides = [[990.0, 1000.0, 1020.0], [970.0, 1000.0, 985.0]].map(side);
    let clock = Clock::new(sides.each_ref(), &Surroundings::default());
    let rates = rates(sides.each_ref(), &clock);
    let flushes = rates.iter().find(|it| it.callee.as_deref() == Some("flush")).unwrap();
    assert_eq!((flushes.change, flushes.error), (0.0, 0.0));
}

#[test]
fn a_loop_is_paced_only_if_a_slower_processor_loses_rounds_that_matter() {
    let with_loop = |entries: f64, rounds: f64, round: f64| {
        let calls = vec![("rest", 1.0, 1e6), ("loop", entries, rounds * round / entries)];
        let mut work = run(&[(ROOTS, 0, calls)]);
        work.functions.get_mut("loop").unwrap().rounds = Counts::of([rounds]);
        work
    };
    let tested = |mut usual: Work, slower: Work| {
        usual.find_paced(&slower);
        let clock = Clock::new([&usual, &usual], &Surroundings::default());
        (clock.paced.contains("loop"), clock.sets_length())
    };
    assert_eq!(tested(with_loop(1.0, 1000.0, 1e4), with_loop(1.0, 500.0, 1e4)), (true, true));
    assert_eq!(tested(with_loop(1.0, 1000.0, 10.0), with_loop(1.0, 500.0, 10.0)), (true, false));
    // These are a short string's copy, and a queue that is emptied in smaller batches.
    assert_eq!(tested(with_loop(1.0, 4.0, 10.0), with_loop(1.0, 2.0, 10.0)), (false, false));
    assert_eq!(tested(with_loop(10.0, 1000.0, 1e4), with_loop(20.0, 1000.0, 1e4)), (false, false));
}

#[test]
fn rounds_that_several_tasks_lose_are_in_doubt_although_the_total_grew() {
    let side = |rounds: f64, round: f64| {
        let tasks = ["send", "receive"];
        let mut work = run(&[(ROOTS, 0, tasks.map(|it| (it, 1.0, rounds * round)).to_vec())]);
        for task in tasks {
            work.functions.get_mut(task).unwrap().rounds = Counts::of([rounds]);
        }
        work
    };
    let doubt = |rounds, round| {
        let sides = [side(1000.0, 1000.0), side(rounds, round)];
        let change = WorkChange::new(sides.each_ref(), &Surroundings::default());
        change.change_of_pace.map(|it| (it.cost, it.is_balanced))
    };
    assert_eq!(doubt(992.0, 1010.0), Some((16_160, true)));
    assert_eq!(doubt(996.0, 1010.0), Some((8080, false)));
    assert_eq!(doubt(1100.0, 1000.0), None);
}
