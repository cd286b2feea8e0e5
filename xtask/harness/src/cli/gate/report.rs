//! Turns the gate's assessment of a case into what people read: the case's part of `results.json`,
//! the files of its diff, and a table for the terminal.

use std::path::Path;

use itertools::Itertools;
use qperf_analyzer::internal::compare::{
    Change, Comparison, DIFF_NAMES, JudgedLimit, Key, Measurement, benchmark_phase, diff_files,
};
use qperf_analyzer::internal::text::{grouped, printable, prose};
use serde_json::Number;

use crate::cli::terminal::Terminal;
use crate::error::{Class, Error};
use crate::gate::{
    Assessment, CaseResult, Failure, FigureResult, Finding, MOST_FAILURES, Ruling, Terms, Total,
    Variation, Verdict, fitness,
};
use crate::store::RunFolder;

const CAUSES_SHOWN: usize = 5;
const BENCHMARKS_SHOWN: usize = 3;

/// Compares two sides under no limit. Whatever would prevent a verdict becomes a warning.
pub fn compare(
    base: &Measurement,
    new: &Measurement,
    normalize: bool,
) -> Result<Comparison, Error> {
    let mut comparison = Comparison::new(base, new, normalize)?;
    let mut findings = fitness(Some(base), new);
    if findings.iter().all(|finding| finding.class().is_none()) {
        findings = Assessment::new(Some(base), new, Terms::Growth(f64::MAX)).findings;
    }
    findings.retain(|it| {
        !matches!(it, Finding::NotInBaseline(_) | Finding::SpreadUnmeasured(Variation::Timing))
    });
    comparison.warnings.extend(findings.iter().map(Finding::to_string));
    Ok(comparison)
}

/// Gives the case's tests, verdict and Markdown, and puts the rulings into its comparison.
pub fn case_result(assessment: &mut Assessment, how_to_accept: Option<&str>) -> CaseResult {
    let (mut result, mut hint) = (CaseResult::default(), None);
    // These texts say why the case cannot be judged or its guest failed. They go above the diff.
    let mut obstacles = Vec::new();
    let mut add_test = |name: &str, class, mut message: String, is_acceptable, how| {
        let Some(class) = class else { return result.add_test(name, None) };
        obstacles.extend((class != Class::Regression).then(|| message.clone()));
        if is_acceptable && assessment.is_accepted {
            result.accepted.push(message);
            return result.add_test(name, None);
        }
        if is_acceptable && let Some(how) = how {
            message += &format!("\n  to let this through, {how}");
            hint = Some(format!("To let this through, {how}."));
        }
        result.add_test(name, Some(Failure { class, message }));
    };
    for it in &assessment.judgements {
        // The cure for a coarse figure is to measure more finely, and not to accept it.
        let how = if it.ruling == Ruling::TooCoarse { None } else { how_to_accept };
        add_test(&it.name, it.class(), it.to_string(), it.can_be_accepted(), how);
    }
    for it in assessment.findings.iter().filter(|it| it.class().is_some()) {
        let name =
            if let Finding::BenchmarkGone(name) = it { &benchmark_phase(name) } else { "run" };
        add_test(name, it.class(), it.to_string(), it.can_be_accepted(), how_to_accept);
    }
    let is_new = assessment.findings.iter().any(|it| matches!(it, Finding::NewCase(_)));
    result.verdict = match result.class() {
        Some(Class::Regression) => Verdict::Regressed,
        Some(_) => Verdict::Error,
        None if is_new => Verdict::New,
        None => Verdict::Passed,
    };

    let paragraph =
        |text: String| String::from_iter(text.lines().map(|it| prose(it.trim()) + "  \n")) + "\n";
    result.markdown = obstacles.iter().take(MOST_FAILURES).cloned().map(paragraph).collect();
    result.markdown.extend(passes(assessment).iter().map(|it| paragraph(it.clone() + ".")));
    if let Some(comparison) = &mut assessment.comparison {
        if result.verdict == Verdict::Error || !result.accepted.is_empty() {
            let (initial, rest) = result.verdict_text().split_at(1);
            comparison.verdict = Some((initial.to_uppercase() + rest, result.class().is_some()));
        }
        comparison.limits = Vec::from_iter(assessment.judgements.iter().map(|it| JudgedLimit {
            text: it.to_string(),
            is_broken: it.class() == Some(Class::Regression),
        }));
        result.markdown += &(comparison.markdown_after_table() + "\n");
        comparison.warnings.extend(obstacles.into_iter().take(MOST_FAILURES));
    } else {
        let listed = assessment
            .judgements
            .iter()
            .filter(|it| it.limit.rule.key.benchmark().is_none() || it.class().is_some());
        result.markdown.extend(listed.map(|it| paragraph(it.to_string())));
    }
    result.markdown.extend(remarks(assessment).iter().map(|it| format!("> {}.\n\n", prose(it))));
    result.markdown.extend(hint.map(paragraph));
    result
}

