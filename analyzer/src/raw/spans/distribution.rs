//! A histogram of bounded size. Totals and extremes are exact, and percentiles are within a thousandth.

use std::collections::BTreeMap;

/// Values that agree in this many leading bits share a bucket.
const LEADING_BITS: u32 = 11;

#[derive(Clone, Default)]
pub struct Distribution {
    pub count: u64,
    pub total: u64,
    pub max: u64,
    min: Option<u64>,
    /// Each bucket's count and largest value, keyed by the lowest value that the bucket can hold.
    buckets: BTreeMap<u64, (u64, u64)>,
}

impl Distribution {
    pub fn add(&mut self, value: u64) {
        self.add_to_totals(value);
        let dropped_bits = (u64::BITS - value.leading_zeros()).saturating_sub(LEADING_BITS);
        self.add_to_bucket(value >> dropped_bits << dropped_bits, (1, value));
    }

    /// Adds a value without a bucket, which saves memory where no percentile is wanted.
    pub fn add_to_totals(&mut self, value: u64) {
        let (min, buckets) = (Some(value), BTreeMap::new());
        self.merge(&Self { count: 1, total: value, max: value, min, buckets });
    }

    pub fn merge(&mut self, other: &Self) {
        self.count += other.count;
        self.total = self.total.saturating_add(other.total);
        self.max = self.max.max(other.max);
        self.min = self.min.into_iter().chain(other.min).min();
        other.buckets.iter().for_each(|(&lowest, &bucket)| self.add_to_bucket(lowest, bucket));
    }

    pub fn min(&self) -> u64 {
        self.min.unwrap_or(0)
    }

    /// The nearest-rank percentile, rounded up to the largest value in its bucket.
    pub fn percentile(&self, percent: u64) -> u64 {
        let (rank, mut seen) = ((self.count * percent).div_ceil(100), 0);
        let found = self.buckets().find(|&(_, count)| {
            seen += count;
            seen >= rank
        });
        found.map_or(0, |(value, _)| value)
    }

    /// Each bucket's largest value and its count, in rising order.
    pub fn buckets(&self) -> impl Iterator<Item = (u64, u64)> {
        self.buckets.values().map(|&(count, largest)| (largest, count))
    }

    fn add_to_bucket(&mut self, lowest: u64, (count, largest): (u64, u64)) {
        let bucket = self.buckets.entry(lowest).or_default();
        *bucket = (bucket.0 + count, bucket.1.max(largest));
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_percentile_is_within_a_thousandth(mut values in prop::collection::vec(prop_oneof![0..5000_u64, 1_000_000..1_010_000_u64, 0..1_u64 << 50], 1..400)) {
            let mut halves = [Distribution::default(), Distribution::default()];
            values.iter().enumerate().for_each(|(index, &value)| halves[index % 2].add(value));
            let [mut all, other] = halves;
            all.merge(&other);
            values.sort_unstable();
            prop_assert_eq!((all.min(), all.max, all.total), (values[0], values[values.len() - 1], values.iter().sum()));
            for percent in [50, 99] {
                let exact = values[(values.len() * percent).div_ceil(100) - 1];
                prop_assert!((exact..=exact + exact / 1000).contains(&all.percentile(percent as u64)));
            }
        }
    }

    #[test]
    fn memory_stays_bounded_however_many_values_are_added() {
        let mut all = Distribution::default();
        (0..1_000_000).for_each(|value| all.add(value));
        assert!(all.buckets.len() < 12_000, "{}", all.buckets.len());
    }
}
