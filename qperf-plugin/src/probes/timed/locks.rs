//! Who holds which lock.

use std::collections::HashMap;

use qperf_format::recording::{Span, SpanKind};

use super::here::{Reading, Start};

/// Beyond these, releases are taken to go unseen, as they do when they are inlined.
const MOST_HOLDERS: usize = 256;
const MOST_HELD: usize = 1 << 16;

/// A pair of functions, and the address that they were given if they take one.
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
    pub fn about(self, span: Span) -> Span {
        Span { subject: self.pair, key: self.address.unwrap_or(0), ..span }
    }

    fn on(self, cpu: u32) -> Identity {
        self.address.map_or(Identity::Pair(self.pair, cpu), Identity::Address)
    }
}

/// The holders of each lock, the earliest first. Readers and recursion make for several.
#[derive(Default)]
pub struct Locks(HashMap<Identity, (Lock, Vec<Start>)>);

pub enum Release {
    Of(Start),
    /// An outer call of a pair without an argument still holds it.
    Inner,
    Stray,
}

impl Locks {
    /// `out` gets the holds that are given up on.
    pub fn acquire(&mut self, lock: Lock, holder: Start, out: &mut Vec<Span>) {
        if self.0.len() >= MOST_HELD {
            out.extend(std::mem::take(self).unfinished());
        }
        let (_, holders) =
            self.0.entry(lock.on(holder.reading.stamp.cpu)).or_insert((lock, Vec::new()));
        if holders.len() >= MOST_HOLDERS {
            out.push(lock.about(holders.remove(0).unfinished(SpanKind::Hold)));
        }
        holders.push(holder);
    }

    /// A lock may be handed to another task across a switch, or be released on another vCPU.
    pub fn release(&mut self, lock: Lock, by: &Reading) -> Release {
        let key = lock.on(by.stamp.cpu);
        let Some((_, holders)) = self.0.get_mut(&key) else { return Release::Stray };
        let likeness =
            |it: &Start| (it.reading.context == by.context, it.reading.stamp.cpu == by.stamp.cpu);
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
            holders.iter().map(|it| lock.about(it.unfinished(SpanKind::Hold)))
        })
    }
}