/// A sentence for each limit on work that holds, with what the pass could have missed. A benchmark has
/// its row in the table, and gets a sentence only if the pass could have missed something.
pub fn passes(assessment: &Assessment) -> Vec<String> {
    let held = assessment.judgements.iter().filter(|it| it.work.is_some() && it.class().is_none());
    let told = held
        .filter(|it| it.limit.rule.key.benchmark().is_none() || it.describe_blind_spot().is_some());
    told.take(MOST_FAILURES).map(|it| it.to_string().replacen("the", "The", 1)).collect()
}

/// What is worth saying about a case, and does not affect its verdict.
pub fn remarks(assessment: &Assessment) -> Vec<String> {
    let harmless = assessment.findings.iter().filter(|it| it.class().is_none());
    let mut remarks = Vec::from_iter(harmless.map(Finding::to_string));
    if assessment.comparison.is_some()
        && matches!(assessment.verdict(), None | Some(Class::Regression))
    {
        let new = assessment.judgements.iter().filter(|it| it.is_new);
        remarks.extend(new.map(|it| format!("{} is new, so only `min` and `max` apply", it.name)));
    }
    let more = remarks.drain(MOST_FAILURES.min(remarks.len())..).count();
    remarks.extend((more > 0).then(|| format!("there are {more} more such notes")));
    remarks
}

/// Each figure that has a limit, then each other total, metric and figure of memory.
pub fn figures(assessment: &Assessment, new: &Measurement) -> Vec<FigureResult> {
    let judged = assessment.judgements.iter().flat_map(|it| match &it.work {
        Some(work) => {
            let whole =
                assessment.comparison.as_ref().and_then(|all| all.change(&it.limit.rule.key));
            let whole = if it.is_identical {
                whole.map(|whole| Change { error: 0, ..whole })
            } else {
                whole
            };
            let parts = [
                ("", whole.unwrap_or(it.change)),
                ("work in ", it.change),
                ("waiting in ", work.waiting),
            ];
            parts.map(|(part, change)| (format!("{part}{}", it.name), change, true)).into()
        }
        None => vec![(it.name.clone(), it.change, !it.is_new)],
    });
    let others = new.headline_keys().filter_map(|key| {
        let alone = Change::between(new.figure(&key)?, new.figure(&key)?);
        let change = assessment.comparison.as_ref().and_then(|it| it.change(&key));
        Some((new.name_of(&key), change.unwrap_or(alone), change.is_some()))
    });
    let figures =
        judged.chain(others).map(|(name, change @ Change { new, error, .. }, has_base)| {
            let (base, change) = has_base.then_some((change.base, change.delta() as i64)).unzip();
            FigureResult { name, base, new, change, error }
        });
    figures.unique_by(|it| (it.name.clone(), it.new)).collect()
}

