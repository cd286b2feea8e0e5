//! The cost of each source line, and which lines of two builds are the same.

use similar::{Algorithm, DiffOp, capture_diff_slices};

/// The digest of a line whose text is not known.
pub(super) const UNKNOWN_LINE: u32 = 0;

/// What a function's code on one line cost, inlined or not.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Line {
    /// The line's distance from the first line of the function that has a cost.
    pub offset: u32,
    /// The CRC-32 of the line's text, or zero if the text is not known.
    pub digest: u32,
    pub cost: u64,
    /// Among a caller's lines, `cost` is that of the callee, which the line called this often.
    pub calls: u64,
    /// The file and the line number. A baseline stores neither this field nor the two below.
    pub place: Option<(String, u32)>,
    pub text: String,
    /// The function that is inlined there and costs most.
    pub inner: String,
}

pub fn digest(text: &str) -> u32 {
    let mut sum = flate2::Crc::new();
    sum.update(text.as_bytes());
    sum.sum()
}

/// Whether a line of a function has another text. A line that ran on one side alone says nothing, as it
/// may only be another way through the same code.
pub fn is_edited(base: &[Line], new: &[Line]) -> bool {
    base.iter().any(|line| {
        let mut there = new.iter().filter(|it| it.offset == line.offset).peekable();
        there.peek().is_some() && there.all(|it| it.digest != line.digest)
    })
}

/// Pairs each line with its counterpart, in source order. An edit above a line changes the line's
/// number, so lines are matched by their text where both sides have text.
pub fn paired(sides: [&[Line]; 2]) -> Vec<[Option<&Line>; 2]> {
    let has_text = sides.iter().all(|lines| lines.iter().any(|line| line.digest != UNKNOWN_LINE));
    let key = |line: &Line| if has_text { line.digest } else { line.offset };
    let [base, new] = sides.map(|lines| Vec::from_iter(lines.iter().map(key)));
    let pairs = |operation: DiffOp| {
        let (base, new) = (&sides[0][operation.old_range()], &sides[1][operation.new_range()]);
        // Lines that replace as many others were edited. Otherwise nothing says which is which.
        if base.len() == new.len() {
            return Vec::from_iter(base.iter().zip(new).map(|(a, b)| [Some(a), Some(b)]));
        }
        let removed = base.iter().map(|line| [Some(line), None]);
        removed.chain(new.iter().map(|line| [None, Some(line)])).collect()
    };
    capture_diff_slices(Algorithm::Myers, &base, &new).into_iter().flat_map(pairs).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pairs(base: &str, new: &str) -> String {
        let [base, new] = [base, new].map(|texts| {
            let line = |(text, offset): (&str, u32)| Line {
                offset,
                digest: digest(text),
                text: text.into(),
                ..Line::default()
            };
            Vec::from_iter(texts.split(' ').zip(0..).map(line))
        });
        let name = |line: Option<&Line>| line.map_or("-".into(), |line| line.text.clone());
        Vec::from_iter(paired([&base, &new]).into_iter().map(|pair| pair.map(name).concat()))
            .join(" ")
    }

    #[test]
    fn a_line_keeps_its_counterpart_when_others_come_go_or_change() {
        assert_eq!(pairs("a b c", "a x b c"), "aa -x bb cc");
        assert_eq!(pairs("a b c", "b c"), "a- bb cc");
        assert_eq!(pairs("a b c", "a B c"), "aa bB cc");
        assert_eq!(pairs("a b c", "a x y c"), "aa b- -x -y cc");
    }
}
