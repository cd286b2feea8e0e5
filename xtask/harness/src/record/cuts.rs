//! Turns a job's markers and function names into the places that the plugin watches.

use std::path::Path;

use qperf_analyzer::internal::run::{Functions, Trigger};
use qperf_format::cuts::Cuts;
use qperf_format::settings::MarkedFunction;

use crate::error::Error;
use crate::job::Job;

pub struct CutsDraft {
    pub marked_functions: Vec<MarkedFunction>,
    pub markers: Vec<String>,
}

impl CutsDraft {
    pub fn new(Job { window, .. }: &Job, functions: &Functions) -> Result<Self, Error> {
        let (mut marked_functions, mut markers) = (Vec::new(), Vec::new());
        let prompt = window.typing.as_ref().map(|typing| Trigger::Marker(typing.prompt.clone()));
        // A function that is both the start and the stop is marked only as the stop, which serves both.
        let start = window.start.as_ref().filter(|_| window.start != window.stop);
        for (trigger, once) in [(start, true), (window.stop.as_ref().or(prompt.as_ref()), false)] {
            match trigger {
                Some(Trigger::Marker(text)) => markers.push(text.clone()),
                Some(Trigger::Function(name)) => {
                    let marked = |entry| MarkedFunction { name: name.clone(), entry, once };
                    marked_functions.extend(functions.entries(name)?.into_iter().map(marked));
                }
                _ => {}
            }
        }
        Ok(Self { marked_functions, markers })
    }

    /// The cuts of a run in this folder.
    pub fn in_folder(&self, _folder: &Path) -> Cuts {
        Cuts { markers: self.markers.clone() }
    }
}