/// The figures for services that plot a history. The first event goes unnamed, so that its plot
/// goes on when the case gains an event.
pub fn totals(case: &str, run: &Measurement) -> Vec<Total> {
    let total = |key: Key| {
        let (name, unit) = match &key {
            Key::Total { event, phase } => {
                let unit = run.event(Some(event)).ok()?.method.as_ref()?.unit.clone();
                let is_first = event == run.events[0].name();
                let phase =
                    key.benchmark().map_or(phase.clone(), |name| format!("benchmark/{name}"));
                (if is_first { phase } else { format!("{event}/{phase}") }, unit)
            }
            Key::Metric(name) => (format!("metric/{name}"), "count".into()),
            Key::Memory { .. } => (format!("memory/{}", run.name_of(&key)), "bytes".into()),
            _ => return None,
        };
        let (name, value) = (format!("{case}/{name}"), run.figure(&key)?.value);
        let is_memory = key.memory().is_some();
        let divided = run.units(&key).filter(|_| !is_memory).and_then(|units| {
            let name = if key.benchmark().is_some() {
                name.clone()
            } else {
                format!("{name}/per {}", units.singular())
            };
            let unit = format!("{unit} per {}", units.singular());
            Some(Total { name, unit, value: Number::from_f64(units.share_of(value))? })
        });
        let whole = (is_memory || key.benchmark().is_none()).then(|| Total {
            name,
            unit,
            value: value.into(),
        });
        Some(whole.into_iter().chain(divided))
    };
    run.headline_keys().filter_map(total).flatten().collect()
}

/// Writes the files of a diff into `folder`. `run` is the new side's run folder, if it has one.
pub fn write_diff(
    comparison: &mut Comparison,
    run: Option<&Path>,
    folder: &mut RunFolder,
) -> Result<(), Error> {
    folder.ensure_free(DIFF_NAMES)?;
    comparison.is_beside_run = run == Some(folder.path());
    let mut files = DIFF_NAMES.into_iter().zip(diff_files(comparison));
    files.try_for_each(|(name, content)| folder.write(name, content.as_bytes()))
}

/// Removes the last diff, which a case that fails before it runs would otherwise keep.
pub fn remove_diff(run: &Path) -> Result<(), Error> {
    if run.join(DIFF_NAMES[0]).exists() {
        RunFolder::lock(run)?.remove(|name| DIFF_NAMES.contains(&name))?;
    }
    Ok(())
}

/// Prints each event's totals and largest causes, the timed figures and the memory that changed, and the diff's path.
pub fn show_comparison(terminal: &mut Terminal, comparison: &Comparison, folder: &Path) {
    let mut text = String::from_iter(comparison.schedules_note().map(|note| note + "\n"));
    let row =
        |name: &str, change: Change| format!("{:>26}  {}\n", change.describe(), printable(name));
    let block = |rows: String| if rows.is_empty() { rows } else { rows + "\n" };
    for event in &comparison.events {
        if comparison.events.len() > 1 {
            text += &format!("event {}\n", printable(&event.name));
        }
        for benchmark in event.changed_benchmarks().into_iter().take(BENCHMARKS_SHOWN) {
            text += &format!("{}: {}\n", printable(&benchmark.name), benchmark.headline());
            text.extend(
                benchmark
                    .causes(BENCHMARKS_SHOWN)
                    .iter()
                    .map(|function| row(&function.name, function.own)),
            );
            text += &(benchmark.reasons_text() + "\n");
        }
        text += &format!("{:<9}{:>16}{:>16}  change\n", "phase", "base", "new");
        for (name, change) in
            event.phases.iter().flat_map(|it| it.rows(it.name == event.main().name))
        {
            let ([base, new], change) =
                ([change.base, change.new].map(grouped), change.describe_with_error());
            text += &format!("{name:<9}{base:>16}{new:>16}  {change}\n");
        }
        text.extend(event.main().per_unit().map(|it| format!("that is {}\n", printable(&it))));
        text += "\n";
        // The causes of the benchmarks that changed would only come again.
        if !event.changed_benchmarks().is_empty() {
            continue;
        }
        let causes = event.main().causes(CAUSES_SHOWN);
        text += &block(causes.iter().map(|function| row(&function.name, function.own)).collect());
        text += &block(event.main().reasons_text());
    }
    let timed = comparison.changed_timed().into_iter().take(CAUSES_SHOWN);
    text += &block(timed.map(|(name, change)| row(&name, change)).collect());
    let memory =
        comparison.changed_memory().into_iter().take(CAUSES_SHOWN).map(|(name, change, cause)| {
            row(
                &cause.map_or(format!("bytes of {name}"), |cause| {
                    format!("bytes of {name}: {cause}")
                }),
                change,
            )
        });
    text += &block(memory.collect());
    terminal.print(&format!("{text}{}\n", folder.join("diff.md").display()));
}
