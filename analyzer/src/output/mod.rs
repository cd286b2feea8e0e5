//! One writer for each kind of output, and the list of a run folder's reports.

mod categories;
mod firefox;
mod flamegraph;
mod folded;
mod hotspots;
mod markdown;
pub(crate) mod page;
mod pprof;
mod report;
mod speedscope;
mod stats;
mod terminal;
mod text;

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::run::Run;
use crate::{Error, Phase, Profile, Selection, View};
pub(crate) use flamegraph::render as render_flame_graph;
pub(crate) use folded::folded_name;
pub use markdown::{code, prose};
pub use terminal::{hottest_table, terminal_summary};
pub use text::{call_tree, dtrace_stacks};

/// The units that other viewers know how to scale. To them any other is a plain count.
const MEASURED_UNITS: [&str; 2] = ["nanoseconds", "bytes"];

type ViewWriter = fn(&View) -> String;
type RunWriter = fn(&Profile, &Run) -> Vec<u8>;

/// The stem, the ending and the writer of each file that exists once for each view.
const VIEW_FILES: [(&str, &str, ViewWriter); 4] = [
    ("stack", "folded", |view| view.folded()),
    ("flamegraph", "svg", |view| view.flame_graph()),
    ("resolve", "stats.json", |view| view.stats_json()),
    ("stack-depth-summary", "csv", |view| view.depth_csv()),
];

const RUN_FILES: [(&str, RunWriter); 9] = [
    ("flamegraph.html", |profile, run| page::page(profile, run).into()),
    ("window.json", |profile, run| report::window_json(profile, run).into()),
    ("report.json", |profile, run| report::report_json(profile, run).into()),
    ("report.md", |profile, run| markdown::report(profile, run).into()),
    ("hotspots.csv", |profile, _| hotspots::csv(profile).into()),
    ("hotspot_categories.csv", |profile, _| categories::csv(profile).into()),
    ("profile.speedscope.json", |profile, _| speedscope::json(profile)),
    ("profile.pb.gz", |profile, _| pprof::gzipped(profile)),
    ("profile.firefox.json", |profile, _| firefox::json(profile)),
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
    per_view.chain(RUN_FILES.map(|(name, _)| name.to_owned())).collect()
}

/// Makes each report in turn, and hands it to `write` with its file name.
pub fn report_files<E>(
    profile: &Profile,
    run: &Run,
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
            let suffixed = (view.selection != Selection::Whole).then_some(Some(view.selection));
            for selection in suffixed.into_iter().chain((view.selection == main).then_some(None)) {
                write(&view_file(stem, selection, ending), content.as_bytes())?;
            }
        }
    }
    RUN_FILES.into_iter().try_for_each(|(name, writer)| write(name, &writer(profile, run)))
}

/// A reader sees the old file or the new one, never a part.
pub fn write_atomically(path: &Path, content: impl AsRef<[u8]>) -> Result<(), Error> {
    let write = || {
        // A device, a pipe or a link must be written through, not replaced.
        if path.symlink_metadata().is_ok_and(|metadata| !metadata.is_file()) {
            return std::fs::write(path, content);
        }
        let folder = path.parent().unwrap_or(Path::new("."));
        let permissions = std::fs::Permissions::from_mode(0o666);
        let mut file = tempfile::Builder::new()
            .prefix(".qperf-")
            .permissions(permissions)
            .tempfile_in(folder)?;
        file.as_file_mut().write_all(content.as_ref())?;
        file.persist(path).map(drop).map_err(|error| error.error)
    };
    write().map_err(|reason| Error::Write { path: path.into(), reason })
}

pub fn json(value: &impl serde::Serialize) -> String {
    serde_json::to_string_pretty(value).expect("plain data with text keys") + "\n"
}

fn lane_name(cpu: Option<u32>) -> String {
    cpu.map_or("unknown cpu".into(), |cpu| format!("cpu {cpu}"))
}

/// Zero if the whole is.
pub(crate) fn percent(part: u64, whole: u64) -> f64 {
    if whole == 0 { 0.0 } else { (part as f64 * 1e6 / whole as f64).round() / 1e4 }
}

/// With commas between thousands.
pub fn grouped(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}
