//! Works out how often each source line and function ran, in all phases and before any filter.

use std::collections::BTreeMap;
use std::path::PathBuf;

use qperf_binary::{SourceCounts, line_counts};
use qperf_format::event::EventKind;

use super::modules::Image;
use super::names::Names;
use crate::raw::RawProfile;

type Files = BTreeMap<PathBuf, SourceCounts>;
type ByAddress = BTreeMap<u64, u64>;

/// The counts of each source file of the ELFs that were named or that ran. There are none unless
/// the run counted every instruction.
pub fn source_counts(raw: &RawProfile, names: &Names, images: &[Image]) -> Files {
    let mut files = Files::new();
    let Some(counts) = counts_by_module(raw, names, images.len()) else { return files };
    let read = |image: &Image, counts: &ByAddress| {
        image.open().map(|binary| line_counts(&binary, counts)).unwrap_or_default()
    };
    let mut doubtful = Files::new();
    for (image, counts) in images.iter().zip(counts) {
        if counts.is_empty() && !image.is_named {
            continue;
        }
        let mut own = if image.members.is_empty() { read(image, &counts) } else { Files::new() };
        let members = Vec::from_iter(image.members.iter().map(|&(member, offset)| {
            let moved = counts.iter().map(|(address, &it)| (address.wrapping_sub(offset), it));
            read(&images[member as usize], &moved.collect())
        }));
        // Shared code ran in only one of its files each time, so a line that several have counts once.
        for member in &members {
            let (mut sure, mut unsure) = (Files::new(), Files::new());
            for (path, counts) in member {
                let all = Vec::from_iter(members.iter().map(|it| it.get(path)));
                let (agreed, disputed) = counts.split_by_agreement(&all);
                sure.insert(path.clone(), agreed);
                unsure.insert(path.clone(), disputed);
            }
            merge(&mut own, sure, u64::max);
            merge(&mut doubtful, unsure, u64::max);
        }
        merge(&mut files, own, u64::saturating_add);
    }
    for (path, counts) in &mut files {
        doubtful.get(path).into_iter().for_each(|it| counts.forget_unless_run(it));
    }
    files
}

fn merge(files: &mut Files, mut others: Files, combine: fn(u64, u64) -> u64) {
    for (path, counts) in files.iter_mut() {
        if let Some(other) = others.remove(path) {
            counts.merge(other, combine);
        }
    }
    files.append(&mut others);
}

/// For each module, how often each of its instructions ran. Returns `None` if any count may be
/// missing, since code would then seem never to have run.
fn counts_by_module(raw: &RawProfile, names: &Names, modules: usize) -> Option<Vec<ByAddress>> {
    let events = raw.header.settings.events.iter().zip(&raw.samples);
    let mut of_instructions = events.filter(|(event, _)| event.kind == EventKind::Instructions);
    let phased = of_instructions.find_map(|(_, tally)| tally.counts.as_ref())?;
    let by_place = phased.checked(raw.is_whole() && !raw.has_gap).ok()?;

    let mut by_code = vec![0_u64; raw.places.code.len()];
    for cost in phased.by_path.iter().flat_map(|it| &it.costs.all) {
        by_code[cost.code as usize] = by_code[cost.code as usize].saturating_add(cost.count);
    }
    let of_paths = raw.places.code.iter().zip(by_code);
    let of_paths = of_paths.flat_map(|(places, count)| places.iter().map(move |&it| (it, count)));
    let of_places = by_place.iter().map(|(&(_, place), runs)| (place, runs.all));

    let mut counts = vec![ByAddress::new(); modules];
    for (place, count) in of_paths.chain(of_places).filter(|&(_, count)| count > 0) {
        if let Some((module, address)) = names.sites[names.site_of(place) as usize].code {
            let sum = counts[module as usize].entry(address.0).or_default();
            *sum = sum.saturating_add(count);
        }
    }
    counts.iter().any(|it| !it.is_empty()).then_some(counts)
}
