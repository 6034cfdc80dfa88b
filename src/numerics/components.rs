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

/// Set cells that follow one another in a row.
#[derive(Clone, Copy, Debug)]
pub struct Run {
    pub start: u32,
    pub end: u32,
    pub component: u32,
}

/// Cells that share a face, an edge or a corner are connected. Components count from 0, by their first cells.
pub struct Components {
    runs: Vec<Run>,
    row_starts: Vec<usize>,
    pub count: usize,
}

impl Components {
    /// Of an array with `height` rows in each plane, given each row's runs.
    pub fn of_rows(height: usize, rows: impl Iterator<Item = impl Iterator<Item = Range<usize>>>) -> Self {
        let (mut runs, mut row_starts) = (Vec::new(), vec![0]);
        for row in rows {
            runs.extend(row.map(|run| Run { start: run.start as u32, end: run.end as u32, component: 0 }));
            row_starts.push(runs.len());
        }
        runs.shrink_to_fit();
        let mut forest = Forest::default();
        forest.reset(runs.len());
        for row in 0..row_starts.len() - 1 {
            let (has_south, has_north) = (row % height > 0, row % height + 1 < height);
            let earlier = [(1, has_south), (height + 1, has_south), (height, true), (height - 1, has_north)];
            for (back, _) in earlier.into_iter().filter(|&(back, exists)| exists && back <= row) {
                let (mut own, mut other) = (row_starts[row], row_starts[row - back]);
                while own < row_starts[row + 1] && other < row_starts[row - back + 1] {
                    let (here, there) = (runs[own], runs[other]);
                    if here.start <= there.end && there.start <= here.end {
                        forest.join(own, other);
                    }
                    own += usize::from(here.end < there.end);
                    other += usize::from(here.end >= there.end);
                }
            }
        }
        let mut count = 0;
        for n in 0..runs.len() {
            let first = forest.root(n);
            runs[n].component = if first < n { runs[first].component } else { count };
            count += u32::from(first == n);
        }
        Self { runs, row_starts, count: count as usize }
    }

    pub fn of<T>(values: &[T], [width, height, _]: [usize; 3], is_set: impl Fn(&T) -> bool + Copy) -> Self {
        let rows = values.chunks(width).map(|row| {
            let stretches = row.chunk_by(move |a, b| is_set(a) == is_set(b));
            let placed = stretches.scan(0, move |end, cells| {
                *end += cells.len();
                Some(is_set(&cells[0]).then_some(*end - cells.len()..*end))
            });
            placed.flatten()
        });
        Self::of_rows(height, rows)
    }

    pub fn row(&self, row: usize) -> &[Run] {
        &self.runs[self.row_starts[row]..self.row_starts[row + 1]]
    }

    pub fn at(&self, row: usize, x: usize) -> Option<usize> {
        let runs = self.row(row);
        let run = runs.get(runs.partition_point(|run| run.end as usize <= x))?;
        (run.start as usize <= x).then_some(run.component as usize)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::{philox, symmetric_uniform};

    #[test]
    fn components_are_those_of_a_flood() {
        for (seed, size, density) in
            [(1, [9, 7, 5], -0.75), (2, [19, 17, 1], -0.3), (3, [13, 1, 11], -0.3), (4, [1, 9, 9], -0.3)]
        {
            let cells: Vec<bool> = (0..size.iter().product::<usize>() as u64)
                .map(|n| symmetric_uniform(philox::<10>(seed, 0, n)) < density)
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
            let at = |n: usize| found.at(n / size[0], n % size[0]);
            assert!(found.count > 2 && (0..cells.len()).all(|n| at(n).is_some() == cells[n]));
            assert!(set.iter().all(|&a| set.iter().all(|&b| (at(a) == at(b)) == (lowest[a] == lowest[b]))));
        }
    }
}
