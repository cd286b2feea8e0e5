//! Calls and locks are timed by a nanosecond clock. This table stores the value of that clock whenever
//! the console log has grown or a mark was recorded, so that the analyzer can give phase boundaries and
//! console lines a time on that clock too.

use super::chunk::{self, Chunk};
use super::sample::Moment;
use crate::bytes::{Decoder, Malformed};

/// Each entry pairs the clock's value with the [`Moment`] at which it was read: the host time, the
/// console's length and the number of marks. `Moment::instructions` is not stored.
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
