//! Connected sets of cells in one array, found by joining runs along x.

use std::ops::Range;

/// Disjoint sets of numbers, each known by its lowest.
#[derive(Default)]
pub struct Forest(Vec<usize>);

impl Forest {
    /// Starts again, with each of `count` numbers by itself.
    pub fn reset(&mut self, count: usize) {
        self.0.clear();
        self.0.extend(0..count);
    }

    #[inline]
    pub fn root(&mut self, mut member: usize) -> usize {
        while self.0[member] != member {
            self.0[member] = self.0[self.0[member]];
            member = self.0[member];
        }
        member
    }

    #[inline]
    pub fn join(&mut self, first: usize, second: usize) {
        let (first, second) = (self.root(first), self.root(second));
        self.0[first.max(second)] = first.min(second);
    }
}

/// Cells that share a face, an edge or a corner are connected.
pub struct Components {
    /// Places in the array, in order, and the component of each run.
    pub runs: Vec<(Range<usize>, usize)>,
    pub count: usize,
}

impl Components {
    pub fn of<T>(values: &[T], [width, height, _]: [usize; 3], is_set: impl Fn(&T) -> bool) -> Self {
        let (mut runs, mut row_starts) = (Vec::<Range<usize>>::new(), vec![0]);
        for (row, values) in values.chunks(width).enumerate() {
            let mut start = row * width;
            for run in values.chunk_by(|a, b| is_set(a) == is_set(b)) {
                runs.extend(is_set(&run[0]).then_some(start..start + run.len()));
                start += run.len();
            }
            row_starts.push(runs.len());
        }
        let mut forest = Forest::default();
        forest.reset(runs.len());
        for row in 0..row_starts.len() - 1 {
            let (has_south, has_north) = (row % height > 0, row % height + 1 < height);
            let earlier = [(1, has_south), (height + 1, has_south), (height, true), (height - 1, has_north)];
            for (back, _) in earlier.into_iter().filter(|&(back, exists)| exists && back <= row) {
                let (mut own, mut other, shift) = (row_starts[row], row_starts[row - back], back * width);
                while own < row_starts[row + 1] && other < row_starts[row - back + 1] {
                    if runs[own].start <= runs[other].end + shift
                        && runs[other].start + shift <= runs[own].end
                    {
                        forest.join(own, other);
                    }
                    *if runs[own].end < runs[other].end + shift { &mut own } else { &mut other } += 1;
                }
            }
        }
        let mut labeled = Self { runs: Vec::with_capacity(runs.len()), count: 0 };
        for (n, run) in runs.into_iter().enumerate() {
            let component = labeled.runs.get(forest.root(n)).map_or(labeled.count, |first| first.1);
            labeled.count = labeled.count.max(component + 1);
            labeled.runs.push((run, component));
        }
        labeled
    }

    pub fn at(&self, place: usize) -> Option<usize> {
        let (run, component) = self.runs.get(self.runs.partition_point(|(run, _)| run.end <= place))?;
        run.contains(&place).then_some(*component)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::numerics::random::{philox, symmetric_uniform};

    #[test]
    fn components_are_those_of_a_flood() {
        for (seed, size, density) in
            [(1, [9, 7, 5], -0.75), (2, [19, 17, 1], -0.3), (3, [13, 1, 11], -0.3), (4, [1, 9, 9], -0.3)]
        {
            let cells: Vec<bool> = (0..size.iter().product::<usize>() as u64)
                .map(|n| symmetric_uniform(philox(seed, 0, n)) < density)
                .collect();
            let place = |n: usize| [n % size[0], n / size[0] % size[1], n / size[0] / size[1]];
            let set: Vec<usize> = (0..cells.len()).filter(|&n| cells[n]).collect();
            let mut lowest: Vec<usize> = (0..cells.len()).collect();
            for (_, &a, &b) in (0..40)
                .flat_map(|round| set.iter().map(move |a| (round, a)))
                .flat_map(|(round, a)| set.iter().map(move |b| (round, a, b)))
            {
                if (0..3).all(|axis| place(a)[axis].abs_diff(place(b)[axis]) <= 1) {
                    lowest[a] = lowest[a].min(lowest[b]);
                }
            }
            let found = Components::of(&cells, size, |&is_set| is_set);
            assert!(found.count > 2 && (0..cells.len()).all(|n| found.at(n).is_some() == cells[n]));
            assert!(
                set.iter()
                    .all(|&a| set.iter().all(|&b| (found.at(a) == found.at(b)) == (lowest[a] == lowest[b])))
            );
        }
    }
}
