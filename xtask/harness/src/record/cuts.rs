//! Turns a job's markers and function names into the places that the plugin watches.

use std::path::Path;

use qperf_analyzer::internal::run::{Functions, Trigger};
use qperf_format::cuts::{Cuts, Edge};
use qperf_format::settings::MarkedFunction;

use crate::error::Error;
use crate::job::Job;
use crate::store::{ORDERS_FILE, TYPING_FILE};

#[derive(Default)]
pub struct CutsDraft {
    pub marked_functions: Vec<MarkedFunction>,
    pub markers: Vec<String>,
    start: Option<Edge>,
    stop: Option<Edge>,
    stops_at_prompt: bool,
    is_typed: bool,
    has_shell: bool,
}

impl CutsDraft {
    pub fn new(
        Job { window, supervision, .. }: &Job,
        functions: &Functions,
    ) -> Result<Self, Error> {
        let mut draft = Self { is_typed: window.typing.is_some(), ..Self::default() };
        draft.has_shell = supervision.script.prompt.is_some();
        let prompt = window.typing.as_ref().map(|typing| Trigger::Marker(typing.prompt.clone()));
        draft.stops_at_prompt = draft.is_typed && window.stop.is_none();
        // A function that is both the start and the stop is marked only as the stop, which serves both.
        let is_both = window.start.is_some() && window.start == window.stop;
        draft.start = draft.edge(window.start.as_ref().filter(|_| !is_both), true, functions)?;
        draft.stop = draft.edge(window.stop.as_ref().or(prompt.as_ref()), false, functions)?;
        if is_both {
            draft.start = draft.stop.clone();
        }
        Ok(draft)
    }

    /// The cuts of a run in this folder.
    pub fn in_folder(&self, folder: &Path) -> Cuts {
        let typing = self.is_typed.then(|| folder.join(TYPING_FILE));
        Cuts {
            start: self.start.clone(),
            stop: self.stop.clone(),
            stops_at_prompt: self.stops_at_prompt,
            typing,
            orders: self.has_shell.then(|| folder.join(ORDERS_FILE)),
        }
    }

    fn edge(
        &mut self,
        trigger: Option<&Trigger>,
        once: bool,
        functions: &Functions,
    ) -> Result<Option<Edge>, Error> {
        Ok(match trigger {
            Some(Trigger::Marker(text)) => {
                self.markers.push(text.clone());
                Some(Edge::Text(text.clone()))
            }
            Some(Trigger::Function(name)) => {
                let entries = functions.entries(name)?;
                let marked = |&entry| MarkedFunction { name: name.clone(), entry, once };
                self.marked_functions.extend(entries.iter().map(marked));
                let back_jumps = functions.back_jumps(&entries).into_iter();
                Some(Edge::Function(back_jumps.map(|it| [it.jump, it.next]).collect()))
            }
            _ => None,
        })
    }
}
