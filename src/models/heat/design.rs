//! The body that a case describes: its materials, boundaries, fixed regions, start and probes.

mod entry;
mod keys;
mod lattice;

pub use self::entry::{Entry, slack};
pub use self::lattice::read_lattice;
use super::case_fields::{CaseFields, FieldId};
use halite_base::{Error, Result};
use halite_case::mesh::Mesh;
use halite_case::{Field, Point};
use halite_grid::Grid;

/// The rounding of a mesh's corners is forgiven up to this many times the slack of other shapes.
const MOST_SLACKS: f64 = 2000.0;

#[derive(Clone, Debug)]
pub struct Material {
    pub entry: Entry,
    /// `None` for a void.
    pub solid: Option<Solid>,
    /// An array or a formula, and the value in it that picks a cell.
    pub mask: Option<(Field, f64)>,
}

#[derive(Clone, Debug)]
pub struct Solid {
    /// One for all axes, or one for each.
    pub conductivity: Vec<FieldId>,
    pub source: FieldId,
    /// Whether that is given for its whole volume, and not for a unit of it.
    pub source_is_power: bool,
    pub capacity: Option<FieldId>,
}

#[derive(Clone, Debug)]
pub struct Surface {
    pub entry: Entry,
    pub temperature: Option<FieldId>,
    pub flux: Option<FieldId>,
    /// Whether that is given for its whole area.
    pub flux_is_power: bool,
    /// The coefficient and the ambient temperature.
    pub film: Option<[FieldId; 2]>,
    /// Toward the film's ambient temperature.
    pub emissivity: Option<FieldId>,
    /// Whether the faces of a mask's stairs have only the area of the surface that they stand for.
    pub is_smooth: bool,
    /// Each is twice an axis, plus one for its upper direction. An empty list picks all.
    pub sides: Vec<usize>,
    pub normals: Vec<usize>,
    pub material: Option<u16>,
    pub facing: Option<u16>,
}

/// A fixed region, or a spot.
#[derive(Clone, Debug)]
pub struct Patch {
    pub entry: Entry,
    pub temperature: FieldId,
    pub material: Option<u16>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Kelvin,
    Celsius,
}

#[derive(Clone, Debug)]
pub struct Design {
    /// Of the temperatures, if the case says.
    pub unit: Option<Unit>,
    pub fields: CaseFields,
    pub materials: Vec<Material>,
    pub surfaces: Vec<Surface>,
    pub fixed: Vec<Patch>,
    pub spots: Vec<Patch>,
    pub initial: Option<FieldId>,
    pub probes: Vec<(String, Point)>,
    pub drops_floating: bool,
    /// Two materials, the lower one first, and the resistance of a unit of the area in which they touch.
    pub contacts: Vec<([u16; 2], f64)>,
    /// Across a cut cell, each way.
    pub rays: usize,
    /// Whether unknowns at the centers are checked by a second solve, on the corners.
    pub wants_bounds: bool,
    /// The axes of `[heat.effective]`.
    pub effective: Vec<usize>,
    /// A periodic axis along which the temperature falls by 1 K/m on average.
    pub gradient: Option<usize>,
}

impl Material {
    /// The values in its mask that pick a cell. One in f32 holds a value such as 0.1 only nearly.
    pub fn marks(&self) -> impl Iterator<Item = f64> {
        // Adding 0 turns −0 into 0.
        let value = self.mask.as_ref().map_or(0.0, |mask| mask.1 + 0.0);
        [value].into_iter().chain((value.fract() != 0.0).then_some(f64::from(value as f32)))
    }
}

impl Solid {
    pub fn is_uniform(&self, fields: &CaseFields) -> bool {
        self.conductivity.iter().chain([&self.source]).chain(&self.capacity).all(|&id| fields.is_uniform(id))
    }

    pub fn conductivity_along(&self, axis: usize) -> FieldId {
        *self.conductivity.get(axis).unwrap_or(&self.conductivity[0])
    }
}

impl Surface {
    /// Its flux, its film's fields and its emissivity.
    pub fn loads(&self) -> impl Iterator<Item = FieldId> {
        self.flux.into_iter().chain(self.film.into_iter().flatten()).chain(self.emissivity)
    }

    /// Whether any of its values may differ from place to place.
    pub fn varies(&self, fields: &CaseFields) -> bool {
        self.loads().chain(self.temperature).any(|id| !fields.is_uniform(id))
    }
}

