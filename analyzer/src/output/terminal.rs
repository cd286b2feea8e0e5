//! Writes the summary that the terminal shows at the end of a run.

use itertools::Itertools;
use qperf_format::event::EventKind;

use super::overview::{Overview, floor_note, ignored_note, method_notes, unit_note, waiting_note};
use super::run_profiles::own_warnings;
use super::{benchmarks, memory, timings};
use crate::model::SiteId;
use crate::query::{Neighbour, Profile, Selection, View};
use crate::support::{columns, duration, grouped, heaviest_first, percent, printable, share};

pub fn terminal_summary(profile: &Profile) -> String {
    let mut text = benchmarks::terminal(profile);
    let width = profile.views().iter().map(|it| it.label().chars().count() + 1).fold(9, usize::max);
    text += &format!("{:<width$}{:>16}{:>8}{:>11}\n", "phase", profile.unit(), "share", "samples");
    for view in profile.views() {
        let (name, Overview { percent, total, samples, exact, .. }) =
            (view.label(), Overview::of(&view));
        let note = if exact { "  exact" } else { "" };
        let (total, samples) = (grouped(total), grouped(samples));
        text += &format!("{name:<width$}{total:>16}{percent:>7.1}%{samples:>11}{note}\n");
    }
    text.extend(ignored_note(profile, |name| printable(name).into()).map(|note| note + "\n"));
    let main = profile.view(profile.main_selection());
    text.extend(unit_note(&main, str::to_owned).map(|note| note + "\n"));
    text.extend(waiting_note(&main, |name| printable(name).into()).map(|note| note + "\n"));
    text.extend(method_notes(profile).into_iter().map(|note| note + "\n"));
    text.extend(floor_note(&main).map(|note| note + "\n"));
    text + "\n"
        + &function_tables(profile)
        + &timings::terminal::tables(profile)
        + &other_events_table(profile)
        + &memory::tables::terminal(profile)
}

/// Tables of the focus if the focus has stacks, and otherwise of the main phase.
fn function_tables(profile: &Profile) -> String {
    let focus = profile.view(Selection::Focus);
    if focus.weights().next().is_none() {
        let main = profile.view(profile.main_selection());
        return hottest_table(&main) + &callers_table(&main);
    }
    let is_focused = profile.sites.focused(profile.options().focus.as_deref());
    let sleeps = (profile.event().kind == EventKind::OffCpu).then(|| sleeps_table(&focus));
    hottest_table(&focus)
        + &neighbour_tables(&focus, &is_focused, "the focus")
        + &sleeps.unwrap_or_default()
}

/// The callers and the callees of the chosen functions, which `subject` names.
pub(super) fn neighbour_tables(view: &View, is_chosen: &[bool], subject: &str) -> String {
    let ([callers, callees], whole) =
        (view.callers_and_callees(is_chosen), view.weight_of_stacks());
    let how = if view.has_exact_stacks() { "counted" } else { "sampled" };
    let table = |title: &str, neighbours: Vec<Neighbour>| {
        let (top, title) =
            (neighbours.iter().take(view.profile.options().top), format!("{title} of {subject}"));
        let rows = top.map(|it| {
            [
                grouped(it.weight),
                share(it.weight, whole),
                it.calls.map(grouped).unwrap_or_default(),
                it.name.into(),
            ]
        });
        match view.has_calls() {
            true => columns([how, "share", "calls", &title], rows),
            false => columns(
                [how, "share", &title],
                rows.map(|[weight, share, _, name]| [weight, share, name]),
            ),
        }
    };
    table("callers", callers) + &table("callees", callees)
}

/// The heading and the rows, or nothing if there are no rows.
fn with_heading(heading: String, rows: impl Iterator<Item = String>) -> String {
    let rows = String::from_iter(rows);
    if rows.is_empty() { rows } else { heading + &rows }
}

