//! Gives each cell the last material whose shapes and mask pick it, and that material's properties.

use std::array::from_fn;
use std::collections::BTreeMap;

use super::Assembly;
use crate::assembler::{Palette, Span, Stroke};
use crate::body::{Regions, UNPAINTED};
use crate::case_fields::{FieldId, point_of};
use crate::design::{Design, Solid};
use crate::rule::{CAPACITY, PROPERTIES, Properties, SOURCE};
use crate::slab::Slab;
use halite_base::Result;
use halite_case::Field;
use halite_device::Real;
use halite_device::cpu::Pool;
use halite_grid::{Grid, Precision, Region, X, Y, Z};
use halite_model::Backend;
use halite_numerics::{Finder, Sampler, Scope};

/// The most values of a field that are held at once, unless a row is longer.
const SLAB_CELLS: usize = 1 << 22;

/// The materials that share one mask's array, or that have no mask. They are painted in one pass, so that a
/// picture of thousands of grains is read once.
struct Layer<'a> {
    mask: Option<&'a Field>,
    /// Holds the cells of all its materials.
    bounds: Region,
    /// The values in the mask that pick any, in order.
    values: Vec<f64>,
    /// Each material, with the place of a value that picks it.
    members: Vec<(usize, usize)>,
}

/// In the order of `Properties`. A source that depends on t has no part in the equations' own load.
pub fn fields_of(design: &Design, solid: &Solid) -> [Option<FieldId>; PROPERTIES] {
    from_fn(|property| match property {
        SOURCE => Some(solid.source).filter(|&source| design.fields.timed(source).is_none()),
        CAPACITY => solid.capacity,
        axis => Some(solid.conductivity_along(axis)),
    })
}

/// By material, with a void at the end. `scales` multiply the sources.
pub fn table(design: &Design, scales: &[f64]) -> Vec<Properties> {
    let mut table = vec![Properties::default(); design.materials.len() + 1];
    for (material, solid) in design.solids() {
        let value =
            |field: Option<FieldId>| field.map_or(0.0, |id| design.fields.uniform(id).unwrap_or(f64::NAN));
        table[material].values = fields_of(design, solid).map(value);
        table[material].values[SOURCE] *= scales[material];
    }
    table
}

impl<B: Backend, T: Real> Assembly<B, T> {
    /// The materials of a region of global cells, and whether each has reached any.
    pub(super) fn paint(&self, region: &Region) -> Result<(B::Buffer<u16>, Vec<bool>)> {
        let (backend, design, cells) = (&self.backend, &self.params.design, self.params.grid.case_cells());
        let (mut canvas, count) = (backend.zeros(region.cells())?, design.materials.len());
        let palette_of = |values: &[f64], materials: &[u16]| -> Result<Palette<B>> {
            let (labels_met, materials_met) = (backend.zeros(values.len())?, backend.zeros(count)?);
            Ok(Palette {
                values: backend.holding(values)?,
                materials: backend.holding(materials)?,
                labels_met,
                materials_met,
            })
        };
        let (slab, mut is_met) = (Slab::new(region, region), vec![false; count]);
        let blank =
            Stroke { slab, is_blank: true, marks: None, row_starts: &vec![0; slab.rows() + 1], spans: &[] };
        self.passes.paint(&mut canvas, &blank, &mut palette_of(&[], &[])?)?;

        for Layer { mask, bounds, values, members } in layers(design) {
            let (everywhere, shaped): (Vec<_>, Vec<_>) =
                members.into_iter().partition(|member| design.materials[member.0].entry.is_everywhere());
            let mut by_label = vec![UNPAINTED; values.len()];
            everywhere.iter().for_each(|&(material, label)| by_label[label] = material as u16);
            let scope =
                |member: &(usize, usize)| Scope::new(&design.materials[member.0].entry.bounds, [None; 2]);
            let (finder, mut palette) =
                (Finder::new(shaped.iter().map(scope).zip(0..)), palette_of(&values, &by_label)?);
            self.each_slab(mask, cells, (region, &bounds), &mut |cells_of_slab, slab, marks| {
                let (row_starts, spans) =
                    spans(&self.pool, design, &cells, (&finder, &shaped), cells_of_slab);
                let stroke = Stroke { slab, is_blank: false, marks, row_starts: &row_starts, spans: &spans };
                self.passes.paint(&mut canvas, &stroke, &mut palette)
            })?;
            let labels_met = backend.read(&palette.labels_met, 0..values.len())?;
            everywhere.iter().for_each(|&(material, label)| is_met[material] |= labels_met[label] != 0);
            let materials_met = backend.read(&palette.materials_met, 0..count)?;
            shaped.iter().for_each(|&(material, _)| is_met[material] |= materials_met[material] != 0);
        }
        Ok((canvas, is_met))
    }

