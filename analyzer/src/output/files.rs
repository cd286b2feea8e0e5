//! The list of a run folder's reports, each with its writer.

use std::{panic, thread};

use super::subject::Subject;
use super::{
    categories, firefox, hotspots, markdown, page, perfetto, pprof, report, speedscope, timings,
};
use crate::query::{Profile, Selection, View};
use crate::run::Run;
use crate::window::Phase;

type ViewWriter = fn(&View) -> String;
type RunWriter = fn(&Subject) -> Vec<u8>;
type OptionalWriter = fn(&Profile) -> Option<Vec<u8>>;

/// The stem, the ending and the writer of each file that exists once for each view.
const VIEW_FILES: [(&str, &str, ViewWriter); 4] = [
    ("stack", "folded", |view| view.folded()),
    ("flamegraph", "svg", |view| view.flame_graph()),
    ("resolve", "stats.json", |view| view.stats_json()),
    ("stack-depth-summary", "csv", |view| view.depth_csv()),
];

pub const PAGE_FILE: &str = "flamegraph.html";

const RUN_FILES: [(&str, RunWriter); 8] = [
    ("window.json", |subject| report::window_json(subject).into()),
    ("report.json", |subject| report::report_json(subject).into()),
    ("report.md", |subject| markdown::report(subject).into()),
    ("hotspots.csv", |subject| hotspots::csv(subject.profile).into()),
    ("hotspot_categories.csv", |subject| categories::csv(subject.profile).into()),
    ("profile.speedscope.json", |subject| speedscope::json(subject.profile)),
    ("profile.pb.gz", pprof::gzipped),
    ("profile.firefox.json", |subject| firefox::json(subject.profile)),
];

/// Only a run that timed something has these.
const TIMED_FILES: [(&str, OptionalWriter); 3] = [
    ("calls.csv", |profile| timings::csv::calls(profile).map(Vec::from)),
    ("locks.csv", |profile| timings::csv::locks(profile).map(Vec::from)),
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
    let selections = Phase::ALL
        .map(Selection::Phase)
        .into_iter()
        .chain([Selection::Focus])
        .map(Some)
        .chain([None]);
    let per_view = selections.flat_map(|selection| {
        VIEW_FILES.map(|(stem, ending, _)| view_file(stem, selection, ending))
    });
    let others = RUN_FILES.map(|it| it.0).into_iter().chain(TIMED_FILES.map(|it| it.0));
    per_view.chain(others.chain([PAGE_FILE]).map(String::from)).collect()
}

/// Whether only a run that timed something has the report with this name.
pub fn is_timed_report(name: &str) -> bool {
    TIMED_FILES.iter().any(|it| it.0 == name)
}

/// Makes each report in turn, and hands it to `write` with its file name.
pub fn report_files<E>(
    profile: &Profile,
    run: &Run,
    mut write: impl FnMut(&str, &[u8]) -> Result<(), E>,
) -> Result<(), E> {
    let subject = Subject { profile, others: &profile.of_other_events(), run };
    // The page reads debug information again, which takes about as long as all the other reports.
    thread::scope(|scope| {
        let page = scope.spawn(|| page::page(&subject));
        files_beside_page(&subject, &mut write)?;
        write(PAGE_FILE, page.join().unwrap_or_else(|it| panic::resume_unwind(it)).as_bytes())
    })
}

fn files_beside_page<E>(
    subject: &Subject,
    mut write: impl FnMut(&str, &[u8]) -> Result<(), E>,
) -> Result<(), E> {
    let profile = subject.profile;
    let main = profile.main_selection();
    let mut views = profile.views();
    if views.iter().all(|view| view.selection != main) {
        views.push(profile.view(main));
    }
    for view in &views {
        for (stem, ending, writer) in VIEW_FILES {
            let content = writer(view);
            let suffixed = (view.selection != Selection::Whole).then_some(Some(view.selection));
            for selection in suffixed.into_iter().chain((view.selection == main).then_some(None)) {
                write(&view_file(stem, selection, ending), content.as_bytes())?;
            }
        }
    }
    for (name, writer) in TIMED_FILES {
        writer(profile).map_or(Ok(()), |content| write(name, &content))?;
    }
    RUN_FILES.into_iter().try_for_each(|(name, writer)| write(name, &writer(subject)))
}
