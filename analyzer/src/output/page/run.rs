//! Builds the page of one run, `flamegraph.html`.

use super::code::{code, listing};
use super::data::{Data, Page, Suite, SuiteRow, Tab};
use super::html::html;
use super::stacks::Nodes;
use super::timed::timed;
use crate::model::Listing;
use crate::output::benchmarks::headings;
use crate::output::categories::Categories;
use crate::output::memory::tables::{Room, tables};
use crate::output::overview::{ignored_note, method_notes, waiting_note};
use crate::output::run_profiles::RunProfiles;
use crate::query::{Profile, Selection, View};
use crate::run::Run;
use crate::support::{grouped, printable};

pub fn page(profiles: &RunProfiles) -> String {
    let (lines, listing) = (profiles.profile.raw().console.0.iter(), listing(profiles));
    html(&Page {
        console: lines.map(|line| (line.number, line.text.clone())).collect(),
        events: profiles
            .events()
            .map(|profile| with_benchmarks(profile, profiles.run, &listing))
            .collect(),
        suite: suite(profiles),
        timed: timed(profiles.profile),
        memory: tables(profiles.profile, Room { rows: 100, frames: 40 }),
        code: code(&listing, profiles.profile),
        summary: None,
    })
}

fn suite(profiles: &RunProfiles) -> Option<Suite> {
    let rows = profiles.events().flat_map(|profile| {
        profile.benchmark_costs().iter().map(|cost| {
            let ([per_unit, unit, total, runs, spread, name], event) =
                (cost.cells(), printable(profile.event_name()).into());
            let ranks = [
                None,
                Some(cost.per_unit),
                None,
                Some(cost.total as f64),
                Some(cost.runs as f64),
                None,
            ];
            let cells = [name, per_unit, unit, total, runs, spread].into_iter().zip(ranks);
            SuiteRow {
                name: cost.name.clone(),
                event,
                cells: cells.map(|(text, rank)| (text, rank, "", None)).collect(),
            }
        })
    });
    let rows = Some(Vec::from_iter(rows)).filter(|rows| !rows.is_empty())?;
    let [_, per, total, runs, spread, name] = headings(profiles.profile);
    Some(Suite {
        headings: [name, "cost", per, total, runs, spread].map(String::from).into(),
        rows,
        ..Suite::default()
    })
}

fn with_benchmarks(profile: &Profile, run: &Run, listing: &Listing) -> Data {
    let mut whole = data(profile, run, listing);
    // The page takes these two from the whole run, since a copy for each benchmark would be large.
    whole.console_line_micros = profile.line_micros();
    let marks = profile.raw().named_marks();
    whole.marks = marks.map(|mark| (printable(&mark.name).into(), mark.moment.micros)).collect();
    whole.add_benchmarks(profile.detailed_benchmarks().iter().map(|it| data(it, run, listing)));
    whole
}

fn data(profile: &Profile, run: &Run, listing: &Listing) -> Data {
    let whole = profile.view(Selection::Whole);
    let mut data = Data {
        event: printable(profile.event_name()).into(),
        title: profile.title(),
        facts: vec![
            profile.settings().arch.name.into(),
            format!("QEMU {}", run.qemu_version),
            format!("{} samples", grouped(whole.sample_count())),
            run.end.description.clone(),
        ],
        warnings: profile.warnings().into(),
        unit: profile.unit().into(),
        is_sampled: !profile.event().samples_everything(),
        main_tab: profile.main_selection().name().into(),
        step_micros: profile.timeline.step_micros,
        benchmark: profile.benchmark_name().unwrap_or_default().into(),
        ..Data::default()
    };
    let switches = profile.task_switches(Selection::Whole);
    data.facts.extend(switches.map(|count| format!("{} task switches", grouped(count))));
    data.facts.extend(ignored_note(profile, |name| printable(name).into()));
    data.facts.extend(waiting_note(&profile.view(profile.main_selection()), |name| {
        printable(name).into()
    }));
    data.facts.extend(method_notes(profile));
    let mut nodes = Nodes::new(profile, listing);
    nodes.add_samples(&mut data, &whole);
    for view in profile.views() {
        nodes.add_counts(&mut data, &view);
        if profile.counted.is_some() {
            nodes.add_counted_stacks(&mut data, &view);
        }
    }
    add_categories(&mut data, profile);
    add_sources(&mut data, profile);
    let others = profile.views().into_iter().filter(|view| view.selection != Selection::Whole);
    data.tabs = [whole].into_iter().chain(others).map(|view| tab(&view)).collect();
    data
}

fn add_sources(data: &mut Data, profile: &Profile) {
    for &(_, file, line, ..) in data.calls.frames.iter().filter(|frame| frame.2 > 0) {
        if let Some(text) = profile.model.quotes().get(&data.calls.files[file as usize], line) {
            data.sources.entry(file).or_default().entry(line).or_insert_with(|| text.into());
        }
    }
}

fn add_categories(data: &mut Data, profile: &Profile) {
    let Categories { names, of_function } = Categories::of(profile);
    data.categories = names.into_iter().map(String::from).collect();
    data.category_of = ((0..).zip(of_function))
        .filter_map(|(function, category)| Some((profile.sites.label(function).into(), category?)))
        .collect();
}

fn tab(view: &View) -> Tab {
    let (name, focus) = (view.selection.name().into(), view.profile.options().focus.as_deref());
    let note = match view.selection {
        Selection::Focus => printable(focus.unwrap_or_default()).into(),
        _ if view.has_counts() => "exact".into(),
        _ => String::new(),
    };
    let span = if let Selection::Phase(_) = view.selection { view.span_micros() } else { None };
    let units = view.units().map(|it| (it.amount, it.singular().into()));
    Tab {
        name,
        total: view.total(),
        note,
        span: span.map(|it| [it.start, it.end]),
        units,
        change: None,
    }
}
