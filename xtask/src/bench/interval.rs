//! A ratio of paired measurements, with its confidence interval.

use std::fmt;

/// Degrees of freedom, and the critical value of Student's t for a two-sided 95% interval. Between two
/// rows the earlier one is used, which widens the interval.
const STUDENT_T: [(usize, f64); 12] = [
    (1, 12.706),
    (2, 4.303),
    (3, 3.182),
    (4, 2.776),
    (5, 2.571),
    (6, 2.447),
    (7, 2.365),
    (8, 2.306),
    (10, 2.228),
    (14, 2.145),
    (20, 2.086),
    (40, 2.021),
];

/// The geometric mean of the ratios of pairs of measurements, with one pair from each round.
#[derive(Clone, Copy)]
pub struct Ratio {
    mean: f64,
    /// The 95% confidence interval is from `mean / error_factor` to `mean * error_factor`.
    error_factor: f64,
}

impl Ratio {
    pub fn of(values: &[f64], references: &[f64]) -> Self {
        let logs =
            Vec::from_iter(values.iter().zip(references).map(|(it, other)| (it / other).ln()));
        let count = logs.len() as f64;
        let mean = logs.iter().sum::<f64>() / count;
        let variance = logs.iter().map(|log| (log - mean).powi(2)).sum::<f64>() / (count - 1.0);
        let student = STUDENT_T.iter().rfind(|(freedom, _)| *freedom < logs.len());
        let margin = student.map_or(f64::INFINITY, |(_, t)| t * (variance / count).sqrt());
        Self { mean: mean.exp(), error_factor: margin.exp() }
    }

    pub fn is_within(self, percent: f64) -> bool {
        self.error_factor <= 1.0 + percent / 100.0
    }

    pub fn verdict(self, target: f64) -> &'static str {
        match (self.mean * self.error_factor <= target, self.mean / self.error_factor > target) {
            (true, _) => "met",
            (_, true) => "missed",
            _ => "cannot tell",
        }
    }
}

impl fmt::Display for Ratio {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { mean, error_factor } = self;
        let decimals = if *mean < 2.0 { 3 } else { 2 };
        write!(
            f,
            "{mean:.decimals$}× ({:.decimals$}–{:.decimals$})",
            mean / error_factor,
            mean * error_factor
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_target_inside_the_interval_is_neither_met_nor_missed() {
        // The logarithms have a mean of 0.02 and a standard error of 0.01 / √3.
        let ratio = Ratio::of(&[0.01, 0.02, 0.03].map(f64::exp), &[1.0; 3]);
        assert_eq!(ratio.to_string(), "1.020× (0.995–1.046)");
        assert_eq!(
            [0.99, 1.03, 1.05].map(|it| ratio.verdict(it)),
            ["missed", "cannot tell", "met"]
        );
        assert!(ratio.is_within(3.0) && !ratio.is_within(2.0));
        assert_eq!(Ratio::of(&[1.0], &[2.0]).verdict(1.0), "cannot tell");
    }
}
