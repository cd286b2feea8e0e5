//! Folded stacks, read without qperf's own code.

#[derive(Debug, PartialEq)]
pub struct Folded(pub Vec<(Vec<String>, u64)>);

impl Folded {
    pub fn parse(text: &str) -> Self {
        let line = |line: &str| {
            let (stack, weight) = line.rsplit_once(' ').unwrap();
            (stack.split(';').map(str::to_owned).collect(), weight.parse().unwrap())
        };
        Self(text.lines().map(line).collect())
    }

    pub fn total(&self) -> u64 {
        self.weight(|_| true)
    }

    pub fn weight(&self, is_counted: impl Fn(&[String]) -> bool) -> u64 {
        self.0.iter().filter(|(stack, _)| is_counted(stack)).map(|(_, weight)| weight).sum()
    }

    pub fn percent(&self, is_counted: impl Fn(&[String]) -> bool) -> f64 {
        100.0 * self.weight(is_counted) as f64 / self.total() as f64
    }

    /// The share of the stacks that end in this function.
    pub fn self_percent(&self, function: &str) -> f64 {
        self.percent(|stack| stack.last().unwrap() == function)
    }

    /// The stacks that have this frame.
    pub fn with(&self, function: &str) -> Self {
        Self(
            self.0
                .iter()
                .filter(|(stack, _)| stack.iter().any(|frame| frame == function))
                .cloned()
                .collect(),
        )
    }

    pub fn stacks(&self) -> Vec<String> {
        self.0.iter().map(|(stack, _)| stack.join(";")).collect()
    }
}
