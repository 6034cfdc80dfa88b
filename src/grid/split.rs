//! Dealing a lattice to ranks.

use std::array::from_fn;
use std::ops::Range;

use super::{AXIS_NAMES, Grid, Region, X, Y, Z};
use halite_base::text::{counted, joined};
use halite_base::{Error, Result};

/// A lattice cut into one block per rank. Along an axis the first blocks take the odd cells.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Split {
    pub grid: Grid,
    /// Ranks along each axis.
    pub parts: [usize; 3],
}

impl Split {
    /// The split that keeps x whole where it can, and then has the least halo traffic.
    pub fn best(grid: Grid, ranks: usize, halo: usize) -> Option<Self> {
        Self::all(grid, ranks, halo)
            .min_by_key(|split| (split.parts[X] > 1, split.cut_area(), split.parts[X], split.parts[Y]))
    }

    /// Those whose blocks are at least as thick as their halos.
    pub(super) fn all(grid: Grid, ranks: usize, halo: usize) -> impl Iterator<Item = Self> {
        let fitting = move |axis: usize, count: usize| {
            divisors(count).into_iter().filter(move |&parts| fits(&grid, axis, parts, halo))
        };
        fitting(X, ranks)
            .flat_map(move |x| {
                fitting(Y, ranks / x).map(move |y| Self { grid, parts: [x, y, ranks / x / y] })
            })
            .filter(move |split| fits(&grid, Z, split.parts[Z], halo))
    }

    /// The split that the user asked for, or else the best one.
    pub fn choose(grid: Grid, ranks: usize, halo: usize, asked: Option<&[usize]>) -> Result<Self> {
        match asked {
            Some(parts) => Self::checked(grid, ranks, halo, parts),
            None => Self::best(grid, ranks, halo).ok_or_else(|| {
                Error::refused(format!(
                    "{} cells cannot be split among {ranks} ranks: a block must be as thick as its halo, \
                     {halo} cells; {}",
                    joined(grid.used(&grid.case_cells().shape), "x"),
                    advice(grid, ranks, halo)
                ))
            }),
        }
    }

    fn checked(grid: Grid, ranks: usize, halo: usize, asked: &[usize]) -> Result<Self> {
        let refuse = |cause: String| Err(Error::refused(format!("--split {}: {cause}", joined(asked, "x"))));
        let parts: [usize; 3] = from_fn(|axis| asked.get(axis).copied().unwrap_or(1));
        if grid.dimensions == 2 && parts[Z] > 1 {
            return refuse("the grid is 2D; give ranks along x and y only".into());
        }
        let blocks = parts.iter().fold(1usize, |product, &n| product.saturating_mul(n));
        if blocks != ranks {
            return refuse(format!(
                "that makes {}, but the job has {}; change one, or leave out --split",
                counted(blocks, "block"),
                counted(ranks, "rank")
            ));
        }
        match (0..3).find(|&axis| !fits(&grid, axis, parts[axis], halo)) {
            Some(axis) => refuse(format!(
                "blocks along {} would be thinner than their halo, {halo} cells; use at most {} there, or {}",
                AXIS_NAMES[axis],
                counted(grid.shape[axis] / halo, "rank"),
                advice(grid, ranks, halo)
            )),
            None => Ok(Self { grid, parts }),
        }
    }

    /// Whole rows for each rank; the last ranks may get none.
    pub fn by_rows(grid: Grid, ranks: usize) -> Self {
        Self { grid, parts: [1, ranks, 1] }
    }

    /// The steps of a pass that would like `most`. Its halos are as deep, so it shrinks to fit the thinnest block.
    pub fn steps_per_pass(&self, most: usize) -> usize {
        (0..self.grid.dimensions)
            .map(|axis| self.grid.shape[axis] / self.parts[axis])
            .fold(most, usize::min)
            .max(1)
    }

    pub fn ranks(&self) -> usize {
        self.parts.iter().product()
    }

    /// A rank's position among the blocks.
    pub fn place(&self, rank: usize) -> [usize; 3] {
        [rank % self.parts[X], rank / self.parts[X] % self.parts[Y], rank / self.parts[X] / self.parts[Y]]
    }

    pub fn rank_at(&self, [x, y, z]: [usize; 3]) -> usize {
        (z * self.parts[Y] + y) * self.parts[X] + x
    }

    /// The global cells of a rank. Rank 0 has the most.
    pub fn region(&self, rank: usize) -> Region {
        let place = self.place(rank);
        Region::new(from_fn(|axis| self.range(axis, place[axis])))
    }

    pub fn range(&self, axis: usize, part: usize) -> Range<isize> {
        let (cells, parts) = (self.grid.shape[axis], self.parts[axis]);
        let start = |part: usize| (part * (cells / parts) + part.min(cells % parts)) as isize;
        start(part)..start(part + 1)
    }

    /// The part along `axis` that holds global cell `index`.
    #[inline]
    pub fn part_holding(&self, axis: usize, index: usize) -> usize {
        let (thin, thick_parts) =
            (self.grid.shape[axis] / self.parts[axis], self.grid.shape[axis] % self.parts[axis]);
        if index < thick_parts * (thin + 1) { index / (thin + 1) } else { (index - thick_parts) / thin }
    }

    fn cut_area(&self) -> u64 {
        let cut = (0..3).filter(|&axis| self.parts[axis] > 1);
        cut.map(|axis| self.grid.cells() / self.grid.shape[axis] as u64 * self.parts[axis] as u64).sum()
    }
}

fn fits(grid: &Grid, axis: usize, parts: usize, halo: usize) -> bool {
    parts == 1 || grid.shape[axis] / parts >= halo.max(1)
}

pub(super) fn divisors(n: usize) -> Vec<usize> {
    (1..=n.isqrt()).filter(|&d| n.is_multiple_of(d)).flat_map(|d| [d, n / d]).collect()
}

fn advice(grid: Grid, ranks: usize, halo: usize) -> String {
    let most: usize = grid.shape.iter().map(|&cells| (cells / halo.max(1)).max(1)).product();
    let working = (1..=ranks.min(most)).rev().find_map(|count| Split::best(grid, count, halo));
    let split = working.unwrap_or(Split { grid, parts: [1; 3] });
    format!("use {}, split {}", counted(split.ranks(), "rank"), joined(grid.used(&split.parts), "x"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parts(shape: [usize; 3], ranks: usize) -> Option<[usize; 3]> {
        Split::best(Grid::of_shape(shape), ranks, 2).map(|split| split.parts)
    }

    #[test]
    fn x_stays_whole_while_it_can_and_z_is_cut_first() {
        assert_eq!(parts([512; 3], 4), Some([1, 1, 4]));
        assert_eq!(parts([512; 3], 64), Some([1, 8, 8]));
        assert_eq!(parts([4096, 8, 8], 16), Some([1, 4, 4]));
        assert_eq!(parts([64, 4, 4], 5), Some([5, 1, 1]));
        assert_eq!(parts([64, 64, 1], 4), Some([1, 4, 1]));
        assert_eq!(parts([8, 8, 8], 5), None);
    }

    #[test]
    fn every_cell_lies_in_the_part_that_holds_it() {
        for cells in 1..40 {
            for count in 1..=cells {
                let split = Split { grid: Grid::of_shape([cells, 4, 4]), parts: [count, 1, 1] };
                assert_eq!(split.range(X, count - 1).end, cells as isize);
                for index in 0..cells {
                    assert!(split.range(X, split.part_holding(X, index)).contains(&(index as isize)));
                }
            }
        }
    }
}
