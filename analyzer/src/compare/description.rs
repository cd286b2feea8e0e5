//! Says what the two sides of a comparison are, for a user who has nothing but the diff.

use itertools::Itertools;

use super::conditions::Conditions;
use super::measurement::{Measurement, Method};
use crate::support::{grouped, printable};
use crate::window::Trigger;

/// Each topic that either side has a text for, with the base's text and the new run's.
pub fn describe(sides: [&Measurement; 2]) -> Vec<(&'static str, [String; 2])> {
    let [base, new] = sides.map(facts);
    let text = |fact: Option<String>| printable(&fact.unwrap_or_default()).into_owned();
    let rows = base.into_iter().zip(new).map(|(base, new)| (base.0, [text(base.1), text(new.1)]));
    rows.filter(|(_, texts)| texts.iter().any(|text| !text.is_empty())).collect()
}

fn facts(side: &Measurement) -> [(&'static str, Option<String>); 9] {
    let (conditions, method) = (side.conditions(), side.method());
    let commands = |it: &Conditions| {
        it.setup.iter().chain(&it.command).chain(it.workloads.values()).join(", then ")
    };
    let ignored = method.into_iter().flat_map(|it| &it.ignored).map(|it| format!("--ignore={it}"));
    let mut filters = conditions.into_iter().flat_map(|it| it.filters.clone()).chain(ignored);
    let methods = side.events.iter().filter_map(|event| event.method.as_ref()).map(how_measured);
    [
        ("source", Some(side.origin.name.clone())),
        ("commit", side.commit.as_ref().map(ToString::to_string)),
        ("typed", conditions.map(commands)),
        ("workload", conditions.and_then(boundaries)),
        ("method", Some(methods.chain(method.map(how_run)).join("; "))),
        ("filters", Some(filters.join(" "))),
        ("machine", method.map(|it| machine(it, conditions))),
        ("ending", conditions.map(|it| format!("the guest {}", it.end))),
        ("command", Some(side.origin.command.join(" "))),
    ]
}

fn boundaries(Conditions { start, stop, .. }: &Conditions) -> Option<String> {
    let edge = |trigger: &Option<Trigger>, end: &str| {
        trigger.as_ref().map_or(end.into(), |it| format!("the {it}"))
    };
    start.as_ref().or(stop.as_ref())?;
    Some(format!("starts at {}, stops at {}", edge(start, "reset"), edge(stop, "the end")))
}

fn how_measured(Method { event, period, exact, counted_stacks, .. }: &Method) -> String {
    match (exact, *period) {
        _ if *counted_stacks => format!("{event}, counted with their stacks"),
        (_, 0) => format!("{event}, counted"),
        (true, _) => format!("{event}, counted, with a stack every {}", grouped(*period)),
        (false, _) => format!("{event}, sampled every {}", grouped(*period)),
    }
}

fn how_run(method: &Method) -> String {
    match (method.deterministic, method.schedules) {
        (false, _) => "not deterministic".into(),
        (true, 0 | 1) => "deterministic".into(),
        (true, count) => format!("deterministic, over {count} schedules"),
    }
}

fn machine(Method { arch, qemu, .. }: &Method, conditions: Option<&Conditions>) -> String {
    let more = conditions.map(|it| {
        format!(", {} vCPU{} {}", it.vcpus, if it.vcpus == 1 { "" } else { "s" }, it.machine)
    });
    format!("{arch}, QEMU {qemu}{}", more.unwrap_or_default().trim_end())
}
