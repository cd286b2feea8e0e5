//! Chooses the functions whose instructions a run's page shows, and puts them into the page's data.

use super::data::Code;
use crate::model::{CodeToList, Listing};
use crate::output::run_profiles::RunProfiles;
use crate::query::Profile;
use crate::support::{insert, intern};

/// How much code is listed: about 30,000 instructions, which take half a megabyte of the page.
const MAX_BYTES: u64 = 120 << 10;
/// The weight of a function's callees relative to its own cost, in choosing what to list.
const CALLEE_WEIGHT: f64 = 0.01;

/// Lists the functions with the largest shares of any phase, benchmark and event.
pub fn listing(profiles: &RunProfiles) -> Listing {
    let all = profiles.events().flat_map(|it| [it].into_iter().chain(it.detailed_benchmarks()));
    Listing::read(&profiles.profile.model.images, all.flat_map(wanted), MAX_BYTES)
}

fn wanted(profile: &Profile) -> Vec<CodeToList> {
    let (mut wanted, mut beneath) = (Vec::new(), vec![0.0; profile.sites.all().len()]);
    for view in profile.views() {
        let whole = view.total().max(1) as f64;
        wanted.extend(view.leaves().filter_map(|(site, weight)| {
            Some(CodeToList { code: site.code?, importance: weight as f64 / whole, is_start: true })
        }));
        for (site, total) in
            profile.tree.totals_by(view.totals(), |row| [profile.tree.table.frame(row)])
        {
            beneath[site as usize] += total as f64 / whole * CALLEE_WEIGHT;
        }
    }
    let callers = profile.sites.all().iter().zip(beneath).filter(|it| it.1 > 0.0);
    wanted.extend(callers.filter_map(|(site, importance)| {
        Some(CodeToList { code: site.code?, importance, is_start: false })
    }));
    wanted
}

pub fn code(listing: &Listing, profile: &Profile) -> Code {
    let sources = listing.0.iter().filter_map(|listed| listed.source.as_ref());
    let quotes = profile.model.sources.quote(sources.map(|(file, line)| (&**file, *line)));
    let mut code = Code::default();
    for function in listing.functions() {
        code.functions.push((format!("{:x}", function[0].function), function.len()));
        for listed in function {
            let line = listed.source.as_ref().map_or(0, |(file, line)| {
                let text = quotes.get(file, *line).unwrap_or_default().into();
                let inlined = listed.inlined.clone().unwrap_or_default();
                let file = intern(&mut code.files, &**file);
                insert(&mut code.lines, (file, *line, text, inlined)) + 1
            });
            let offset = listed.addresses.start - listed.function;
            code.instructions.push((offset, listed.text.clone(), line));
        }
    }
    code
}
