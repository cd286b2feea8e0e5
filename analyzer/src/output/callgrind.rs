//! Writes `callgrind.out`, the main phase's call graph by source line, for KCachegrind and
//! `callgrind_annotate`.

use std::collections::BTreeMap;

use crate::model::Site;
use crate::query::{Edge, FunctionId, Profile};
use crate::support::{Table, printable};

/// Callgrind's name for a file that is not known.
const NO_FILE: &str = "???";

/// A file and a line in it, which is zero if it is not known.
type Line<'a> = (&'a str, u32);

#[derive(Default)]
struct Function<'a> {
    /// The lines are those of the function's own body, so inlined code is at the line that uses it.
    costs: BTreeMap<Line<'a>, u64>,
    calls: BTreeMap<(Line<'a>, &'a str, FunctionId), Edge>,
}

pub fn text(profile: &Profile) -> Option<String> {
    let view = profile.view(profile.main_selection());
    view.has_calls().then_some(())?;
    let place_of = |site: &Site| {
        let frame = site.frames[0];
        (
            frame.function,
            frame.source.map_or((NO_FILE, 0), |(file, line)| (profile.file(file), line)),
        )
    };
    let name = |function| profile.sites.full_name(function);
    let mut functions = BTreeMap::<&str, Function>::new();
    for ((function, line), cost) in
        view.leaves().filter(|it| it.1 > 0).map(|(site, it)| (place_of(site), it))
    {
        *functions.entry(name(function)).or_default().costs.entry(line).or_default() += cost;
    }
    for (((caller, line), callee), edge) in view.call_graph(place_of) {
        functions.entry(name(caller)).or_default().calls.insert((line, name(callee), callee), edge);
    }
    // Viewers tell functions apart by name and file, so each function needs one file of its own.
    let home_of = |name: &str| {
        let lines = functions
            .get(name)
            .into_iter()
            .flat_map(|it| it.costs.keys().chain(it.calls.keys().map(|it| &it.0)));
        lines.copied().min_by_key(|&(file, line)| (line == 0, file, line)).unwrap_or((NO_FILE, 0))
    };
    let (mut files, mut names) = (Table::default(), Table::default());
    let mut text = format!(
        "# callgrind format\nversion: 1\ncreator: qperf\ncmd: {}, {}\npositions: line\nevents: Ir\nsummary: {}\n",
        profile.title(),
        view.selection.name(),
        view.total()
    );
    for (name, Function { costs, calls }) in &functions {
        let mut current = home_of(name).0;
        text += &format!(
            "\nfl={}\nfn={}\n",
            compressed(&mut files, current),
            compressed(&mut names, name)
        );
        let costs = costs.iter().map(|(&line, &cost)| (line, None, cost));
        // A call that began in an earlier phase counts as one, since viewers take zero for no call.
        let calls = calls
            .iter()
            .map(|(&(line, callee, _), it)| (line, Some((callee, it.calls.max(1))), it.total));
        for ((file, line), call, cost) in costs.chain(calls) {
            if std::mem::replace(&mut current, file) != file {
                text += &format!("fi={}\n", compressed(&mut files, file));
            }
            if let Some((callee, calls)) = call {
                let (home, first_line) = home_of(callee);
                let (home, callee) = (compressed(&mut files, home), compressed(&mut names, callee));
                text += &format!("cfi={home}\ncfn={callee}\ncalls={calls} {first_line}\n");
            }
            text += &format!("{line} {cost}\n");
        }
    }
    Some(text)
}

/// A name's number in parentheses, followed by the name if this is its first use.
fn compressed<'a>(known: &mut Table<&'a str>, name: &'a str) -> String {
    match known.insert_full(name) {
        (index, true) => format!("({}) {}", index + 1, printable(name)),
        (index, false) => format!("({})", index + 1),
    }
}
