//! Parses the value of `--allocator`.

use std::str::FromStr;

use qperf_binary::split_outside_brackets;
use qperf_format::event::argument_index;

use super::timed::split_suffix;
use crate::allocators::Signature;

/// `ALLOC:argN,FREE`. A number in place of `argN` is a fixed size, and `FREE` may end in `:argN` too.
/// `none` has no functions, and turns the known allocators off.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AllocatorFlag(pub Vec<(String, Signature)>);

impl FromStr for AllocatorFlag {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const FORM: &str = "name the function that allocates with the argument that is its size, and then the one \
                            that releases, as in pool_get:arg1,pool_put:arg1; for more pairs, repeat --allocator";
        if text == "none" {
            return Ok(Self(Vec::new()));
        }
        let parts = Vec::from_iter(split_outside_brackets(text, ",").into_iter().map(split_suffix));
        let [(allocate, Some(size)), (release, block)] = parts[..] else { return Err(FORM) };
        if allocate.is_empty() || release.is_empty() || allocate == release {
            return Err(FORM);
        }
        let size = match size.parse() {
            Ok(bytes @ 1..) => Signature::AllocatesFixed(bytes),
            _ => Signature::Allocates(argument_index(size)?),
        };
        Ok(Self(vec![
            (allocate.into(), size),
            (release.into(), Signature::Releases(block.map_or(Ok(0), argument_index)?)),
        ]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_size_is_an_argument_or_a_number() {
        let parse = |text: &str| {
            text.parse::<AllocatorFlag>().map(|it| it.0).ok().map(|it| [it[0].1, it[1].1])
        };
        assert_eq!(
            parse("P<A, B>::get:arg1, put:arg2"),
            Some([Signature::Allocates(1), Signature::Releases(2)])
        );
        assert_eq!(
            parse("page:4096,drop"),
            Some([Signature::AllocatesFixed(4096), Signature::Releases(0)])
        );
        assert_eq!(["a,b", "a:arg0", "a:0,b", "a:arg0,a", "a:arg0,b:1"].map(parse), [None; 5]);
    }
}
