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

    /// The share of the weight that is counted. There must be some weight.
    #[track_caller]
    pub fn percent(&self, is_counted: impl Fn(&[String]) -> bool) -> f64 {
        assert!(self.total() > 0, "an empty profile has no shares");
        100.0 * self.weight(is_counted) as f64 / self.total() as f64
    }

    /// There must be at least `count` samples, where each weighs `period`.
    #[track_caller]
    pub fn assert_samples(&self, count: u64, period: u64, what: &str) {
        let found = self.total() / period;
        assert!(found >= count, "{what} has {found} samples, and needs {count}");
    }

    /// There must be stacks, and each of them must be right.
    #[track_caller]
    pub fn assert_each_stack(&self, is_right: impl Fn(&[String]) -> bool, what: &str) {
        assert!(self.total() > 0, "{what}: there are no stacks");
        let wrong: Vec<_> = self.0.iter().filter(|(stack, _)| !is_right(stack)).collect();
        assert!(wrong.is_empty(), "{what}: these stacks are wrong: {wrong:?}");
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

    /// The stacks that do not pass a test.
    pub fn without(&self, is_left_out: impl Fn(&[String]) -> bool) -> Self {
        Self(self.0.iter().filter(|(stack, _)| !is_left_out(stack)).cloned().collect())
    }

    pub fn stacks(&self) -> Vec<String> {
        self.0.iter().map(|(stack, _)| stack.join(";")).collect()
    }
}
