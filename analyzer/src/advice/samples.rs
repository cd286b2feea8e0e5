//! Warnings about a recording and its samples.

use itertools::Itertools;
use qperf_format::arch::{Mode, UserStack};
use qperf_format::event::EventKind;
use qperf_format::recording::{MAX_PATHS, Module, Role, Summary, WalkEnd};
use qperf_format::settings::Callchain;

use crate::model::Naming;
use crate::query::{Agreement, GroupBy, Options, Profile, SampleKey, Selection, View};
use crate::raw::{Contents, UnusableCounts};
use crate::support::{grouped, invocation, nearest, percent, printable};

/// With fewer samples than this, a share can be off by five percentage points or more.
const FEW_SAMPLES: u64 = 100;
const WANTED_SAMPLES: u64 = 1000;
/// The share of samples from which a flaw is worth a warning.
const NOTABLE_PERCENT: f64 = 5.0;
/// At how many offsets one kernel's code may run: where it was linked and loaded, and after relocations.
const PLAUSIBLE_PLACEMENTS: usize = 5;

pub fn warnings(profile: &Profile) -> Vec<String> {
    let raw = profile.raw();
    let mut warnings = profile.model.warnings.clone();
    if let Some(word) = &raw.metrics.rejected {
        warnings.push(format!("{word:?} on a QPERF_METRIC line was ignored; print at most 1,024 names, each as NAME=WHOLE_NUMBER"));
    }
    if let Some(name) = &raw.metrics.doubled {
        warnings.push(format!("{name:?} is both a counter and a QPERF_METRIC figure, and only the latter is shown; rename one"));
    }
    if let Some(start) = profile.window().repeats.last().filter(|_| profile.window().is_repeating())
    {
        warnings.push(format!(
            "the start {} came again, and the run ended before the next stop, so that last stretch is \
             only in the post phase; end the guest after a stop, or raise --post-timeout",
            start.trigger
        ));
    }
    warnings.extend(about_losses(&raw.contents));
    warnings.extend(profile.gap());
    let overweight: u64 = profile.stats.iter().map(|stats| stats.overweight).sum();
    warnings.extend((overweight > 0).then(|| {
        format!("{overweight} call(s) had an argument over 2^40 and weigh nothing; check that --weight names a size")
    }));
    if let Some(Err(reason)) = profile.counts {
        warnings.push(about_unusable_counts(reason));
    }
    for (name, defects) in &profile.model.names.defects {
        warnings.extend(defects.is_damaged.then(|| format!(
            "some of the debug information in {name} is damaged; the code that it describes is named \
             from the symbol table, without inlined functions or lines"
        )));
        warnings.extend(defects.lacks_split_lengths.then(|| format!(
            "the split DWARF of {name} gives its functions no lengths, as GCC's for RISC-V does, so \
             inlined functions are not shown; build without -gsplit-dwarf"
        )));
        warnings.extend(defects.lacks_split_units.then(|| format!(
            "the split DWARF of {name} is missing, so its inlined functions are not shown; keep its \
             .dwo files where they were built, or its .dwp file beside it"
        )));
    }
    warnings.extend(sampled_benchmarks(profile));
    warnings.extend(about_quality(profile));
    warnings
}

fn sampled_benchmarks(profile: &Profile) -> Option<String> {
    if let Some(counts) = &profile.counts {
        let mut benchmarks = profile.detailed_benchmarks().iter().filter(|_| counts.is_ok());
        let reason = benchmarks.find_map(|it| it.counts.as_ref()?.as_ref().err())?;
        return Some(format!("in the benchmarks, {}", about_unusable_counts(*reason)));
    }
    let have_few = profile.map_benchmarks(|it| !it.is_exact() && it.sample_count() < FEW_SAMPLES);
    let few = have_few.into_iter().filter(|&it| it).count();
    (few > 0 && profile.event().kind == EventKind::Instructions).then(|| format!(
        "{few} benchmark(s) have too few samples to show where their cost lies; record with --exact"
    ))
}

fn about_unusable_counts(reason: UnusableCounts) -> String {
    let reason = match reason {
        UnusableCounts::Filtered => "they cannot be divided by time, or by that task or vCPU",
        UnusableCounts::Incomplete => "the recording is incomplete",
        UnusableCounts::SplitElsewhere => {
            "they were not split at the phase boundaries; record with these markers, hooks or functions"
        }
        UnusableCounts::CallsNotWatched => {
            "they do not show what ran beneath the ignored functions; record with the same --ignore"
        }
    };
    format!("the exact counts are not used, because {reason}; all figures come from samples")
}

fn about_losses(&Contents { summary, damaged_chunks, .. }: &Contents) -> Vec<String> {
    let Summary { dropped_samples, dropped_marks, faults, .. } = summary.unwrap_or_default();
    let losses = [
        (summary.is_none(), "the recording has no end, as QEMU was killed or the file was cut; its last samples are missing".into()),
        (damaged_chunks > 0, format!("the recording is damaged; {damaged_chunks} unreadable part(s) were left out")),
        (dropped_samples > 0, format!("{dropped_samples} samples could not be written; free some disk space")),
        (dropped_marks > 0, format!("{dropped_marks} marks were not recorded; call the hooks less often")),
        (faults > 0, format!("the plugin failed {faults} time(s), so figures may be too low; please report this with qemu.log")),
    ];
    losses.into_iter().filter(|(applies, _)| *applies).map(|(_, warning)| warning).collect()
}

