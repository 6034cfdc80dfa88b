//! The parts of the three projections that one rank's modes add to.

use std::ops::Range;

use halite_grid::{X, Y, Z};
use halite_numerics::fourier::mode;
use halite_numerics::spectrum::{Layout, Portion};

halite_device::mirror! {
    /// Where the three windows lie in one list of sums.
    #[derive(Default)]
    pub struct Places as Places {
        /// xy comes first, with a sum for each line.
        pub first_line: usize,
        /// Then xz, as [z][column], and yz, as [z][row].
        pub xz: usize,
        pub columns: usize,
        pub yz: usize,
        pub rows: usize,
        pub end: usize,
    }
}

/// An x mode, the rows by which the offset moves its ky, and whether it stands for its conjugate too.
#[derive(Clone, Copy)]
struct Shifted {
    index: isize,
    rows: isize,
    has_conjugate: bool,
}

pub struct Windows {
    pub places: Places,
    lines: Range<usize>,
    /// The block's y modes.
    own_rows: Range<isize>,
    columns: Vec<Shifted>,
    /// Where each column's first row goes in the yz window.
    pub first_rows: Vec<usize>,
    /// The y mode of each row of the yz window, and whether it stands for its conjugate too.
    rows: Vec<(isize, bool)>,
}

impl Windows {
    pub fn most_sums(layout: &Layout) -> usize {
        let (lines, rows) = (layout.most_lines(), layout.block.local().size()[Y]);
        lines + layout.split.grid.shape[Z] * (2 * (lines / rows + 2) + 3 * rows)
    }

    pub fn new(layout: &Layout, portion: &Portion, offset: f64) -> Self {
        let (shape, first_row) = (layout.split.grid.shape, layout.block.origin()[Y]);
        let shift = |index: usize| Shifted {
            index: index as isize,
            rows: (mode(index, shape[X]) as f64 * offset / shape[X] as f64).round() as isize,
            has_conjugate: layout.has_conjugate(index),
        };
        let columns: Vec<Shifted> = portion.columns().map(|n| shift(portion.modes.start + n)).collect();
        let own_rows = first_row..first_row + portion.rows as isize;
        let (mut rows, mut first_rows) = (Vec::new(), Vec::new());
        // The columns at kx = 0 and at kx = −π have bands of their own. Within a band, shifts grow.
        let share_band = |a: &Shifted, b: &Shifted| {
            a.has_conjugate == b.has_conjugate && (a.has_conjugate || a.rows == b.rows)
        };
        for band in columns.chunk_by(share_band) {
            let (least, most) = (band[0].rows, band[band.len() - 1].rows);
            first_rows.extend(band.iter().map(|column| rows.len() + (most - column.rows) as usize));
            rows.extend(
                (own_rows.start - most..own_rows.end - least).map(|row| (row, band[0].has_conjugate)),
            );
        }
        let (lines, xz) = (portion.lines.clone(), portion.lines.len());
        let yz = xz + shape[Z] * columns.len();
        let end = yz + shape[Z] * rows.len();
        let places =
            Places { first_line: lines.start, xz, columns: columns.len(), yz, rows: rows.len(), end };
        Self { places, lines, own_rows, columns, first_rows, rows }
    }

    /// The modes of one of a plane's sums, along the plane's axes; and whether it stands for its conjugate too.
    pub fn modes_of(&self, axes: [usize; 2], n: usize) -> ([isize; 2], bool) {
        match axes {
            [X, Y] => {
                let (line, rows) = (self.lines.start + n, self.own_rows.len());
                let column = self.columns[line / rows - self.lines.start / rows];
                let row = self.own_rows.start + (line % rows) as isize - column.rows;
                ([column.index, row], column.has_conjugate)
            }
            [X, _] => {
                let column = self.columns[n % self.columns.len()];
                ([column.index, (n / self.columns.len()) as isize], column.has_conjugate)
            }
            _ => {
                let (row, has_conjugate) = self.rows[n % self.rows.len()];
                ([row, (n / self.rows.len()) as isize], has_conjugate)
            }
        }
    }

    /// Where a plane's sums lie.
    pub fn range(&self, axes: [usize; 2]) -> Range<usize> {
        match axes {
            [X, Y] => 0..self.places.xz,
            [X, _] => self.places.xz..self.places.yz,
            _ => self.places.yz..self.places.end,
        }
    }
}
