//! Guesses why two runs of one job diverged, from where they diverged and from their warnings.

use serde::Serialize;

use super::search::DivergencePoint;
use super::steps::Step;
use crate::run::{Ending, MAY_NOT_REPEAT, Run};
use crate::window::Phase;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum CauseKind {
    NotDeterministic,
    PrintedFromHost,
    End,
    FollowsHost,
    Typing,
    VcpuOrder,
    AfterWorkload,
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Cause {
    pub kind: CauseKind,
    /// The cause and its cure, in words.
    pub text: String,
}

pub struct Evidence<'a> {
    pub runs: [&'a Run; 2],
    pub point: &'a DivergencePoint,
    /// The phase of the last sample or guest hook on which the runs agreed.
    pub phase: Phase,
    /// Whether the consoles differ at a byte that both have.
    pub texts_differ: bool,
}

impl Evidence<'_> {
    /// The possible causes, the likeliest first. Never empty.
    pub fn causes(&self) -> Vec<Cause> {
        let Self { runs: [run, _], point, .. } = self;
        let is_text_alone = self.texts_differ && point.steps_agree();
        let is_at_end = point.is_at_end() && !self.texts_differ;
        let mut causes = Vec::new();
        let mut add = |kind, text: &str| causes.push(Cause { kind, text: text.into() });
        if !run.deterministic {
            let text = "the guest's clocks and vCPUs depend on host timing; add --deterministic";
            add(CauseKind::NotDeterministic, text);
        }
        if is_text_alone {
            let text = "the consoles differ while the samples still agree, so the guest printed \
                        something that it got from the host, such as a date or a random number";
            add(CauseKind::PrintedFromHost, text);
        }
        if is_at_end {
            add(CauseKind::End, &self.ending());
        }
        for hazard in run.warnings.iter().filter_map(|it| it.strip_prefix(MAY_NOT_REPEAT)) {
            add(CauseKind::FollowsHost, hazard);
        }
        if !is_at_end && !is_text_alone && self.is_while_typing() {
            let text = "the runs diverge while commands are typed, so a key may have reached the guest \
                        at different points; start the workload from the guest's init to rule that out";
            add(CauseKind::Typing, text);
        }
        if matches!(&point.next, [Some(one), Some(other)] if one.cpu != other.cpu) {
            let text = "the runs go on with different vCPUs, so the vCPUs got their time slices in \
                        another order; try one vCPU to rule that out";
            add(CauseKind::VcpuOrder, text);
        }
        if !is_at_end && self.phase == Phase::Post {
            let text = "the runs diverge only after the workload, as when a guest shuts down or waits; \
                        the workload's figures are not affected";
            add(CauseKind::AfterWorkload, text);
        }
        if causes.is_empty() {
            let text = "unknown; narrow the place down with a shorter --period, and add --event \
                        instructions --event mmio to see which device the guest read last";
            causes.push(Cause { kind: CauseKind::Unknown, text: text.into() });
        }
        causes
    }

    fn ending(&self) -> String {
        match self.runs.iter().find(|run| run.end.reason != Ending::GuestExited) {
            Some(run) => format!(
                "the runs agree until one ends, and the host chose that moment ({}); let the guest \
                 power off, or compare the workload alone",
                run.end.description
            ),
            None => "the runs agree up to the last sample that both have, so they diverge at the \
                     very end, as when a guest runs on while QEMU shuts down; a shorter --period \
                     shows more"
                .into(),
        }
    }

    /// Whether the runs diverge during the echo of a typed command, or at the prompt just before
    /// the echo.
    fn is_while_typing(&self) -> bool {
        let console = |step: &Step| step.moment.console;
        let from = self.point.agreed.as_ref().map_or(0, console);
        let to = self.point.next.iter().flatten().map(console).max().unwrap_or(u64::MAX);
        let mut echoes = self.runs.iter().flat_map(|Run { window, .. }| {
            let of_workload = window.typing.iter().flat_map(|typing| &typing.echo);
            of_workload.chain(window.setup_echoes.iter().map(|echo| &echo.bytes))
        });
        echoes.any(|echo| from <= echo.end && to >= echo.start)
    }
}

#[cfg(test)]
mod tests {
    use qperf_format::recording::Moment;
    use serde_json::json;

    use super::CauseKind::*;
    use super::*;

    fn step(console: u64, cpu: u32, digest: u64) -> Option<Step> {
        let moment = Moment { console, ..Moment::default() };
        Some(Step { moment, cpu: Some(cpu), digest, ..Step::default() })
    }

    fn kinds(run: &Run, next: [Option<Step>; 2], phase: Phase, texts: bool) -> Vec<CauseKind> {
        let point = &DivergencePoint { agreed: step(10, 0, 0), next };
        let evidence = Evidence { runs: [run, run], point, phase, texts_differ: texts };
        evidence.causes().into_iter().map(|cause| cause.kind).collect()
    }

    #[test]
    fn each_kind_of_evidence_gives_its_cause_and_none_gives_unknown() {
        let plain = Run { deterministic: true, ..Run::default() };
        let apart = || [step(20, 0, 1), step(20, 0, 2)];
        let in_boot = |run: &Run, next| kinds(run, next, Phase::Boot, false);
        assert_eq!(in_boot(&plain, apart()), [Unknown]);
        assert_eq!(in_boot(&Run::default(), apart()), [NotDeterministic]);
        assert_eq!(in_boot(&plain, [step(20, 0, 1), step(20, 1, 1)]), [VcpuOrder]);
        assert_eq!(in_boot(&plain, [None, step(20, 0, 1)]), [End]);
        assert_eq!(kinds(&plain, apart(), Phase::Post, false), [AfterWorkload]);
        assert_eq!(kinds(&plain, [None, None], Phase::Boot, true), [PrintedFromHost]);

        let warnings = vec!["something else".into(), format!("{MAY_NOT_REPEAT}packets arrive")];
        assert_eq!(in_boot(&Run { warnings, ..plain }, apart()), [FollowsHost]);
    }

    #[test]
    fn typing_is_blamed_only_where_the_runs_diverge_around_the_echo() {
        for (start, cause) in [(2, Unknown), (8, Typing), (20, Typing), (21, Unknown)] {
            let echo = json!({ "start": start, "end": start + 3 });
            let mut run = Run { deterministic: true, ..Run::default() };
            let typing = json!({ "prompt": "$", "command": "abc", "echo": echo });
            run.window.typing = serde_json::from_value(typing).unwrap();
            assert_eq!(kinds(&run, [step(20, 0, 1), step(20, 0, 2)], Phase::Boot, false), [cause]);
        }
    }
}