fn about_quality(profile: &Profile) -> Vec<String> {
    let main = profile.view(profile.main_selection());
    let mut warnings = Vec::new();
    let Options { task, cpu, .. } = profile.options();
    if profile.tree.weights.is_empty() && !(task.is_empty() && cpu.is_empty()) {
        warnings.push("no sample has that task or vCPU; --group-by task or --group-by cpu lists those that have samples".into());
    } else if !main.has_exact_stacks() {
        warnings.extend(too_few_in_phases(profile));
    }
    if profile.settings().callchain == Callchain::Leaf
        && !profile.ignored_names().is_empty()
        && profile.counted.is_none()
    {
        warnings.push(
            "the samples have no callers, so --ignore cannot leave out what the ignored functions call; \
             record with another --callchain, or ignore the callees too"
                .into(),
        );
    }
    warnings.extend(profile.leftover_work().map(|function| {
        format!("the workload includes {}, which was at work before the command was entered; a --setup command can end that work", printable(function))
    }));
    warnings.extend(too_few_in_focus(profile));
    warnings.extend(unnamed(&main));
    // If a trap hides the user's stack pointer, its stack ends early in any build, so no advice helps.
    let is_hidden = profile.event().kind == EventKind::Trap
        && profile.settings().arch.user_stack == UserStack::Hidden;
    if profile.model.paths.has_merged {
        warnings.push(format!(
            "the run has more than {} call paths, so its stacks are sampled and its waiting is not known; \
             phase totals and own costs are exact; record less, as with --only",
            grouped(MAX_PATHS as u64)
        ));
    }
    if profile.counted.is_some() {
        warnings.extend(about_counted_stacks(&main));
    } else if !is_hidden {
        warnings.extend(broken_stacks(&main));
    }
    warnings.extend(wrong_elfs(profile));
    warnings.extend(vcpus_not_told_apart(profile));
    warnings
}

fn about_counted_stacks(view: &View) -> Option<String> {
    let agreement = view
        .agreement()
        .filter(|it| it.compared >= FEW_SAMPLES && 100.0 - it.percent >= NOTABLE_PERCENT);
    agreement.map(|Agreement { percent, differences, .. }| {
        let place = printable(differences[0].function.as_deref().unwrap_or_default());
        format!(
            "the counted stacks and the unwinder agree in only {percent:.0}% of the {}'s samples, so one of \
             them has wrong callers, mostly for {place}; resolve.stats.json lists the places",
            view.selection.name()
        )
    })
}

fn vcpus_not_told_apart(profile: &Profile) -> Vec<String> {
    let mut warnings = Vec::new();
    let has_unknown_cpu = profile.samples.iter().any(|(key, _)| key.cpu.is_none());
    if has_unknown_cpu && matches!(profile.options().group_by, GroupBy::Cpu | GroupBy::Task) {
        warnings.push(
            "the vCPUs shared a host thread, where QEMU does not say which one runs; use \
             `-accel tcg,thread=multi` without -icount to tell them apart",
        );
    }
    if has_unknown_cpu && profile.event().kind.is_modelled() {
        warnings.push(
            "the vCPUs shared a host thread and could not be told apart, so the model gave them one \
             L1 cache and one TLB; use --deterministic, or `-accel tcg,thread=multi` without -icount",
        );
    }
    warnings.into_iter().map(String::from).collect()
}

/// Advises a period that would give the view about [`WANTED_SAMPLES`].
fn shorter_period(view: &View) -> String {
    let event = view.profile.event();
    let occurrences = view.sample_count().saturating_mul(event.period).max(event.period / 2);
    let period = 10_u64.pow((occurrences / WANTED_SAMPLES).max(1).ilog10());
    match event.kind {
        EventKind::Wall | EventKind::Foreign => "record with a higher --freq for more".into(),
        _ if view.profile.settings().events.len() > 1 => {
            format!("record with --event '{},period={period}' for more", event.name)
        }
        _ => format!("record with --period {period} for more"),
    }
}

fn too_few_in_phases(profile: &Profile) -> Option<String> {
    let is_main = |view: &View| view.selection == profile.main_selection();
    let lacks_samples = |view: &View| {
        // The cache model counts its events exactly, so their samples matter only in the main phase.
        let is_counted = profile.event().kind.is_modelled() && view.has_counts();
        let happened = !matches!(view.selection, Selection::Phase(it) if !profile.has_phase(it));
        happened && (is_main(view) || !is_counted) && view.sample_count() < FEW_SAMPLES
    };
    let views = profile.phases().into_iter().map(|selection| profile.view(selection));
    let few = views.filter(lacks_samples).collect_vec();
    let cure = shorter_period(few.iter().max_by_key(|view| (is_main(view), view.sample_count()))?);
    let count = |view: &View| format!("{} has {}", view.selection.name(), view.sample_count());
    let counts = few.iter().map(count).join(", ");
    Some(format!("too few samples to trust the shares ({counts}); {cure}"))
}

