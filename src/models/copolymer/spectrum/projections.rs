//! The spectrum summed along each axis. A rank sums its own modes into windows of the three planes, and
//! sends those to the ranks that write the planes' rows.

use super::modes::Sums;
use super::windows::Windows;
use crate::outputs::PROJECTIONS;
use crate::params::Params;
use halite_comm::Comm;
use halite_grid::{Grid, Region, Split, Y};
use halite_model::Painter;
use halite_numerics::FixedPoint;
use halite_output::{Contents, Quantity, Values};

/// This rank's rows of one projection.
struct Plane {
    quantity: Quantity,
    axes: [usize; 2],
    is_walled: [bool; 2],
    split: Split,
    own: Region,
    sums: Vec<Sums>,
    values: Vec<f64>,
}

/// Those that the output stores.
pub struct Projections(Vec<Plane>);

impl Projections {
    pub fn new(comm: &Comm, params: &Params, contents: &Contents) -> Self {
        let plane = |(quantity, axes): (Quantity, [usize; 2])| {
            let [width, height] = axes.map(|axis| params.grid.shape[axis]);
            let split = Split::by_rows(Grid::of_shape([width, height, 1]), comm.size());
            let (own, is_walled) = (split.region(comm.rank()), axes.map(|axis| params.walls[axis].is_some()));
            Plane { quantity, axes, is_walled, split, own, sums: Vec::new(), values: Vec::new() }
        };
        Self(
            PROJECTIONS.into_iter().filter(|(quantity, _)| contents.has_any([quantity])).map(plane).collect(),
        )
    }

    pub fn are_wanted(&self) -> bool {
        !self.0.is_empty()
    }

    /// In the order by which `painter` counts planes.
    pub fn quantities(&self) -> impl Iterator<Item = Quantity> {
        self.0.iter().map(|plane| plane.quantity)
    }

    /// Collective.
    pub fn add(&mut self, comm: &Comm, windows: &Windows, sums: &[Sums]) {
        for Plane { axes, is_walled, split, own, sums: totals, .. } in &mut self.0 {
            let mut parcels = vec![Vec::new(); comm.size()];
            for (n, &[high, low]) in
                sums[windows.range(*axes)].iter().enumerate().filter(|it| *it.1 != [0; 2])
            {
                let (modes, has_conjugate) = windows.modes_of(*axes, n);
                for sign in [1, -1].into_iter().take(1 + usize::from(has_conjugate)) {
                    let [x, y] = [0, 1].map(|n| match split.grid.shape[n] as isize {
                        _ if is_walled[n] => modes[n],
                        cells => (sign * modes[n] + cells / 2).rem_euclid(cells),
                    });
                    let cell = split.grid.cell_number([x, y, 0]);
                    parcels[split.part_holding(Y, y as usize)].push([cell, high, low]);
                }
            }
            totals.resize(own.cells(), [0; 2]);
            for [cell, sums @ ..] in comm.deliver(parcels).into_iter().flatten() {
                FixedPoint::add(&mut totals[(cell - split.grid.cell_number(own.start)) as usize], &sums);
            }
        }
    }

    pub fn finish(&mut self, value: &dyn Fn(Sums) -> f64) {
        for plane in &mut self.0 {
            plane.values = std::mem::take(&mut plane.sums).into_iter().map(value).collect();
        }
    }

    pub fn painter(&self, plane: usize) -> Painter {
        let (own, values) = (self.0[plane].own, self.0[plane].values.clone());
        Box::new(move |region| {
            Values::F64(region.each_cell().map(|cell| values[own.index_of(cell)]).collect())
        })
    }
}
