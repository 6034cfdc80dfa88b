//! The properties of a solid's cells.

use rayon::prelude::*;

use crate::body::Body;
use crate::design::Solid;
use crate::given::{FieldId, Values, cells_around, point_of};
use crate::params::Params;
use halite_base::Result;
use halite_device::cpu::Pool;
use halite_grid::{Region, X};

/// The most cells whose values a thread takes at once.
const RUN_CELLS: usize = 1024;

#[derive(Clone, Copy, Default)]
pub struct Cell {
    pub conductivity: [f64; 3],
    /// Unless it depends on t.
    pub source: f64,
    pub capacity: f64,
}

/// `values` gives a field's values in the cells, in a `row` of as many.
fn fill(
    params: &Params,
    solid: &Solid,
    (cells, row): (&mut [Cell], &mut [f64]),
    values: impl Fn(FieldId, &mut [f64]) -> Result<()>,
) -> Result<()> {
    let mut held = None;
    let mut set = |id: FieldId, store: &dyn Fn(&mut [Cell], &[f64])| {
        if held.replace(id) != Some(id) {
            values(id, row)?;
        }
        store(cells, row);
        Ok(())
    };
    for axis in 0..3 {
        let id = *solid.conductivity.get(axis).unwrap_or(&solid.conductivity[X]);
        set(id, &|cells, row| cells.iter_mut().zip(row).for_each(|(cell, &k)| cell.conductivity[axis] = k))?;
    }
    let steady = f64::from(params.design.givens.timed(solid.source).is_none());
    set(solid.source, &|cells, row| {
        cells.iter_mut().zip(row).for_each(|(cell, q)| cell.source = q * steady)
    })?;
    solid.capacity.map_or(Ok(()), |id| {
        set(id, &|cells, row| cells.iter_mut().zip(row).for_each(|(cell, &c)| cell.capacity = c))
    })
}

/// By material: its cells, if they are solid and all alike.
pub fn uniform_cells(params: &Params) -> Result<Vec<Option<Cell>>> {
    let givens = &params.design.givens;
    let cell_of = |solid: &Solid| {
        let mut cell = [Cell::default()];
        fill(params, solid, (&mut cell, &mut [0.0]), |id, row| {
            givens.without_files().along(id, [0; 3], (&[0.0], [0.0; 3]), row)
        })?;
        Ok(cell[0])
    };
    let solids = params.design.materials.iter().map(|material| material.solid.as_ref());
    solids
        .map(|solid| solid.filter(|it| it.fields().all(|id| givens.is_uniform(id))).map(cell_of).transpose())
        .collect()
}

/// The cells of the other solids, around a slab of nodes.
pub struct Varying {
    region: Region,
    /// Empty if every solid is uniform.
    cells: Vec<Cell>,
}

impl Varying {
    pub fn around(
        pool: &Pool,
        params: &Params,
        uniform: &[Option<Cell>],
        body: &Body,
        nodes: &Region,
        values: &Values<'_>,
    ) -> Result<Self> {
        let (design, grid) = (&params.design, params.grid.case_cells());
        let (region, stored) = (cells_around(nodes, &params.grid), body.stored_region());
        let varying =
            |material: u16| design.solid(material).filter(|_| uniform[usize::from(material)].is_none());
        if (0..design.materials.len() as u16).all(|material| varying(material).is_none()) {
            return Ok(Self { region, cells: Vec::new() });
        }
        let xs: Vec<f64> = region.range(X).map(|x| grid.center(X, x)).collect();
        let fill_row = |(row, cells): (usize, &mut [Cell])| {
            let materials = &body.materials[stored.index_of(region.cell_at(row * xs.len()))..][..xs.len()];
            let (mut start, mut room) = (0, [0.0; RUN_CELLS]);
            for run in materials.chunk_by(|a, b| a == b).flat_map(|run| run.chunks(RUN_CELLS)) {
                let (first, range) = (region.cell_at(row * xs.len() + start), start..start + run.len());
                if let Some(solid) = varying(run[0]) {
                    let points = (&xs[range.clone()], point_of(&grid, first));
                    fill(params, solid, (&mut cells[range], &mut room[..run.len()]), |id, row| {
                        values.along(id, first, points, row)
                    })?;
                }
                start += run.len();
            }
            Ok(())
        };
        let mut cells = Vec::new();
        pool.resize(&mut cells, region.cells(), Cell::default());
        let filled = cells.par_chunks_mut(xs.len()).enumerate().map(fill_row);
        pool.install(|| filled.find_first(Result::is_err)).transpose()?;
        Ok(Self { region, cells })
    }

    /// From a global cell on along x.
    #[inline]
    pub fn from(&self, cell: [isize; 3]) -> &[Cell] {
        &self.cells[self.region.index_of(cell)..]
    }
}