fn too_few_in_focus(profile: &Profile) -> Option<String> {
    let focus = profile.options().focus.as_deref()?;
    let view = profile.view(Selection::Focus);
    let (cure, sites) = (shorter_period(&view), &profile.sites);
    let kind = if profile.counted.is_some() { "" } else { "sampled " };
    let no_match = format!("no {kind}stack matches the focus {focus:?}");
    Some(match view.sample_count() {
        _ if profile.counted.is_some() && view.total() > 0 => return None,
        FEW_SAMPLES.. => return None,
        1.. if profile.event().samples_everything() => return None,
        0 => match nearest(focus, sites.functions().map(|id| sites.full_name(id)))[..] {
            [] if profile.counted.is_some() => {
                format!("{no_match}; hotspots.csv lists the functions that ran")
            }
            [] => format!("{no_match}; if it runs only briefly, {cure}"),
            ref near => format!("{no_match}; near names: {}", near.join(", ")),
        },
        count => format!("the focus {focus:?} has only {count} sample(s); {cure}"),
    })
}

/// Words such as "12% of the workload", unless the share is too small for a warning.
fn notable_share(view: &View, samples: u64) -> Option<String> {
    let share = percent(samples, view.sample_count());
    (share >= NOTABLE_PERCENT).then(|| format!("{share:.0}% of the {}", view.selection.name()))
}

fn unnamed(view: &View) -> Vec<String> {
    let with = |naming| view.count_samples(|key| view.profile.leaf(key.stack).naming == naming);
    let lacks_elf = |key: &SampleKey| view.profile.leaf(key.stack).naming == Naming::NoElf;
    let in_mode = |&mode: &Mode| view.count_samples(|key| key.mode == mode && lacks_elf(key));
    let mostly = match Mode::ALL.into_iter().max_by_key(in_mode) {
        None | Some(Mode::Unknown) => String::new(),
        Some(mode) => format!(", mostly in {} mode", mode.name()),
    };
    let no_elf = notable_share(view, with(Naming::NoElf)).map(|share| {
        let mut ranges = view.unnamed_ranges().into_iter().take(3).map(|(range, samples)| {
            format!("{:#x}..{:#x} ({:.0}%)", range.start, range.end, percent(samples, view.sample_count()))
        });
        let ranges = ranges.join(", ");
        let hottest = if ranges.is_empty() { ranges } else { format!("; hottest addresses: {ranges}") };
        format!("{share} is in code that no ELF holds{mostly}; add its ELF with --elf, or its folder with --symbols, to name it{hottest}")
    });
    let no_symbol = notable_share(view, with(Naming::NoSymbol)).map(|share| {
        format!("{share} is in code without symbols; give --elf a file that is not stripped, or --symbols a folder of debug files")
    });
    let disputed = notable_share(view, with(Naming::Disputed)).map(|share| {
        format!("{share} is in code that several files have under different names; give only those that the guest runs")
    });
    no_elf.into_iter().chain(no_symbol).chain(disputed).collect()
}

fn broken_stacks(view: &View) -> Vec<String> {
    let end_of = |key: &SampleKey| view.profile.stacks[key.stack as usize].end;
    let ending =
        |ends: &[WalkEnd]| notable_share(view, view.count_samples(|it| ends.contains(&end_of(it))));
    let depth = grouped(view.profile.settings().max_depth.into());
    let truncated = ending(&[WalkEnd::DepthLimit]).map(|share| {
        format!(
            "{share} has stacks deeper than {depth} frames; raise --max-depth to see their roots"
        )
    });
    let broken = ending(&[WalkEnd::NoRule, WalkEnd::BadStack, WalkEnd::BadReturnAddress]).map(|share| {
        format!("{share} has stacks that end early, so callers' totals are too low; `{} doctor` says whether another build would help", invocation())
    });
    truncated.into_iter().chain(broken).collect()
}

/// Warns of ELFs that are probably not what the guest ran.
fn wrong_elfs(profile: &Profile) -> Vec<String> {
    let Contents { modules, placements, .. } = &profile.raw().contents;
    let would_be_sampled = !profile.samples.is_empty()
        && matches!(profile.event().kind, EventKind::Instructions | EventKind::Wall);
    let warning = |module: &Module| {
        let name = printable(&module.name);
        match placements.iter().filter(|placement| placement.module == module.id).count() {
            0 if would_be_sampled => Some(format!(
                "no sample fell in the code of {name}, which was never seen to run; check that it is what the guest runs"
            )),
            count if count > PLAUSIBLE_PLACEMENTS && module.role == Role::Kernel => Some(format!(
                "pieces of {name} were found at {count} different offsets; the guest probably runs another build of it"
            )),
            _ => None,
        }
    };
    let named = modules.iter().filter(|it| matches!(it.role, Role::Kernel | Role::Program));
    named.filter_map(warning).collect()
}
