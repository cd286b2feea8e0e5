//! The mean of a figure over several runs, and how far two such means can differ by chance. The runs
//! are *schedules*: different fixed timings of one deterministic job.

/// Student's t by degrees of freedom, for two-sided 99% and 99.9%.
const STUDENT: [(f64, [f64; 2]); 16] = [
    (1.0, [63.657, 636.619]),
    (2.0, [9.925, 31.599]),
    (3.0, [5.841, 12.924]),
    (4.0, [4.604, 8.610]),
    (5.0, [4.032, 6.869]),
    (6.0, [3.707, 5.959]),
    (7.0, [3.499, 5.408]),
    (8.0, [3.355, 5.041]),
    (9.0, [3.250, 4.781]),
    (10.0, [3.169, 4.587]),
    (12.0, [3.055, 4.318]),
    (15.0, [2.947, 4.073]),
    (20.0, [2.845, 3.850]),
    (30.0, [2.750, 3.646]),
    (60.0, [2.660, 3.460]),
    (120.0, [2.617, 3.373]),
];

/// The confidence level of an error bound.
#[derive(Clone, Copy, Debug)]
pub(super) enum Confidence {
    /// 99%, for a total or a guest's figure.
    Single,
    /// 99.9%, for a function. Among so many, some would exceed a 99% bound by chance.
    OneOfMany,
}

/// How a figure varies on one side of a comparison.
#[derive(Clone, Copy, Debug)]
pub(super) struct Scatter {
    /// The standard deviation between schedules.
    pub deviation: u64,
    pub runs: u32,
}

/// The mean, rounded to the nearest whole number.
pub(super) fn mean(values: &[u64]) -> u64 {
    let (sum, count) = (values.iter().copied().map(u128::from).sum::<u128>(), values.len() as u128);
    ((sum + count / 2) / count.max(1)) as u64
}

/// The standard deviation, rounded up so that only equal values have none.
pub(super) fn deviation(values: &[u64]) -> u64 {
    let least = values.iter().copied().min().unwrap_or(0);
    let excesses: Vec<_> = values.iter().map(|value| (value - least) as f64).collect();
    variance(&excesses).sqrt().ceil() as u64
}

/// The unbiased estimate of the variance, which is zero for a single value.
pub(super) fn variance(values: &[f64]) -> f64 {
    let count = values.len() as f64;
    let mean = values.iter().sum::<f64>() / count;
    values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (count - 1.0).max(1.0)
}

/// By how much the mean of the second side's runs is larger, and the most that chance could make of that.
pub(super) fn difference(sides: &[Vec<f64>; 2], confidence: Confidence) -> (f64, f64) {
    let [base, new] = sides.each_ref().map(|runs| runs.iter().sum::<f64>() / runs.len() as f64);
    let scatter = |runs: &Vec<f64>| Scatter {
        deviation: variance(runs).sqrt().round() as u64,
        runs: runs.len() as u32,
    };
    (new - base, schedule_error(sides.each_ref().map(scatter), confidence) as f64)
}

/// The error that sampling can make, taken as three standard deviations.
pub(super) fn sampling_error(variance: f64) -> u64 {
    (3.0 * variance.sqrt()) as u64
}

/// The most by which the means of two sides that cost the same differ, by Welch's test. A side with
/// one schedule is taken to vary as the other does.
pub(super) fn schedule_error(sides: [Scatter; 2], confidence: Confidence) -> u64 {
    let [one, other] = sides.map(|it| ((it.deviation as f64).powi(2), f64::from(it.runs)));
    let (variance, freedom) = match (one, other) {
        ((_, ..=1.0), (_, ..=1.0)) | ((0.0, _), (0.0, _)) => return 0,
        ((variance, count), (_, ..=1.0)) | ((_, ..=1.0), (variance, count)) => {
            (variance / count + variance, count - 1.0)
        }
        _ => {
            let parts = [one, other].map(|(variance, count)| (variance / count, count - 1.0));
            let sum = parts[0].0 + parts[1].0;
            let inverse = parts.map(|(part, freedom)| (part / sum).powi(2) / freedom);
            // The side with fewer runs may have met little of the spread that the other has shown.
            let pooled = (one.0 * parts[0].1 + other.0 * parts[1].1) / (parts[0].1 + parts[1].1);
            let least =
                if one.0.min(other.0) > 0.0 { pooled / one.1 + pooled / other.1 } else { 0.0 };
            (sum.max(least), 1.0 / (inverse[0] + inverse[1]))
        }
    };
    // A row with fewer degrees of freedom errs on the safe side. The margin keeps a rounding error
    // from selecting the row before the right one.
    let row = STUDENT.iter().rfind(|&&(row, _)| row <= freedom + 1e-6).unwrap_or(&STUDENT[0]);
    (row.1[confidence as usize] * variance.sqrt()).ceil() as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    fn error(sides: [(u64, u32); 2]) -> u64 {
        let sides = sides.map(|(deviation, runs)| Scatter { deviation, runs });
        schedule_error(sides, Confidence::Single)
    }

    #[test]
    fn large_figures_keep_their_small_differences() {
        let values = [1, 3, 5].map(|value| (1 << 62) + value);
        assert_eq!((mean(&values), deviation(&values)), ((1 << 62) + 3, 2));
        assert_eq!([deviation(&[7, 7, 7]), deviation(&[7, 7, 8])], [0, 1]);
    }

    #[test]
    fn the_error_is_welchs() {
        // 3.355 · 1000 · √(2/5), 4.604 · 1000 · √(1/5) and 4.604 · 1000 · √(1/5 + 1).
        assert_eq!(error([(1000, 5), (1000, 5)]), 2122);
        assert_eq!(error([(1000, 5), (0, 5)]), 2059);
        assert_eq!([error([(1000, 5), (0, 1)]), error([(0, 1), (1000, 5)])], [5044; 2]);
        assert_eq!([error([(0, 5), (0, 5)]), error([(0, 1), (0, 1)])], [0; 2]);
    }

    #[test]
    fn a_short_side_that_met_little_spread_is_not_trusted() {
        // 2.947 · √((9 · 100² + 19 · 1000²) / 28 · (1/10 + 1/20)), where Welch's test gives 666.
        assert_eq!(error([(100, 10), (1000, 20)]), 943);
    }

    #[test]
    fn sides_that_cost_the_same_seldom_pass_the_error_however_few_their_schedules() {
        let mut state = 1_u64;
        let mut uniform = || {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            state >> 48
        };
        for counts in [[2, 2], [3, 3], [5, 1], [5, 5], [20, 10]] {
            let is_false_alarm = |_: &u32| {
                let mut figure = || (0..6).map(|_| uniform()).sum();
                let sides = counts.map(|count| Vec::from_iter((0..count).map(|_| figure())));
                let scatter = [0, 1].map(|side| (deviation(&sides[side]), counts[side]));
                mean(&sides[0]).abs_diff(mean(&sides[1])) > error(scatter)
            };
            let alarms = (0..4000).filter(is_false_alarm).count();
            assert!((1..=60).contains(&alarms), "{alarms} of 4,000 with {counts:?} schedules");
        }
    }
}
