//! The text of `annotate`: one function's instructions beside their source, each with its cost, and
//! then the function's hottest lines, callers and callees.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::overview::method_notes;
use super::terminal::neighbour_tables;
use crate::model::{CodeToList, Disassembled, Listing, Site};
use crate::query::{FunctionId, View};
use crate::support::{Error, columns, file_and_line, grouped, share};

const MAX_CODE_BYTES: u64 = 4 << 20;
/// The most that the column of instructions is widened. A longer instruction misaligns only its own row.
const INSTRUCTION_WIDTH: usize = 40;

/// An instruction's own cost, and the number and the cost of the calls that it made.
#[derive(Clone, Copy, Default)]
struct Cost {
    own: u64,
    calls: u64,
    beneath: u64,
}

pub fn annotation(view: &View, wanted: &str) -> Result<String, Error> {
    let profile = view.profile;
    let function = profile.find_function(wanted)?;
    let (name, phase) = (profile.sites.label(function), view.name());
    let Some((_, cost)) = view.costs().iter().find(|it| it.0 == function) else {
        let message = format!("{name} has no cost in the {phase}; choose another --phase");
        return Err(Error::Function(message));
    };
    let how = if view.is_exact() { "counted" } else { "sampled" };
    let figure = |cost| format!("{} ({})", grouped(cost), share(cost, view.total()));
    let mut text = format!(
        "{name}, in {} of the {phase}\nown {} and self {}, {how}; total {}{}\n",
        profile.unit(),
        figure(cost.own),
        figure(cost.self_cost),
        figure(cost.total),
        if view.has_exact_stacks() { "" } else { ", sampled" },
    );
    text.extend(view.units().map(|it| {
        let [own, total] = [cost.own, cost.total].map(|cost| it.text_of(cost));
        format!("per {}: own {own}, total {total}\n", it.singular())
    }));
    text.extend(cost.entries.map(|entries| format!("entries: {}\n", grouped(entries))));
    text.extend(method_notes(profile).into_iter().map(|note| note + "\n"));
    let is_chosen = profile.sites.functions().map(|it| it == function).collect_vec();
    text += &instructions(view, function);
    text += &lines(view, function);
    text.extend(view.has_calls().then(|| calling_lines(view, function)));
    Ok(text + &neighbour_tables(view, &is_chosen, name))
}

fn instructions(view: &View, function: FunctionId) -> String {
    let (profile, model) = (view.profile, &view.profile.model);
    let is_in = |site: &Site| site.frames.iter().any(|frame| frame.function == function);
    let leaves = Vec::from_iter(view.leaves().filter(|(site, _)| is_in(site)));
    let sites = Vec::from_iter(profile.sites.all().iter().filter(|site| is_in(site)));
    let wanted =
        |site: &Site, is_start| Some(CodeToList { code: site.code?, importance: 0.0, is_start });
    let starts = leaves.iter().filter_map(|(site, _)| wanted(site, true));
    let all = starts.chain(sites.iter().filter_map(|site| wanted(site, false)));
    let listing = Listing::read(&model.images, all, MAX_CODE_BYTES);
    let index_of = |site: &Site| listing.find(site.code?);

    let mut costs = BTreeMap::<usize, Cost>::new();
    for &(site, weight) in &leaves {
        let Some(index) = index_of(site) else { continue };
        costs.entry(index).or_default().own += weight;
    }
    let call_at = |row| {
        Some(profile.sites.get(profile.tree.caller(row)?)).filter(|it| is_in(it)).and_then(index_of)
    };
    for (index, beneath) in profile.tree.totals_by(view.totals(), call_at) {
        costs.entry(index).or_default().beneath = beneath;
    }
    let calls = view
        .has_calls()
        .then(|| view.call_graph(|site| is_in(site).then(|| index_of(site)).flatten()));
    for ((index, _), edge) in calls.into_iter().flatten() {
        index.inspect(|&index| costs.entry(index).or_default().calls += edge.calls - edge.traps);
    }
    // The function's body is shown whole, but an inlined copy only where its instructions have a cost.
    let place = |listed: &Disassembled| (listed.module, listed.function);
    let outermost = sites.iter().filter(|site| site.frames[0].function == function);
    let whole =
        BTreeSet::from_iter(outermost.filter_map(|site| Some(place(&listing.0[index_of(site)?]))));
    let shown = listing.0.iter().enumerate().filter_map(|(index, listed)| {
        let cost = costs.get(&index).copied();
        Some((listed, cost.or(whole.contains(&place(listed)).then(Cost::default))?))
    });
    table(view, &Vec::from_iter(shown), profile.sites.label(function))
}

