//! Finds each place at which a phase may start or stop: marked functions and console markers.

mod functions;
mod markers;

use qperf_format::plan::Plan;
use qperf_format::recording::Cut;

use super::probe::{Poll, Probe, Translation};
use crate::lane::{Lanes, Marks};
use crate::sync::forever;
use functions::MarkedFunctions;
use markers::Markers;

/// Instructions between looks at the console, and so the most by which a marker's cut is late.
const CONSOLE_POLL_PERIOD: u64 = 900;

/// Cuts exact counts.
pub type Cutter = &'static (dyn Fn(Cut) + Send + Sync);

pub struct Cuts {
    pub marks: &'static Marks,
    functions: MarkedFunctions,
    /// Samples hold the console's length, so only exact counts need markers found here.
    markers: Option<(&'static Markers, Cutter)>,
}

impl Cuts {
    pub fn new(plan: &'static Plan, lanes: &'static Lanes, cutter: Option<Cutter>) -> Self {
        let search =
            |cutter| (forever(Markers::new(lanes.clock.console, &plan.cuts.markers)), cutter);
        let markers = cutter.filter(|_| !plan.cuts.markers.is_empty()).map(search);
        let marks = forever(Marks::new(lanes, move |cut| {
            markers.inspect(|(markers, cutter)| markers.catch_up(cutter));
            cutter.inspect(|cutter| cutter(cut));
        }));
        let functions = MarkedFunctions::new(&plan.settings.marked_functions, lanes.clock, marks);
        Self { marks, functions, markers }
    }

    pub fn poll(&'static self) -> Option<Poll> {
        let (markers, cutter) = self.markers?;
        Some(Poll { period: CONSOLE_POLL_PERIOD, run: Box::new(move |_| markers.catch_up(cutter)) })
    }
}

impl Probe for Cuts {
    fn attach(&'static self, translation: &Translation) {
        self.functions.attach(translation);
    }

    fn finish(&self) {
        self.markers.inspect(|(markers, cutter)| markers.catch_up(cutter));
    }
}
