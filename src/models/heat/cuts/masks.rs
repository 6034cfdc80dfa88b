//! The materials that masks give to the cells near a rank's nodes.

use std::collections::BTreeMap;

use super::Place;
use crate::design::Design;
use crate::slab::slabs;
use halite_base::Result;
use halite_device::cpu::Pool;
use halite_grid::{Grid, Precision, Region};
use halite_numerics::Sampler;

pub struct Masks {
    cells: Region,
    arrays: Vec<Array>,
}

/// One that any number of materials name.
struct Array {
    /// Each value that picks a material, in ascending order.
    members: Vec<(f64, usize)>,
    /// By cell: the first of the members that has its value, or a place beyond them.
    firsts: Vec<u32>,
}

impl Masks {
    pub fn read(pool: &Pool, design: &Design, grid: Grid, cells: Region) -> Result<Self> {
        let mut by_name = BTreeMap::new();
        for (index, material) in design.materials.iter().enumerate() {
            if let Some((field, _)) = &material.mask {
                let (_, members) = by_name.entry(field.identity()).or_insert((field, Vec::new()));
                members.extend(material.marks().map(|value| (value, index)));
            }
        }
        let mut arrays = Vec::new();
        for (field, mut members) in by_name.into_values() {
            members.sort_by(|a, b| a.0.total_cmp(&b.0));
            let first_with = |value: f64| {
                let first = members.partition_point(|member| member.0 < value);
                if members.get(first).is_some_and(|member| member.0 == value) {
                    first as u32
                } else {
                    u32::MAX
                }
            };
            let (sampler, mut firsts) = (Sampler::open(field, grid, Precision::F64, None)?, Vec::new());
            for slab in slabs(cells) {
                let values = sampler.sample_where(pool, &slab, |_, _| true, "")?;
                firsts.extend(pool.map(values.len(), 1 << 12, |cell| first_with(values[cell])));
            }
            arrays.push(Array { members, firsts });
        }
        Ok(Self { cells, arrays })
    }

    pub fn is_empty(&self) -> bool {
        self.arrays.is_empty()
    }

    /// The materials whose masks pick a cell. There are none far from the rank's nodes.
    pub fn materials_at(&self, cell: Place) -> impl Iterator<Item = usize> {
        self.arrays.iter().filter(move |_| self.cells.contains(cell)).flat_map(move |array| {
            let members =
                array.members.get(array.firsts[self.cells.index_of(cell)] as usize..).unwrap_or_default();
            members.iter().take_while(|member| member.0 == members[0].0).map(|member| member.1)
        })
    }
}