fn table(view: &View, shown: &[(&Disassembled, Cost)], function: &str) -> String {
    if shown.is_empty() {
        return "\nIts instructions are not known, as no file with its code was found.\n".into();
    }
    let sources = shown.iter().filter_map(|(listed, _)| listed.source.as_ref());
    let quotes = view.profile.model.sources.quote(sources.map(|(file, line)| (&**file, *line)));
    let width = shown.iter().map(|it| it.0.text.len()).fold(11, usize::max).min(INSTRUCTION_WIDTH);
    let figure = |cost| if cost > 0 { grouped(cost) } else { String::new() };
    let heading = format!("{:<width$}  source", "instruction");
    let mut rows = Vec::new();
    let (mut previous, whole) = (None::<&Disassembled>, view.total());
    for &(listed, Cost { own, calls, beneath }) in shown {
        let follows = previous.filter(|it| it.function == listed.function);
        rows.extend((previous.is_some() && follows.is_none()).then(Default::default));
        let is_same_line = follows
            .is_some_and(|it| (&it.source, &it.inlined) == (&listed.source, &listed.inlined));
        let mut source = String::new();
        if !is_same_line && let Some((file, line)) = &listed.source {
            let text = quotes.get(file, *line).unwrap_or_default();
            source = format!("{}  {text}", file_and_line(file, *line));
            let inlined = listed.inlined.as_ref().filter(|(name, _)| name != function);
            source.extend(inlined.map(|(name, from)| format!("  [in {name}{from}]")));
        }
        rows.push([
            figure(own),
            if own > 0 { share(own, whole) } else { String::new() },
            figure(calls),
            figure(beneath),
            format!("{:x}", listed.addresses.start),
            format!("{:<width$}  {source}", listed.text),
        ]);
        previous = Some(listed);
    }
    if view.has_calls() {
        return columns(["cost", "share", "calls", "beneath", "address", &heading], rows);
    }
    let rows = rows
        .into_iter()
        .map(|[own, share, _, beneath, address, text]| [own, share, beneath, address, text]);
    columns(["cost", "share", "beneath", "address", &heading], rows)
}

fn lines(view: &View, function: FunctionId) -> String {
    let (profile, whole) = (view.profile, view.total());
    let lines = view.line_costs().remove(&function).unwrap_or_default().into_iter();
    let mut lines =
        Vec::from_iter(lines.map(|((file, line), cost)| (profile.file(file), line, cost)));
    lines.sort_by_key(|&(file, line, ref cost)| (Reverse((cost.own, cost.inlined)), file, line));
    let rows = lines.iter().take(profile.options().top).map(|&(file, line, ref cost)| {
        let (cost, text) = (cost.own + cost.inlined, profile.model.quotes().get(file, line));
        let source = format!("{}  {}", file_and_line(file, line), text.unwrap_or_default());
        [grouped(cost), share(cost, whole), source]
    });
    columns(["cost", "share", "hottest lines"], rows)
}

/// The function's lines that made calls, with the cost of all that ran beneath those calls.
fn calling_lines(view: &View, function: FunctionId) -> String {
    let (profile, whole) = (view.profile, view.total());
    let line_of = |site: &Site| site.frames.iter().find(|frame| frame.function == function)?.source;
    let edges = view.call_graph(line_of).into_iter();
    let edges =
        edges.filter_map(|((line, callee), edge)| Some((line?, profile.sites.label(callee), edge)));
    let edges = edges.map(|((file, line), callee, edge)| {
        (Reverse(edge.total), profile.file(file), line, callee, edge.calls)
    });
    let rows = edges.sorted().take(profile.options().top).map(
        |(Reverse(total), file, line, callee, calls)| {
            let text = profile.model.quotes().get(file, line).unwrap_or_default();
            let source = format!("{}  {text}  [to {callee}]", file_and_line(file, line));
            [grouped(total), share(total, whole), grouped(calls), source]
        },
    );
    columns(["beneath", "share", "calls", "lines that call"], rows)
}
