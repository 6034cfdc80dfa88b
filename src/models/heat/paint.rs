//! Gives each cell the last material whose shapes and mask pick it.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};

use super::body::{Body, UNPAINTED, refuse_empty, steps_back};
use super::case_fields::{cells_around, point_of};
use super::design::Design;
use super::rows::{map_rows, slabs};
use halite_base::Result;
use halite_case::{Field, FieldKind};
use halite_comm::Comm;
use halite_device::cpu::Pool;
use halite_grid::{Block, Precision, Region, X};
use halite_numerics::{Finder, Sampler, Scope};

/// The materials that share one mask's array, or that have no mask. They are painted in one pass, so that a
/// picture of thousands of grains is read once.
struct Layer<'a> {
    mask: Option<&'a Field>,
    /// Holds the cells of all its materials.
    bounds: Region,
    /// Each material, with a value in the mask that picks it.
    members: Vec<(usize, f64)>,
}

impl Body {
    /// Collective.
    pub fn paint(comm: &Comm, pool: &Pool, design: &Design, block: Block) -> Result<Self> {
        let materials = vec![UNPAINTED; block.stored()];
        let mut body = Self { block, materials, steps_back: steps_back(&block) };
        let painted = comm.agree(paint(pool, design, &mut body))?;
        let what = "no cell; its shapes must hold a cell's center, and its mask the value";
        refuse_empty(comm, design.materials.iter().map(|material| &material.entry), painted, what)?;
        Ok(body)
    }
}

/// Gives whether each material reached any cell.
fn paint(pool: &Pool, design: &Design, body: &mut Body) -> Result<Vec<bool>> {
    let reached: Vec<AtomicBool> = design.materials.iter().map(|_| false.into()).collect();
    layers(design).try_for_each(|layer| layer.paint(pool, design, body, &reached))?;
    Ok(reached.into_iter().map(AtomicBool::into_inner).collect())
}

fn layers(design: &Design) -> impl Iterator<Item = Layer<'_>> {
    let mut layers = BTreeMap::new();
    for (index, material) in design.materials.iter().enumerate() {
        let (mask, bounds) = (material.mask.as_ref().map(|mask| &mask.0), material.entry.bounds);
        let array =
            mask.and_then(|mask| if let FieldKind::File(name) = &mask.kind { Some(name) } else { None });
        let layer = layers.entry(array).or_insert(Layer { mask, bounds, members: Vec::new() });
        layer.bounds = Region::new(std::array::from_fn(|axis| {
            layer.bounds.start[axis].min(bounds.start[axis])..layer.bounds.end[axis].max(bounds.end[axis])
        }));
        let value = material.mask.as_ref().map_or(0.0, |mask| mask.1);
        layer.members.push((index, value));
        // A mask in f32 holds a value such as 0.1 only nearly.
        layer.members.extend((value.fract() != 0.0).then_some((index, f64::from(value as f32))));
    }
    layers.into_values()
}

impl Layer<'_> {
    fn paint(&self, pool: &Pool, design: &Design, body: &mut Body, reached: &[AtomicBool]) -> Result<()> {
        let (cells, stored) = (body.block.grid.case_cells(), body.stored_region());
        let mut values: Vec<f64> = self.members.iter().map(|member| member.1).collect();
        values.sort_by(f64::total_cmp);
        values.dedup();
        let label_of = |mark: f64| {
            let place = values.partition_point(|&value| value < mark);
            (values.get(place) == Some(&mark)).then_some(place as u32)
        };
        let finder = Finder::new(self.members.iter().map(|&(material, value)| {
            (Scope::new(&design.materials[material].entry.bounds, [label_of(value), None]), material)
        }));
        // Cells along x from `first` on, which all have one mark.
        let paint_run = |first @ [x, y, z]: [isize; 3], run: &mut [u16], mark: f64| {
            let Some(label) = label_of(mark) else { return };
            let region = Region { start: first, end: [x + run.len() as isize, y + 1, z + 1] };
            finder.each(&Scope::new(&region, [Some(label), None]), &mut |material| {
                let (entry, mut has_reached) = (&design.materials[material].entry, false);
                for column in region.intersection(&entry.bounds).range(X) {
                    if entry.is_everywhere() || entry.contains(point_of(&cells, [column, y, z])) {
                        let cell = &mut run[(column - x) as usize];
                        *cell =
                            if *cell == UNPAINTED { material as u16 } else { (material as u16).max(*cell) };
                        has_reached = true;
                    }
                }
                // Threads that only read a flag do not contend for it.
                if has_reached && !reached[material].load(Ordering::Relaxed) {
                    reached[material].store(true, Ordering::Relaxed);
                }
            });
        };
        let sampler = self.mask.map(|mask| Sampler::open(mask, cells, Precision::F64, None)).transpose()?;
        for slab in slabs(cells_around(&body.own_nodes(), &body.block.grid).intersection(&self.bounds)) {
            let marks = sampler.as_ref().map(|mask| mask.sample_where(pool, &slab, |_, _| true, ""));
            let marks = marks.transpose()?;
            map_rows(pool, (&mut body.materials, &stored), &slab, &|first @ [x, y, z], row| {
                let Some(marks) = &marks else { return paint_run(first, row, 0.0) };
                let mut start = 0;
                for run in marks[slab.index_of(first)..][..row.len()].chunk_by(|a, b| a == b) {
                    paint_run([x + start as isize, y, z], &mut row[start..][..run.len()], run[0]);
                    start += run.len();
                }
            });
        }
        Ok(())
    }
}
