//! The temperatures that a run starts from.

use super::Assembly;
use crate::case_fields::{Rule, point_of};
use crate::rows::{map_rows, slabs};
use halite_base::Result;
use halite_device::cpu::Pool;
use halite_grid::Region;
use halite_numerics::{Finder, Scope};

type Take<'a> = dyn FnMut(&Region, &[f64]) -> Result<()> + 'a;

impl Assembly {
    /// Hands them to `take` in slabs of global nodes. They are NaN where the case's are unusable but no node exists.
    pub fn starting_field(&self, pool: &Pool, take: &mut Take<'_>) -> Result<()> {
        let (body, design, default) = (&self.body, &self.params.design, self.totals.reference.unwrap_or(0.0));
        let (files, stored) = (design.fields.open(&|_, rule| rule == Rule::Start)?, body.stored_region());
        let (mut temperatures, mut fixed) = (Vec::new(), self.boundary_nodes.fixed.iter().peekable());
        let spots =
            Finder::new(design.spots.iter().map(|spot| Scope::new(&spot.entry.bounds, [None; 2])).zip(0..));
        for slab in slabs(body.own_nodes()) {
            let values = files.around(pool, &slab)?;
            temperatures.resize(slab.cells(), 0.0);
            let filled = map_rows(pool, (&mut temperatures, &slab), &slab, &|[first, y, z], row| {
                let nodes = Region::new([first..first + row.len() as isize, y..y + 1, z..z + 1]);
                let spots = Some(&spots).filter(|spots| spots.has_any(&Scope::new(&nodes, [None; 2])));
                for (place, temperature) in (first..).map(|x| [x, y, z]).zip(row) {
                    let point = point_of(&body.block.grid, place);
                    let holds = |spot: usize| design.spots[spot].entry.contains(point);
                    let spot = spots.and_then(|spots| spots.last(&Scope::at(place, [None; 2]), holds));
                    let field = spot.map(|spot| design.spots[spot].temperature).or(design.initial);
                    *temperature = match field.map_or(Ok(default), |field| values.at(field, place, point)) {
                        Err(_) if body.solid_cell_at(design, stored.index_of(place)).is_none() => f64::NAN,
                        value => value?,
                    };
                }
                Ok(())
            });
            filled.into_iter().collect::<Result<()>>()?;
            while let Some(fixed) = fixed.next_if(|fixed| slab.contains(stored.cell_at(fixed.node))) {
                temperatures[slab.index_of(stored.cell_at(fixed.node))] = fixed.temperature;
            }
            take(&slab, &temperatures)?;
        }
        Ok(())
    }
}
