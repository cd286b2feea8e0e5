//! Chooses the commits that `bisect` tries, so that few builds find the first bad commit. A
//! *suspect* is a commit that may still be that one. A commit that cannot be judged is *skipped*.

use std::collections::BTreeMap;

/// How far through the suspects to aim, indexed by the number of commits in a row that were skipped.
/// Commits that do not build tend to be neighbours, so after two the search moves away from them.
const AIMS: [f64; 6] = [0.5, 0.5, 0.25, 0.75, 0.125, 0.875];

pub struct Bisection {
    /// Parents come before their children.
    commits: Vec<Node>,
    skips_in_a_row: usize,
}

struct Node {
    id: String,
    parents: Vec<usize>,
    is_suspect: bool,
    is_skipped: bool,
}

impl Bisection {
    /// `lines` is the output of `git rev-list --parents`, oldest first, and ends in the bad commit.
    pub fn new(lines: &[Vec<String>]) -> Self {
        let indexes: BTreeMap<_, _> = lines.iter().map(|line| &line[0]).zip(0..).collect();
        let node = |line: &Vec<String>| Node {
            id: line[0].clone(),
            parents: line[1..].iter().filter_map(|id| indexes.get(id).copied()).collect(),
            is_suspect: true,
            is_skipped: false,
        };
        Self { commits: lines.iter().map(node).collect(), skips_in_a_row: 0 }
    }

    /// The suspects' ids. The last is known to be bad, and the others are untried or skipped.
    pub fn suspects(&self) -> Vec<&str> {
        self.commits.iter().filter(|it| it.is_suspect).map(|it| it.id.as_str()).collect()
    }

    /// Measures commits until none is left that would tell more. `is_bad` also gets the number of
    /// suspects, and gives `None` for a commit that it cannot judge.
    pub fn search<E>(
        &mut self,
        mut is_bad: impl FnMut(&str, usize) -> Result<Option<bool>, E>,
    ) -> Result<(), E> {
        while let Some(next) = self.next() {
            let verdict = is_bad(&self.commits[next].id, self.suspects().len())?;
            self.skips_in_a_row = verdict.map_or(self.skips_in_a_row + 1, |_| 0);
            self.commits[next].is_skipped = verdict.is_none();
            let Some(is_bad) = verdict else { continue };
            for (is_ancestor, commit) in self.ancestry(next).into_iter().zip(&mut self.commits) {
                commit.is_suspect &= is_ancestor == is_bad;
            }
        }
        Ok(())
    }

    fn next(&self) -> Option<usize> {
        // A commit's weight is the number of unskipped suspects that would remain if it were bad.
        let mut weights = Vec::<usize>::new();
        let counts = |commit: &Node| commit.is_suspect && !commit.is_skipped;
        for (index, commit) in self.commits.iter().enumerate() {
            weights.push(match commit.parents[..] {
                _ if !commit.is_suspect => 0,
                [parent] => weights[parent] + usize::from(counts(commit)),
                _ => (self.commits.iter().zip(self.ancestry(index)))
                    .filter(|&(commit, is_ancestor)| is_ancestor && counts(commit))
                    .count(),
            });
        }
        let bad = self.commits.iter().rposition(|it| it.is_suspect)?;
        let aim = weights[bad] as f64 * AIMS[self.skips_in_a_row % AIMS.len()];
        let distance = |&index: &usize| (weights[index] as f64 - aim).abs();
        let untried = (0..bad).filter(|&index| counts(&self.commits[index]));
        untried.min_by(|a, b| distance(a).total_cmp(&distance(b)))
    }

    /// For each commit, whether it is the commit `start` or an ancestor of that commit.
    fn ancestry(&self, start: usize) -> Vec<bool> {
        let mut is_ancestor = vec![false; self.commits.len()];
        is_ancestor[start] = true;
        for index in (0..=start).rev() {
            if is_ancestor[index] {
                self.commits[index].parents.iter().for_each(|&parent| is_ancestor[parent] = true);
            }
        }
        is_ancestor
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The suspects that remain, and how many commits were tried.
    fn search(lines: &[String], is_bad: impl Fn(u32) -> Option<bool>) -> (String, usize) {
        let lines = lines.iter().map(|line| line.split(' ').map(String::from).collect());
        let (mut bisection, mut tries) = (Bisection::new(&Vec::from_iter(lines)), 0);
        let searched = bisection.search(|id, _| {
            tries += 1;
            id.parse().map(&is_bad)
        });
        searched.map(|()| (bisection.suspects().join(" "), tries)).unwrap()
    }

    fn chain(length: u32) -> Vec<String> {
        (1..=length).map(|id| format!("{id} {}", id - 1)).collect()
    }

    #[test]
    fn fifteen_commits_take_five_tries_wherever_the_bad_one_and_a_skipped_one_are() {
        for (first_bad, skipped) in (1..=15).flat_map(|bad| (1..15).map(move |it| (bad, it))) {
            let (found, tries) =
                search(&chain(15), |id| (id != skipped).then_some(id >= first_bad));
            let expected = match skipped + 1 == first_bad || skipped == first_bad {
                true => format!("{skipped} {}", skipped + 1),
                false => first_bad.to_string(),
            };
            assert!(found == expected && tries <= 5, "{first_bad} {skipped}: {found} in {tries}");
        }
    }

    #[test]
    fn a_long_run_of_skipped_commits_is_left_early() {
        let is_bad = |id| (!(400..600).contains(&id)).then_some(id >= 123);
        let (found, tries) = search(&chain(1000), is_bad);
        assert!(found == "123" && tries <= 12, "{found} in {tries}");
    }

    #[test]
    fn a_commit_on_a_merged_branch_is_found_and_so_is_a_merge() {
        let lines = ["1 0", "2 1", "3 1", "4 3", "5 2", "6 5 4", "7 6"].map(String::from);
        for (bad, first) in [(&[4, 6, 7][..], "4"), (&[2, 5, 6, 7], "2"), (&[6, 7], "6")] {
            assert_eq!(search(&lines, |id| Some(bad.contains(&id))).0, first);
        }
    }
}
