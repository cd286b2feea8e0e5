//! Limits that cannot be judged. `side` is the run or the baseline.

#[derive(Debug, thiserror::Error)]
pub enum LimitError {
    #[error("no limit can be judged, because {0}; record it again")]
    Flawed(String),

    /// Each difference, in words.
    #[error(
        "the two runs were not measured alike: {}\n  undo that, or else save the baseline again; \
         against another commit, give the changed case a new name",
        .0.join("; ")
    )]
    Unlike(Vec<String>),

    #[error("{0:?} is both a counter and a QPERF_METRIC figure; rename one of the two")]
    DoubledMetric(String),

    #[error(
        "the baseline has no event {event:?}; save it again, or with `diff`, choose another with \
         --event"
    )]
    NoEvent { event: String },

    #[error(
        "the {side} has no metric {metric:?}; have the guest print or count it{}",
        candidates(near)
    )]
    NoMetric { side: &'static str, metric: String, near: Vec<String> },

    #[error(
        "the {side} has no figure {name:?}; give the case its trace, lock or event, and save the \
         baseline again{}",
        candidates(near)
    )]
    NoTimed { side: &'static str, name: String, near: Vec<String> },

    #[error("the {side} has no {phase} phase; give the case markers or hooks")]
    NoPhase { side: &'static str, phase: String },

    #[error(
        "no one function {wanted:?} ran in the {side}'s {phase}; correct the limit, or save the \
         baseline again{}",
        candidates(near)
    )]
    NoFunction { side: &'static str, phase: String, wanted: String, near: Vec<String> },

    #[error("{0} has another path in the baseline; save it again")]
    OtherPath(String),

    #[error(
        "{0} has no cost of its own, as it is inlined or only calls; keep it out of line, or limit \
         its cost = \"self\" or \"total\""
    )]
    NoOwnCost(String),
}

impl LimitError {
    /// For a run that stood in for its own base.
    pub fn about_run(mut self) -> Self {
        if let Self::NoMetric { side, .. }
        | Self::NoTimed { side, .. }
        | Self::NoPhase { side, .. }
        | Self::NoFunction { side, .. } = &mut self
        {
            *side = "run";
        }
        self
    }
}

fn candidates(names: &[String]) -> String {
    if names.is_empty() { String::new() } else { format!("\n  candidates: {}", names.join(", ")) }
}