    /// Samples the properties that are not numbers. Materials that give one the same field share a pass.
    pub(super) fn sample_properties(&mut self) -> Result<()> {
        let (design, cells) = (&self.params.design, self.params.grid.case_cells());
        let (fields, stored) = (&design.fields, self.body.block.stored_region());
        let varies = |id: &FieldId| fields.uniform(*id).is_none();
        let is_directional =
            design.solids().any(|it| it.1.conductivity.len() > 1 && it.1.conductivity.iter().any(varies));
        let axes = if is_directional { cells.dimensions } else { 1 };
        for property in (0..axes).chain([SOURCE, CAPACITY]) {
            let field_of =
                |material: usize| fields_of(design, design.solid(material as u16)?)[property].filter(varies);
            let mut groups: BTreeMap<_, (FieldId, Vec<usize>)> = BTreeMap::new();
            for (material, id) in
                design.solids().filter_map(|(material, _)| Some((material, field_of(material)?)))
            {
                groups.entry(fields.list[id].0.identity()).or_insert((id, Vec::new())).1.push(material);
            }
            if groups.is_empty() {
                continue;
            }
            let mut array = self.backend.zeros(stored.cells())?;
            for (id, materials) in groups.into_values() {
                let mut wanted = vec![0; design.materials.len() + 1];
                materials.iter().for_each(|&material| wanted[material] = 1);
                let bounds = materials
                    .iter()
                    .map(|&material| design.materials[material].entry.bounds)
                    .reduce(Region::hull);
                let (wanted, above) = (
                    self.backend.holding(&wanted)?,
                    if property == SOURCE { f64::NEG_INFINITY } else { 0.0 },
                );
                let region = (&stored, &bounds.expect("a group has a material"));
                self.each_slab(
                    Some(&fields.list[id].0),
                    cells,
                    region,
                    &mut |cells_of_slab, slab, values| {
                        let values = values.expect("a field has values");
                        let Some(n) =
                            self.passes.copy_where(&self.body, (slab, values), &wanted, above, &mut array)?
                        else {
                            return Ok(());
                        };
                        let material = self.backend.gather(&self.body.materials, &[slab.offset(n)])?[0];
                        let (id, value) =
                            (field_of(material.into()).unwrap_or(id), self.backend.gather(values, &[n])?[0]);
                        Err(fields.unusable(id, value, point_of(&cells, cells_of_slab.cell_at(n))))
                    },
                )?;
            }
            self.body.properties[property] = Some(array);
        }
        Ok(())
    }