impl Design {
    /// The temperature that a boundary or a fixed region has, if it is given.
    pub fn temperature_of(&self, boundary: usize) -> Option<FieldId> {
        match boundary.checked_sub(self.surfaces.len()) {
            Some(region) => Some(self.fixed.get(region)?.temperature),
            None => self.surfaces[boundary].temperature,
        }
    }

    /// Whether the coefficients depend on the temperatures.
    pub fn is_nonlinear(&self) -> bool {
        self.radiating().next().is_some() || self.fields.laws().next().is_some()
    }

    pub fn radiating(&self) -> impl Iterator<Item = &Surface> {
        self.surfaces.iter().filter(|surface| surface.emissivity.is_some())
    }

    /// What turns the case's temperatures into kelvin.
    pub fn zero_in_kelvin(&self) -> f64 {
        if self.unit == Some(Unit::Celsius) { 273.15 } else { 0.0 }
    }

    /// Refuses a temperature that no radiating body can have.
    pub fn check_absolute(&self, id: FieldId, value: f64) -> Result<()> {
        if value + self.zero_in_kelvin() >= 0.0 {
            return Ok(());
        }
        let key = &self.fields.list[id].0.key;
        Err(Error::refused(format!(
            "{key} is {value}, which is below absolute zero; check it, and heat.temperature_unit"
        )))
    }

    /// By a cell's material, which may be `UNPAINTED`.
    pub fn has_mask(&self, material: u16) -> bool {
        self.materials.get(usize::from(material)).is_some_and(|material| material.mask.is_some())
    }

    /// The boundaries and then the fixed regions: those that have a heat flow.
    pub fn boundaries(&self) -> impl Iterator<Item = &Entry> + Clone {
        self.surfaces.iter().map(|surface| &surface.entry).chain(self.fixed.iter().map(|patch| &patch.entry))
    }

    /// Each with its place among the materials.
    pub fn solids(&self) -> impl Iterator<Item = (usize, &Solid)> {
        self.materials.iter().enumerate().filter_map(|(n, material)| Some((n, material.solid.as_ref()?)))
    }

    /// Each with whether it matters after the start.
    pub fn meshes(&self) -> impl Iterator<Item = (&Mesh, bool)> {
        let lasting = self.materials.iter().map(|material| &material.entry).chain(self.boundaries());
        let entries =
            lasting.map(|entry| (entry, true)).chain(self.spots.iter().map(|spot| (&spot.entry, false)));
        entries.flat_map(|(entry, is_lasting)| {
            entry.composite.iter().flat_map(|it| it.meshes()).map(move |mesh| (mesh, is_lasting))
        })
    }

    /// Surfaces that are nearer than this length to each other coincide.
    pub fn tolerance(&self, grid: &Grid) -> f64 {
        let entries = self.materials.iter().map(|material| &material.entry).chain(self.boundaries());
        let roundings = entries.filter_map(|entry| Some(entry.composite.as_ref()?.tolerance));
        roundings.fold(slack(grid), f64::max).min(MOST_SLACKS * slack(grid))
    }

    pub fn masks(&self) -> impl Iterator<Item = &Field> {
        self.materials.iter().filter_map(|material| Some(&material.mask.as_ref()?.0))
    }

    /// Each material whose source depends on t, and that source.
    pub fn timed_sources(&self) -> impl Iterator<Item = (usize, FieldId)> {
        let sources = self.solids().map(|(material, solid)| (material, solid.source));
        sources.filter(|source| self.fields.timed(source.1).is_some())
    }

    /// Whether any of those varies in space.
    pub fn has_shaped_timed_sources(&self) -> bool {
        self.timed_sources().any(|(_, source)| !self.fields.is_uniform(source))
    }

    pub fn has_source(&self, material: u16) -> bool {
        self.solid(material).is_some_and(|solid| !self.fields.is_zero(solid.source))
    }

    /// Whether a material makes or stores heat, which it must do on its own side of any contact.
    pub fn needs_node(&self, material: u16) -> bool {
        self.has_source(material) || self.solid(material).is_some_and(|solid| solid.capacity.is_some())
    }

    /// Whether that is certain without painting.
    pub fn is_all_solid(&self) -> bool {
        self.materials.iter().all(|material| material.solid.is_some())
            && self.materials.iter().any(|material| material.entry.is_everywhere() && material.mask.is_none())
    }

    /// By a cell's material, which may be `UNPAINTED`.
    #[inline]
    pub fn solid(&self, material: u16) -> Option<&Solid> {
        self.materials.get(usize::from(material))?.solid.as_ref()
    }
}
