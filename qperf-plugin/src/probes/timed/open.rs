//! The calls of watched functions that have not returned. Each is keyed by the stack pointer that
//! it will return with, which stays right through recursion, tail calls and a move to another vCPU.

use std::collections::HashMap;

use qperf_format::timing::WatchedFunction;

use super::hit::SpanStart;
use super::time_slice::SwitchedOut;
use crate::probes::return_sites::{Site, Sites};

/// Calls that never return pile up. At this many, the older half is evicted.
const MOST_OPEN: usize = 1 << 16;

pub struct Call {
    pub function: &'static WatchedFunction,
    pub returns_to: u64,
    /// Whether no call instruction entered the function, as for a trap handler. Its return address
    /// is then not watched, so its own return instructions end the call.
    pub is_uncalled: bool,
    /// Set for a call in user mode, since other processes use the same addresses.
    pub address_space: Option<u64>,
    pub argument: Option<u64>,
    pub start: SpanStart,
    /// For a switch, the task that made the call.
    pub switched_out: Option<Box<SwitchedOut>>,
}

pub struct OpenCalls {
    sites: &'static Sites,
    /// The calls for each stack pointer, the earliest first. Tail calls share a stack pointer.
    by_frame: HashMap<u64, Vec<Call>>,
    count: usize,
}

impl OpenCalls {
    pub fn new(sites: &'static Sites) -> Self {
        Self { sites, by_frame: HashMap::new(), count: 0 }
    }

    pub fn at(&self, sp: u64) -> &[Call] {
        self.by_frame.get(&sp).map_or(&[], Vec::as_slice)
    }

    /// Adds the call, and returns the calls that were evicted to make room.
    pub fn add(&mut self, sp: u64, call: Call) -> Vec<Call> {
        let mut dropped = Vec::new();
        if self.count >= MOST_OPEN {
            let nanos = |call: &Call| call.start.reading.stamp.nanos;
            let mut times = Vec::from_iter(self.by_frame.values().flatten().map(nanos));
            let middle = *times.select_nth_unstable(MOST_OPEN / 2).1;
            let mut frames = Vec::from_iter(self.by_frame.keys().copied());
            frames.sort_unstable();
            dropped
                .extend(frames.into_iter().flat_map(|sp| self.take(sp, |it| nanos(it) <= middle)));
        }
        self.sites.add_call(Site::at(call.returns_to), call.is_uncalled);
        self.by_frame.entry(sp).or_insert_with(|| Vec::with_capacity(1)).push(call);
        self.count += 1;
        dropped
    }

    pub fn take(&mut self, sp: u64, is_wanted: impl Fn(&Call) -> bool) -> Vec<Call> {
        let Some(calls) = self.by_frame.remove(&sp) else { return Vec::new() };
        let (taken, kept) = match calls.iter().all(&is_wanted) {
            true => (calls, Vec::new()),
            false => calls.into_iter().partition(is_wanted),
        };
        self.by_frame.extend((!kept.is_empty()).then_some((sp, kept)));
        for call in &taken {
            self.sites.remove_call(Site::at(call.returns_to), call.is_uncalled);
        }
        self.count -= taken.len();
        taken
    }

    /// All open calls, sorted so that the output does not depend on the order of the hash map.
    pub fn all(&self) -> impl Iterator<Item = &Call> {
        let mut frames = Vec::from_iter(&self.by_frame);
        frames.sort_unstable_by_key(|&(sp, _)| sp);
        frames.into_iter().flat_map(|(_, calls)| calls)
    }

    /// The tasks that wait inside a function that switches.
    pub fn switched_out(&mut self) -> impl Iterator<Item = &mut SwitchedOut> {
        let mut calls = Vec::from_iter(self.by_frame.values_mut().flatten());
        calls.sort_unstable_by_key(|call| call.start.reading.context);
        calls.into_iter().filter_map(|call| call.switched_out.as_deref_mut())
    }
}
