//! Keeps track of who holds which lock, so that a release can be matched with its acquisition.

use std::collections::HashMap;

use qperf_format::recording::{Span, SpanKind};

use super::hit::{Reading, SpanStart};

/// With more holders of one lock or more held locks than this, the releases must be going unseen,
/// as they do when they are inlined.
const MOST_HOLDERS: usize = 256;
const MOST_HELD: usize = 1 << 16;

/// A lock, as one call names it: the index of the `--lock` pair of functions, and the lock's
/// address if those functions take one.
#[derive(Clone, Copy)]
pub struct Lock {
    pub pair: u8,
    pub address: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Identity {
    /// Any pair may release what another has acquired.
    Address(u64),
    /// A pair without an argument has one lock on each vCPU.
    Pair(u8, u32),
}

impl Lock {
    /// Stores this lock's identity in the span.
    pub fn tag(self, span: Span) -> Span {
        Span { subject: self.pair, key: self.address.unwrap_or(0), ..span }
    }

    fn on(self, cpu: u32) -> Identity {
        self.address.map_or(Identity::Pair(self.pair, cpu), Identity::Address)
    }
}

/// The holders of each lock, the earliest first. A shared or recursive lock has several.
#[derive(Default)]
pub struct Locks(HashMap<Identity, (Lock, Vec<SpanStart>)>);

pub enum Release {
    /// The release ends the hold time that began at this start.
    Of(SpanStart),
    /// Calls of a pair without an argument nest, and an outer call still holds the lock.
    Inner,
    /// Nobody was seen to hold the lock.
    Stray,
}

impl Locks {
    /// Adds a holder. Any holders that are evicted to make room go to `out` as unfinished spans.
    pub fn acquire(&mut self, lock: Lock, holder: SpanStart, out: &mut Vec<Span>) {
        if self.0.len() >= MOST_HELD {
            out.extend(std::mem::take(self).unfinished());
        }
        let (_, holders) =
            self.0.entry(lock.on(holder.reading.stamp.cpu)).or_insert((lock, Vec::new()));
        if holders.len() >= MOST_HOLDERS {
            out.push(lock.tag(holders.remove(0).unfinished(SpanKind::Hold)));
        }
        holders.push(holder);
    }

    /// Picks the holder that this release belongs to: preferably one in the same task, and then one
    /// on the same vCPU. A lock may be released by another task after a switch, or on another vCPU.
    pub fn release(&mut self, lock: Lock, by: &Reading) -> Release {
        let key = lock.on(by.stamp.cpu);
        let Some((_, holders)) = self.0.get_mut(&key) else { return Release::Stray };
        let likeness = |it: &SpanStart| {
            (it.reading.context == by.context, it.reading.stamp.cpu == by.stamp.cpu)
        };
        let index =
            (0..holders.len()).max_by_key(|&index| lock.address.map(|_| likeness(&holders[index])));
        let holder = holders.remove(index.expect("a lock without holders is not kept"));
        match holders.is_empty() {
            true => drop(self.0.remove(&key)),
            false if lock.address.is_none() => return Release::Inner,
            false => {}
        }
        Release::Of(holder)
    }

    pub fn unfinished(&self) -> impl Iterator<Item = Span> {
        let mut held = Vec::from_iter(&self.0);
        held.sort_unstable_by_key(|it| it.0);
        held.into_iter().flat_map(|(_, (lock, holders))| {
            holders.iter().map(|it| lock.tag(it.unfinished(SpanKind::Hold)))
        })
    }
}
