//! The spectrum summed along each axis. A rank sums its own modes into windows of the three planes, and
//! sends those to the ranks that write the planes' rows.

use std::ops::Range;

use super::modes::{Column, Sums};
use crate::outputs::PROJECTIONS;
use halite_comm::Comm;
use halite_grid::{Grid, Region, Split, X, Y, Z};
use halite_numerics::FixedPoint;
use halite_numerics::fourier::mode;
use halite_numerics::spectrum::{Layout, Portion};
use halite_output::Contents;

/// Where the three windows lie in one list of sums. `Windows` in `kernels/copolymer/tally.cu`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Places {
    /// xy comes first, with a sum for each line.
    pub first_line: usize,
    /// Then xz, as [z][column], and yz, as [z][row].
    pub xz: usize,
    pub columns: usize,
    pub yz: usize,
    pub rows: usize,
    pub end: usize,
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
    /// The y mode of each row of the yz window, and whether it stands for its conjugate too.
    rows: Vec<(isize, bool)>,
}

impl Windows {
    pub fn most_sums(layout: &Layout) -> usize {
        let (lines, rows) = (layout.most_lines(), layout.block.local().size()[Y]);
        lines + layout.split.grid.shape[Z] * (2 * (lines / rows + 2) + 3 * rows)
    }

    /// Tells each column its place.
    pub fn new(layout: &Layout, portion: &Portion, offset: f64, columns: &mut [Column]) -> Self {
        let (shape, first_row) = (layout.split.grid.shape, layout.block.origin()[Y]);
        let shift = |(index, column): (usize, &Column)| Shifted {
            index: index as isize,
            rows: (mode(index, shape[X]) as f64 * offset / shape[X] as f64).round() as isize,
            has_conjugate: column.copies == 2,
        };
        let shifted: Vec<Shifted> =
            (portion.modes.start + portion.lines.start / portion.rows..).zip(&*columns).map(shift).collect();
        let (own_rows, mut rows, mut columns) =
            (first_row..first_row + portion.rows as isize, Vec::new(), columns.iter_mut());
        // The columns at kx = 0 and at kx = −π have bands of their own. Within a band, shifts grow.
        for band in shifted
            .chunk_by(|a, b| a.has_conjugate == b.has_conjugate && (a.has_conjugate || a.rows == b.rows))
        {
            let (least, most) = (band[0].rows, band[band.len() - 1].rows);
            for (shifted, column) in band.iter().zip(columns.by_ref()) {
                column.window_row = (rows.len() + (most - shifted.rows) as usize) as u32;
            }
            rows.extend(
                (own_rows.start - most..own_rows.end - least).map(|row| (row, band[0].has_conjugate)),
            );
        }
        let (xz, yz) = (portion.lines.len(), portion.lines.len() + shape[Z] * shifted.len());
        let places = Places {
            first_line: portion.lines.start,
            xz,
            columns: shifted.len(),
            yz,
            rows: rows.len(),
            end: yz + shape[Z] * rows.len(),
        };
        Self { places, lines: portion.lines.clone(), own_rows, columns: shifted, rows }
    }

    /// The modes of one of a plane's sums, along the plane's axes; and whether it stands for its conjugate too.
    fn modes_of(&self, plane: usize, n: usize) -> ([isize; 2], bool) {
        match plane {
            0 => {
                let (line, rows) = (self.lines.start + n, self.own_rows.len());
                let column = self.columns[line / rows - self.lines.start / rows];
                (
                    [column.index, self.own_rows.start + (line % rows) as isize - column.rows],
                    column.has_conjugate,
                )
            }
            1 => {
                let column = self.columns[n % self.columns.len()];
                ([column.index, (n / self.columns.len()) as isize], column.has_conjugate)
            }
            _ => {
                let (row, has_conjugate) = self.rows[n % self.rows.len()];
                ([row, (n / self.rows.len()) as isize], has_conjugate)
            }
        }
    }
}

/// This rank's rows of one projection.
struct Plane {
    number: usize,
    split: Split,
    sums: Vec<Sums>,
    values: Vec<f64>,
}

pub struct Projections {
    comm: Comm,
    layout: Layout,
    planes: Vec<Plane>,
}

impl Projections {
    pub fn new(comm: &Comm, layout: Layout, contents: &Contents) -> Self {
        let plane = |number: usize| {
            let [width, height] = PROJECTIONS[number].1.map(|axis| layout.split.grid.shape[axis]);
            let split = Split::by_rows(Grid::of_cells([width, height, 1], [1.0; 3], 2), comm.size());
            Plane { number, split, sums: Vec::new(), values: Vec::new() }
        };
        let planes = (0..3).filter(|&number| contents.has_any([&PROJECTIONS[number].0])).map(plane).collect();
        Self { comm: comm.clone(), layout, planes }
    }

    pub fn are_wanted(&self) -> bool {
        !self.planes.is_empty()
    }

    /// Collective.
    pub fn add(&mut self, windows: &Windows, sums: &[Sums]) {
        let (layout, Places { xz, yz, end, .. }) = (&self.layout, windows.places);
        for Plane { number, split, sums: own, .. } in &mut self.planes {
            let (axes, mut parcels) = (PROJECTIONS[*number].1, vec![Vec::new(); self.comm.size()]);
            let stored = &sums[[0..xz, xz..yz, yz..end][*number].clone()];
            for (n, sums) in stored.iter().enumerate().filter(|(_, sums)| **sums != [0; 2]) {
                let (modes, has_conjugate) = windows.modes_of(*number, n);
                for sign in [1, -1].into_iter().take(1 + usize::from(has_conjugate)) {
                    let [x, y] = [0, 1].map(|n| match split.grid.shape[n] as isize {
                        _ if layout.is_walled(axes[n]) => modes[n],
                        cells => (sign * modes[n] + cells / 2).rem_euclid(cells),
                    });
                    parcels[split.part_holding(Y, y as usize)].push([
                        split.grid.cell_number([x, y, 0]),
                        sums[0],
                        sums[1],
                    ]);
                }
            }
            let region = split.region(self.comm.rank());
            own.resize(region.cells(), [0; 2]);
            for [cell, whole, fractions] in self.comm.deliver(parcels).into_iter().flatten() {
                FixedPoint::add(
                    &mut own[(cell - split.grid.cell_number(region.start)) as usize],
                    &[whole, fractions],
                );
            }
        }
    }

    pub fn finish(&mut self, value: impl Fn(Sums) -> f64) {
        for plane in &mut self.planes {
            plane.values = std::mem::take(&mut plane.sums).into_iter().map(&value).collect();
        }
    }

    pub fn slab(&self, name: &str, region: &Region) -> Vec<f64> {
        let plane =
            self.planes.iter().find(|plane| PROJECTIONS[plane.number].0.name == name).expect("it was chosen");
        let own = plane.split.region(self.comm.rank());
        region.each_cell().map(|cell| plane.values[own.index_of(cell)]).collect()
    }
}
