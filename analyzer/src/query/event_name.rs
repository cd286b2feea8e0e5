//! Finds which of a run's events a user means.

use qperf_format::event::EventSpec;

use crate::support::Error;

/// The index of the event that `wanted` names. A call that is weighed by an argument can be named
/// `call:f by arg0` or `call:f,weight=arg0`, or just `call:f` if that names no other event.
pub fn find_event(wanted: &str, known: &[&str]) -> Result<usize, Error> {
    // An event that `--event` cannot record, such as `imported`, matches only by its exact name.
    let name = wanted.parse().map_or(wanted.into(), |spec: EventSpec| spec.name());
    let is_weighed_form = |&index: &usize| {
        known[index].parse().is_ok_and(|spec| EventSpec { weight: None, ..spec }.name() == name)
    };
    let weighed: Vec<_> = (0..known.len()).filter(is_weighed_form).collect();
    match (known.iter().position(|&known| known == name), &weighed[..]) {
        (Some(index), _) | (None, &[index]) => Ok(index),
        _ => Err(Error::UnknownEvent {
            wanted: wanted.into(),
            known: known.iter().map(|&name| name.into()).collect(),
        }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_event_answers_to_its_name_and_to_what_recorded_it() {
        let known = [
            "mmio",
            "call:f",
            "call:f by arg0",
            "call:g<a,b> by arg1",
            "call:h by arg0",
            "call:h by arg1",
        ];
        let find = |wanted| find_event(wanted, &known).ok();
        assert_eq!(["mmio", "mmio,period=5", "call:f"].map(find), [Some(0), Some(0), Some(1)]);
        assert_eq!(["call:f by arg0", "call:f,weight=arg0,period=2"].map(find), [Some(2); 2]);
        assert_eq!(find("call:g<a,b>"), Some(3));
        assert_eq!(["call:h", "call:f,weight=arg1", "wall", ""].map(find), [None; 4]);
    }
}
