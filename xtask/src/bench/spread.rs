//! The median of repeated measurements, and how far they scatter.

pub fn quartiles(mut values: Vec<f64>) -> [f64; 3] {
    values.sort_by(f64::total_cmp);
    [0.25, 0.5, 0.75].map(|part| {
        let position = part * (values.len() - 1) as f64;
        let (below, above) = (values[position.floor() as usize], values[position.ceil() as usize]);
        below + (above - below) * position.fract()
    })
}

/// The median and the quartiles, as in `1.02× (1.01–1.04)`.
pub fn shown(values: Vec<f64>, decimals: usize, unit: &str) -> String {
    let [low, median, high] = quartiles(values);
    format!("{median:.decimals$}{unit} ({low:.decimals$}–{high:.decimals$})")
}

/// The ratio in each round.
pub fn ratios(values: &[f64], references: &[f64]) -> Vec<f64> {
    values.iter().zip(references).map(|(value, reference)| value / reference).collect()
}
