//! What is known of the values within one round of a loop, in terms of those at the round's start.

use std::collections::{BTreeMap, BTreeSet};

/// A register, the flags or a slot of the stack, numbered below 64.
pub type Location = u8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Source {
    Zero,
    /// What a location held when the round began.
    Start(Location),
    /// A word of memory outside the stack, which is known by its address or its offset from some pointer.
    Field(i64),
}

#[derive(Clone, Default, PartialEq, Eq)]
pub struct Value {
    /// A bit for each location whose value at the round's start went into this value.
    pub inputs: u64,
    pub is_from_memory: bool,
    /// The value comes from memory, a clock or a port, and so may change while the loop runs.
    pub is_from_outside: bool,
    /// The value may depend on the way that was taken, as the counter of an inner loop does.
    pub varies: bool,
    /// The value is known to be this source plus this constant.
    pub sum: Option<(Source, i64)>,
    /// The addresses of the instructions that may have computed the value. A copy computes nothing.
    pub origins: BTreeSet<u64>,
    /// The value was loaded from the stack, as a register is that a function restores.
    pub is_restored: bool,
}

impl Value {
    /// A new value that is computed from this one and `other`.
    pub fn with(self, other: &Self) -> Self {
        Self {
            inputs: self.inputs | other.inputs,
            is_from_memory: self.is_from_memory || other.is_from_memory,
            is_from_outside: self.is_from_outside || other.is_from_outside,
            varies: self.varies || other.varies,
            ..Self::default()
        }
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        self.origins == other.origins || self.sum.is_some() && self.sum == other.sum
    }

    /// The value where two ways meet.
    fn or(&self, other: &Self) -> Self {
        let either = self.clone().with(other);
        Self {
            varies: either.varies || self.origins != other.origins,
            sum: self.sum.filter(|_| self.sum == other.sum),
            origins: &self.origins | &other.origins,
            is_restored: self.is_restored || other.is_restored,
            ..either
        }
    }
}

/// The locations that have been written since the round began.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct State(pub BTreeMap<Location, Value>);

impl State {
    pub fn get(&self, location: Location) -> Value {
        self.0.get(&location).cloned().unwrap_or_else(|| Value {
            inputs: 1 << location,
            sum: Some((Source::Start(location), 0)),
            ..Value::default()
        })
    }

    /// A new value that is computed from these locations.
    pub fn combined(&self, locations: &[Location]) -> Value {
        locations.iter().fold(Value::default(), |value, &it| value.with(&self.get(it)))
    }

    /// Adds another way to the same instruction, and says whether that changed anything.
    pub fn merge(&mut self, other: &Self) -> bool {
        let written = self.0.keys().chain(other.0.keys());
        let merged = Self(written.map(|&it| (it, self.get(it).or(&other.get(it)))).collect());
        std::mem::replace(self, merged) != *self
    }

    /// For the state at a round's end: `inputs`, and all that went into them in earlier rounds.
    pub fn with_earlier(&self, mut inputs: u64) -> u64 {
        loop {
            let earlier = self.0.iter().filter(|(location, _)| inputs >> **location & 1 == 1);
            let more = earlier.fold(inputs, |all, (_, value)| all | value.inputs);
            if std::mem::replace(&mut inputs, more) == more {
                return inputs;
            }
        }
    }
}