pub fn hottest_table(view: &View) -> String {
    let Overview { name, total: whole, hottest, units, .. } = Overview::of(view);
    let per_unit = units.as_ref().map(|it| format!("  per {}", it.singular())).unwrap_or_default();
    let cost_of =
        |own| units.as_ref().map(|it| format!("  {}", it.text_of(own))).unwrap_or_default();
    let unit_width =
        hottest.iter().map(|it| cost_of(it.own).len()).fold(per_unit.chars().count(), usize::max);
    let width = if hottest.iter().any(|function| function.waiting > 0) { 9 } else { 0 };
    let rows = hottest.iter().map(|function| {
        let [own, total] = [function.own, function.total].map(|cost| percent(cost, whole));
        let waiting = Some(function.waiting).filter(|&it| it > 0).map(|it| share(it, whole));
        format!(
            "{own:>6.1}%{:>unit_width$}{total:>7.1}%{:>width$}  {}\n",
            cost_of(function.own),
            waiting.unwrap_or_default(),
            function.name
        )
    });
    let waiting = if width > 0 { "waiting" } else { "" };
    with_heading(
        format!(
            "{:>7}{per_unit:>unit_width$}{:>8}{waiting:>width$}  hottest in the {name}\n",
            "own", "total"
        ),
        rows,
    )
}

/// Lists the callers of the innermost frame, for events such as `call:FN` where that frame says little.
fn callers_table(view: &View) -> String {
    let profile = view.profile;
    if profile.event().kind == EventKind::OffCpu {
        return sleeps_table(view);
    } else if !profile.event().kind.is_discrete() {
        return String::new();
    }
    let callers = view.samples.iter().filter_map(|(key, amount)| {
        let [.., caller, _] = *profile.sites_of(key.stack) else { return None };
        Some((function_at(profile, caller), amount.weight))
    });
    let whole = view.total();
    let top = heaviest_first(callers).into_iter().take(profile.options().top);
    let rows = top.map(|(name, weight)| format!("{:>15}  {name}\n", share(weight, whole)));
    with_heading(format!("\n{:>15}  from\n", "share"), rows)
}

/// Lists where tasks slept. Every `off-cpu` stack ends in the task switch, so several frames are shown.
/// Tasks that never woke come last, or they would fill the list.
fn sleeps_table(view: &View) -> String {
    const FRAMES_SHOWN: usize = 6;
    let profile = view.profile;
    let sleeps = view.samples.iter().map(|&(key, amount)| {
        let sites = profile.sites_of(key.stack).iter().rev().take(FRAMES_SHOWN);
        let stack = sites.map(|&site| function_at(profile, site)).join(" < ");
        let never_woke = profile.leaf(key.stack).code.is_none();
        ((never_woke, view.group(key).into_iter().chain([stack]).join(": ")), amount.weight)
    });
    let sleeps =
        heaviest_first(sleeps).into_iter().sorted_by_key(|&((never_woke, _), _)| never_woke);
    let top = sleeps.take(profile.options().top);
    let rows = top.map(|((_, text), nanos)| format!("{:>15}  {text}\n", duration(nanos)));
    with_heading(format!("\n{:>15}  in\n", "switched out"), rows)
}

fn function_at(profile: &Profile, site: SiteId) -> &str {
    profile.sites.label(profile.sites.get(site).frames[0].function)
}

fn other_events_table(profile: &Profile) -> String {
    let (main, others) = (profile.main_selection(), profile.of_other_events());
    if others.is_empty() {
        return String::new();
    }
    let width = others.iter().map(|other| other.unit().len() + 2).fold(14, usize::max);
    let mut text =
        format!("\n{:>15}  {:<width$}other event, for `report --event`\n", main.name(), "unit");
    for other in &others {
        let (name, total) = (printable(other.event_name()), grouped(other.view(main).total()));
        text += &format!("{total:>15}  {:<width$}{name}\n", other.unit());
        for warning in own_warnings(other, profile) {
            text += &format!("{:>17}warning: {}\n", "", printable(warning));
        }
    }
    text
}
