//! The calls that have not returned. Each is known by the stack pointer that it will return with,
//! which holds through recursion, tail calls and a move to another vCPU.

use std::collections::HashMap;

use qperf_format::timing::WatchedFunction;

use super::contexts::Parked;
use super::here::Start;
use super::sites::{Site, Sites};

/// Calls that never return pile up. At this many, the older half is given up on.
const MOST_OPEN: usize = 1 << 16;

pub struct Call {
    pub function: &'static WatchedFunction,
    pub returns_to: u64,
    /// Whether no call instruction made it, so that its return may not be seen at its site.
    pub is_planted: bool,
    /// Set for a call in a program, as other programs have the same addresses.
    pub address_space: Option<u64>,
    pub argument: Option<u64>,
    pub start: Start,
    /// For a switch, the task that made the call.
    pub parked: Option<Box<Parked>>,
}

pub struct OpenCalls {
    sites: &'static Sites,
    /// Those with one stack pointer are in the order of their entries. Tail calls make for several.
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

    /// Gives the calls that had to make room.
    pub fn add(&mut self, sp: u64, call: Call) -> Vec<Call> {
        let mut dropped = Vec::new();
        if self.count >= MOST_OPEN {
            let mut times = Vec::from_iter(
                self.by_frame.values().flatten().map(|it| it.start.reading.stamp.nanos),
            );
            let middle = *times.select_nth_unstable(MOST_OPEN / 2).1;
            dropped = self.take_anywhere(|it| it.start.reading.stamp.nanos <= middle);
        }
        self.sites.expect(Site::at(call.returns_to), call.is_planted);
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
        taken.iter().for_each(|call| self.sites.forget(Site::at(call.returns_to), call.is_planted));
        self.count -= taken.len();
        taken
    }

    pub fn all(&self) -> impl Iterator<Item = &Call> {
        let mut frames = Vec::from_iter(&self.by_frame);
        frames.sort_unstable_by_key(|&(sp, _)| sp);
        frames.into_iter().flat_map(|(_, calls)| calls)
    }

    fn take_anywhere(&mut self, is_wanted: impl Fn(&Call) -> bool) -> Vec<Call> {
        let mut frames = Vec::from_iter(self.by_frame.keys().copied());
        frames.sort_unstable();
        frames.into_iter().flat_map(|sp| self.take(sp, &is_wanted)).collect()
    }

    pub fn parked(&mut self) -> impl Iterator<Item = &mut Parked> {
        let mut calls = Vec::from_iter(self.by_frame.values_mut().flatten());
        calls.sort_unstable_by_key(|call| call.start.reading.context);
        calls.into_iter().filter_map(|call| call.parked.as_deref_mut())
    }
}
