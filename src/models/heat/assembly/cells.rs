//! The properties of a solid's cells.

use crate::body::Body;
use crate::case_fields::{Values, cells_around};
use crate::design::{Design, Solid};
use crate::params::Params;
use crate::rows::map_rows;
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

/// Fills a run of a solid's cells from the global cell `first` on. `xs` are their centers, and `room` is as long.
fn fill(
    solid: &Solid,
    values: &Values<'_>,
    first: [isize; 3],
    xs: &[f64],
    cells: &mut [Cell],
    room: &mut [f64],
) -> Result<()> {
    for axis in 0..3 {
        if axis == 0 || solid.conductivity_along(axis) != solid.conductivity_along(axis - 1) {
            values.along(solid.conductivity_along(axis), first, xs, room)?;
        }
        cells.iter_mut().zip(&*room).for_each(|(cell, &value)| cell.conductivity[axis] = value);
    }
    let steady = f64::from(values.fields.timed(solid.source).is_none());
    values.along(solid.source, first, xs, room)?;
    cells.iter_mut().zip(&*room).for_each(|(cell, value)| cell.source = value * steady);
    if let Some(capacity) = solid.capacity {
        values.along(capacity, first, xs, room)?;
        cells.iter_mut().zip(&*room).for_each(|(cell, &value)| cell.capacity = value);
    }
    Ok(())
}

/// By material: its cells, if they are solid and all alike.
pub fn uniform_cells(design: &Design) -> Result<Vec<Option<Cell>>> {
    let mut cells = vec![None; design.materials.len()];
    for (material, solid) in design.solids().filter(|(_, solid)| solid.is_uniform(&design.fields)) {
        let cell = std::slice::from_mut(cells[material].insert(Cell::default()));
        fill(solid, &design.fields.without_files(), [0; 3], &[0.0], cell, &mut [0.0])?;
    }
    Ok(cells)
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
        let mut cells = Vec::new();
        pool.resize(&mut cells, region.cells(), Cell::default());
        let filled = map_rows(pool, (&mut cells, &region), &region, &|first @ [x, y, z], cells| {
            let materials = &body.materials[stored.index_of(first)..][..xs.len()];
            let (mut start, mut room) = (0, [0.0; RUN_CELLS]);
            for run in materials.chunk_by(|a, b| a == b).flat_map(|run| run.chunks(RUN_CELLS)) {
                let (first, range) = ([x + start as isize, y, z], start..start + run.len());
                if let Some(solid) = varying(run[0]) {
                    fill(
                        solid,
                        values,
                        first,
                        &xs[range.clone()],
                        &mut cells[range],
                        &mut room[..run.len()],
                    )?;
                }
                start += run.len();
            }
            Ok(())
        });
        filled.into_iter().collect::<Result<()>>()?;
        Ok(Self { region, cells })
    }

    /// From a global cell on along x.
    #[inline]
    pub fn from(&self, cell: [isize; 3]) -> &[Cell] {
        &self.cells[self.region.index_of(cell)..]
    }
}
