//! Readings of the clock that times calls and locks, taken as the console log grew and as marks
//! were recorded. They let the analyzer place phases and console lines on the same timeline.

use super::chunk::{self, Chunk};
use super::sample::Moment;
use crate::bytes::{Decoder, Malformed};

/// Each reading is a time in nanoseconds and its moment. The moment's instructions are not stored.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Times(pub Vec<(u64, Moment)>);

impl Times {
    pub fn chunk(&self) -> Chunk {
        let mut last = [0; 4];
        Chunk::encode(chunk::TIMES, |out| {
            out.list(&self.0, |out, &(nanos, Moment { micros, console, marks, .. })| {
                for (last, value) in last.iter_mut().zip([nanos, micros, console, marks]) {
                    out.delta(last, value);
                }
            });
        })
    }

    pub(super) fn decode(input: &mut Decoder) -> Result<Self, Malformed> {
        let mut last = [0; 4];
        let readings = input.list(|input| {
            last.iter_mut().try_for_each(|last| input.delta(last).map(drop))?;
            let [nanos, micros, console, marks] = last;
            Ok((nanos, Moment { micros, instructions: 0, console, marks }))
        });
        readings.map(Self)
    }
}
