//! Lists the reports of a run folder, each with the function that writes it.

use std::{panic, thread};

use super::run_profiles::RunProfiles;
use super::{
    benchmarks, callgrind, categories, coverage, csv, firefox, markdown, memory, page, perfetto,
    pprof, report, speedscope, timings, window,
};
use crate::query::{Profile, Selection, View};
use crate::run::Run;
use crate::window::Phase;

type ViewWriter = fn(&View) -> String;
type RunWriter = fn(&RunProfiles) -> Vec<u8>;
type OptionalWriter = fn(&Profile) -> Option<Vec<u8>>;

/// The files that exist once for each phase and for the focus: each one's stem, extension and writer.
const VIEW_FILES: [(&str, &str, ViewWriter); 4] = [
    ("stack", "folded", |view| view.folded()),
    ("flamegraph", "svg", |view| view.flame_graph()),
    ("resolve", "stats.json", |view| view.stats_json()),
    ("stack-depth-summary", "csv", |view| view.depth_csv()),
];

pub const PAGE_FILE: &str = "flamegraph.html";
/// Only a run with exact counts and line tables has this file.
const COVERAGE_FILE: &str = "coverage.lcov";

const RUN_FILES: [(&str, RunWriter); 8] = [
    ("window.json", |profiles| window::window_json(profiles).into()),
    ("report.json", |profiles| report::report_json(profiles).into()),
    ("report.md", |profiles| markdown::report(profiles).into()),
    ("hotspots.csv", |profiles| csv::hotspots(profiles.profile).into()),
    ("hotspot_categories.csv", |profiles| categories::csv(profiles.profile).into()),
    ("profile.speedscope.json", |profiles| speedscope::json(profiles.profile)),
    ("profile.pb.gz", pprof::gzipped),
    ("profile.firefox.json", |profiles| firefox::json(profiles.profile)),
];

/// The files that a run has only if it has benchmarks, counted calls, `--memory`, or timed calls, locks or tasks.
const OPTIONAL_FILES: [(&str, OptionalWriter); 11] = [
    ("benchmarks.csv", |profile| benchmarks::csv(profile).map(Vec::from)),
    ("stack.benchmarks.folded", |profile| benchmarks::folded(profile).map(Vec::from)),
    ("flamegraph.benchmarks.svg", |profile| benchmarks::flame_graph(profile).map(Vec::from)),
    ("call-graph.csv", |profile| csv::call_graph(profile).map(Vec::from)),
    ("callgrind.out", |profile| callgrind::text(profile).map(Vec::from)),
    ("calls.csv", |profile| timings::csv::calls(profile).map(Vec::from)),
    ("locks.csv", |profile| timings::csv::locks(profile).map(Vec::from)),
    ("stack-usage.csv", |profile| memory::files::stack_usage(profile).map(Vec::from)),
    ("heap.csv", |profile| memory::files::heap(profile).map(Vec::from)),
    ("leaks.csv", |profile| memory::files::leaks(profile).map(Vec::from)),
    ("profile.perfetto-trace", perfetto::trace),
];

fn view_file(stem: &str, selection: Option<Selection>, ending: &str) -> String {
    match selection {
        Some(selection) => format!("{stem}.{}.{ending}", selection.name()),
        None => format!("{stem}.{ending}"),
    }
}

/// Every name that a report can have.
pub fn report_names() -> Vec<String> {
    let selections = Phase::ALL.map(Selection::Phase).into_iter().chain([Selection::Focus]);
    let per_view = selections.map(Some).chain([None]).flat_map(|selection| {
        VIEW_FILES.map(|(stem, ending, _)| view_file(stem, selection, ending))
    });
    let others = RUN_FILES.map(|it| it.0).into_iter().chain(OPTIONAL_FILES.map(|it| it.0));
    per_view
        .chain(others.chain([PAGE_FILE, COVERAGE_FILE]).map(String::from))
        .chain(memory::files::graph_names())
        .collect()
}

/// Whether only some runs have the report with this name.
pub fn is_optional_report(name: &str) -> bool {
    name == COVERAGE_FILE
        || OPTIONAL_FILES.iter().any(|it| it.0 == name)
        || memory::files::graph_names().any(|it| it == name)
}

/// Makes each report in turn, and hands it to `write` with its file name.
pub fn report_files<E>(
    profile: &Profile,
    run: &Run,
    mut write: impl FnMut(&str, &[u8]) -> Result<(), E>,
) -> Result<(), E> {
    let profiles = RunProfiles { profile, others: &profile.of_other_events(), run };
    // The page and the coverage get threads, as each reads DWARF again, which takes as long as all the
    // other reports.
    thread::scope(|scope| {
        let page = scope.spawn(|| page::page(&profiles));
        let coverage = scope.spawn(|| coverage::lcov(profile));
        view_files(profile, &mut write)?;
        for (name, writer) in OPTIONAL_FILES {
            writer(profile).map_or(Ok(()), |content| write(name, &content))?;
        }
        memory::files::graphs(profile)
            .iter()
            .try_for_each(|(name, svg)| write(name, svg.as_bytes()))?;
        RUN_FILES.into_iter().try_for_each(|(name, writer)| write(name, &writer(&profiles)))?;
        joined(coverage).map_or(Ok(()), |text| write(COVERAGE_FILE, text.as_bytes()))?;
        write(PAGE_FILE, joined(page).as_bytes())
    })
}

fn joined<T>(thread: thread::ScopedJoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|it| panic::resume_unwind(it))
}

fn view_files<E>(
    profile: &Profile,
    mut write: impl FnMut(&str, &[u8]) -> Result<(), E>,
) -> Result<(), E> {
    let main = profile.main_selection();
    let mut views = profile.views();
    if views.iter().all(|view| view.selection != main) {
        views.push(profile.view(main));
    }
    for view in &views {
        for (stem, ending, writer) in VIEW_FILES {
            let content = writer(view);
            if view.selection != Selection::Whole {
                write(&view_file(stem, Some(view.selection), ending), content.as_bytes())?;
            }
            if view.selection == main {
                write(&view_file(stem, None, ending), content.as_bytes())?;
            }
        }
    }
    Ok(())
}