    /// Visits the places of `grid` that lie in `bounds` and have an image in `region`, a slab at a time: with where
    /// that lies in an array over the region, and with a field's values on the backend, which may be unusable.
    pub(super) fn each_slab(
        &self,
        field: Option<&Field>,
        grid: Grid,
        (region, bounds): (&Region, &Region),
        visit: &mut VisitSlab<'_, B>,
    ) -> Result<()> {
        let sampler = field.map(|field| Sampler::open(field, grid, Precision::F64, None)).transpose()?;
        let most = SLAB_CELLS.max(region.size()[X]).min(region.cells()).min(bounds.cells());
        let mut room = sampler.as_ref().map(|_| self.backend.zeros(most)).transpose()?;
        for shift in images(&grid, region) {
            let places = region.relative_to(shift).intersection(&grid.region()).intersection(bounds);
            for slab in places.slabs(most).filter(|slab| !slab.is_empty()) {
                if let Some((sampler, room)) = sampler.as_ref().zip(room.as_mut()) {
                    sampler.fill(&self.pool, &slab, self.backend.memory(room, 0))?;
                }
                visit(&slab, Slab::new(&slab.moved(shift), region), room.as_ref())?;
            }
        }
        Ok(())
    }
}

type VisitSlab<'a, B> =
    dyn FnMut(&Region, Slab, Option<&<B as halite_device::Device>::Buffer<f64>>) -> Result<()> + 'a;

/// How far each copy of a grid that a region reaches lies from the grid itself.
fn images(grid: &Grid, region: &Region) -> impl Iterator<Item = [isize; 3]> {
    let length = grid.shape.map(|length| length as isize);
    let copies = Region::new(from_fn(|axis| match grid.periodic[axis] {
        true => {
            region.start[axis].div_euclid(length[axis])..(region.end[axis] - 1).div_euclid(length[axis]) + 1
        }
        false => 0..1,
    }));
    copies.each_cell().map(move |copy| from_fn(|axis| copy[axis] * length[axis]))
}

fn layers(design: &Design) -> impl Iterator<Item = Layer<'_>> {
    let mut layers = BTreeMap::new();
    for (index, material) in design.materials.iter().enumerate() {
        let (mask, bounds) = (material.mask.as_ref().map(|mask| &mask.0), material.entry.bounds);
        let (_, hull, members) =
            layers.entry(mask.map(Field::identity)).or_insert((mask, bounds, Vec::new()));
        *hull = hull.hull(bounds);
        members.extend(material.marks().map(|value| (index, value)));
    }
    layers.into_values().map(|(mask, bounds, members)| {
        let mut values: Vec<f64> = members.iter().map(|member| member.1).collect();
        values.sort_by(f64::total_cmp);
        values.dedup();
        let labeled = members
            .into_iter()
            .map(|(material, mark)| (material, values.partition_point(|&value| value < mark)));
        Layer { mask, bounds, members: labeled.collect(), values }
    })
}

/// The cells of a slab's rows whose centers the members' shapes hold, and where each row's spans start.
fn spans(
    pool: &Pool,
    design: &Design,
    cells: &Grid,
    (finder, members): (&Finder, &[(usize, usize)]),
    slab: &Region,
) -> (Vec<u32>, Vec<Span>) {
    let [width, height, depth] = slab.size();
    let rows = pool.map(height * depth, 64, |row| {
        let (first @ [x, y, z], mut spans) = (slab.cell_at(row * width), Vec::new());
        let center = point_of(cells, first);
        finder.each(
            &Scope::new(&Region::new([x..slab.end[X], y..y + 1, z..z + 1]), [None; 2]),
            &mut |member| {
                let (material, label) = members[member];
                for run in design.materials[material].entry.runs_along_x(center[Y], center[Z]) {
                    let [from, to] = run.map(|end| end / cells.spacing[X] - 0.5 - x as f64);
                    let [start, end] =
                        [from.ceil(), to.floor() + 1.0].map(|index| index.clamp(0.0, width as f64) as u32);
                    spans.extend((start < end).then_some(Span {
                        start,
                        end,
                        material: material as u32,
                        label: label as u32,
                    }));
                }
            },
        );
        spans
    });
    let ends = rows.iter().scan(0, |end, spans| {
        *end += spans.len() as u32;
        Some(*end)
    });
    ([0].into_iter().chain(ends).collect(), rows.concat())
}
