//! The keys that say where the unknowns lie and which sides join, and those of an effective conductivity.

use super::entry::Entry;
use super::keys::{KEYS, SIDES};
use super::{Design, Surface};
use crate::case_fields::Rule;
use halite_base::Result;
use halite_case::Section;
use halite_grid::{AXIS_NAMES, Grid};

/// The grid of the unknowns, from that of the case's cells.
pub fn read_lattice(root: &mut Section<'_>, mut cells: Grid) -> Result<Grid> {
    let table = &mut root.table("heat", &KEYS)?;
    read_axes(table, "periodic", &cells)?.into_iter().for_each(|axis| cells.periodic[axis] = true);
    let mut choices = [("nodes", cells.nodes()), ("cells", cells)];
    // Whatever is wrong with the materials is refused when they are read.
    let materials = if table.has("material.0") { table.one_or_more("material") } else { Vec::new() };
    if materials
        .iter()
        .any(|item| table.inline_table(item, "a table").is_ok_and(|material| material.has("mask")))
    {
        choices.reverse();
    }
    table.choice("unknowns", &choices)
}

/// In the order x, y, z.
fn read_axes(table: &Section<'_>, key: &str, grid: &Grid) -> Result<Vec<usize>> {
    let items = table.one_or_more(key);
    let axes = items.iter().filter_map(|item| table.word(item, grid.used(&AXIS_NAMES)).transpose());
    let mut axes = axes.collect::<Result<Vec<_>>>()?;
    axes.sort_unstable();
    axes.dedup();
    Ok(axes)
}

impl Design {
    /// Reads `[heat.effective]`, and makes this the design of its last solve.
    pub(super) fn read_effective(
        &mut self,
        heat: &mut Section<'_>,
        grid: Grid,
        is_transient: bool,
    ) -> Result<()> {
        if !heat.has("effective") {
            return Ok(());
        }
        let has_load = |id| self.fields.uniform(id) != Some(0.0);
        let loaded = self
            .solids()
            .find(|(_, solid)| has_load(solid.source))
            .map(|(n, _)| self.materials[n].entry.label());
        let fault = match self.boundaries().next() {
            _ if is_transient => Some("is steady; remove run.dt".into()),
            Some(entry) => Some(format!("sets its own plates; remove {}", entry.label())),
            None if self.is_nonlinear() => {
                Some("needs conductivities that do not depend on T; give each at one temperature".into())
            }
            None => loaded.map(|label| format!("takes no load; remove that of {label}")),
        };
        if let Some(why) = fault {
            return Err(heat.refuse("effective", why));
        }
        if !self.drops_floating {
            return Err(heat.refuse(
                "floating",
                "cannot refuse parts under [heat.effective], where they conduct nothing; remove it",
            ));
        }
        let table = &mut heat.table("effective", &["axes"])?;
        if !table.has("axes") {
            table.record("axes", grid.used(&AXIS_NAMES).to_vec());
        }
        self.effective = read_axes(table, "axes", &grid)?;
        let last = self
            .effective
            .last()
            .ok_or_else(|| table.refuse("axes", "is an empty list; fill it, or remove it"))?;
        self.drive(*last, &grid);
        Ok(())
    }

    /// Puts the body between plates at 1 and 0 across an axis, or under a mean gradient if that is periodic.
    pub fn drive(&mut self, axis: usize, grid: &Grid) {
        self.gradient = grid.periodic[axis].then_some(axis);
        let sides = (2 * axis..).zip([1.0, 0.0]).filter(|_| !grid.periodic[axis]);
        let plates = sides.map(|(side, temperature)| Surface {
            entry: Entry::everywhere("heat.effective", SIDES[side], grid),
            temperature: Some(self.fields.add_number("heat.effective", temperature, Rule::FaceTemperature)),
            flux: None,
            flux_is_power: false,
            film: None,
            emissivity: None,
            is_smooth: false,
            sides: vec![side],
            normals: Vec::new(),
            material: None,
            facing: None,
        });
        self.surfaces = plates.collect();
    }

    /// Two boundaries of constant temperature and how far they differ, if nothing else brings or takes heat.
    pub fn plates(&self) -> Option<([usize; 2], f64)> {
        let is_unloaded = self.solids().all(|(_, solid)| self.fields.uniform(solid.source) == Some(0.0))
            && self.surfaces.iter().all(|surface| surface.loads().next().is_none())
            && self.fixed.is_empty()
            && !self.is_nonlinear();
        let held = self
            .surfaces
            .iter()
            .enumerate()
            .filter_map(|(n, surface)| Some((n, self.fields.uniform(surface.temperature?))));
        match Vec::from_iter(held)[..] {
            [(first, Some(from)), (second, Some(to))] if is_unloaded && from != to => {
                Some(([first, second], from - to))
            }
            _ => None,
        }
    }
}
