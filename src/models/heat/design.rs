//! The `[heat]` keys: materials, boundaries, fixed regions, the start and the probes.

mod lattice;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub use self::lattice::read_lattice;
use super::case_fields::{CaseFields, FieldId, Rule, point_text};
use halite_base::text::{excerpt, suggestion};
use halite_base::{Error, Result};
use halite_case::mesh::Mesh;
use halite_case::ray::{Crossing, Ray, Span};
use halite_case::solid::Solid as Composite;
use halite_case::{Field, FieldKind, Limit, Point, Section, Shape};
use halite_grid::{Grid, Region};
use halite_output::MAX_NAME_BYTES;

const KEYS: [&str; 14] = [
    "temperature_unit",
    "initial",
    "probes",
    "floating",
    "material",
    "boundary",
    "fixed",
    "spot",
    "contact",
    "rays",
    "unknowns",
    "periodic",
    "bounds",
    "effective",
];
/// Of a boundary.
const FLUX_KEYS: [&str; 5] = ["flux", "power", "heat_transfer_coefficient", "emissivity", "ambient"];
const SELECTOR_KEYS: [&str; 4] = ["side", "normal", "material", "facing"];
const SIDES: [&str; 6] = ["x_min", "x_max", "y_min", "y_max", "z_min", "z_max"];
const NORMALS: [&str; 6] = ["-x", "+x", "-y", "+y", "-z", "+z"];
/// Of each list. A cell names its material with 16 bits.
const MAX_ENTRIES: usize = 60_000;
/// Shapes and probes reach further by this part of the least spacing.
const SLACK: f64 = 1e-6;

pub fn slack(grid: &Grid) -> f64 {
    SLACK * grid.used(&grid.spacing).iter().copied().fold(f64::INFINITY, f64::min)
}

/// What every entry of a list has.
#[derive(Clone, Debug)]
pub struct Entry {
    /// As in `heat.material.0`.
    pub key: String,
    pub name: String,
    /// Each is grown by the `slack`.
    shapes: Vec<Shape>,
    slack: f64,
    /// What it has besides plain shapes: meshes, groups and the like.
    pub composite: Option<Arc<Composite>>,
    /// Holds the global indices of all nodes, faces and cells that the shapes may.
    pub bounds: Region,
}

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

/// Materials, each with its place in the list.
type ByName<'a> = BTreeMap<&'a str, (u16, &'a Material)>;

impl Entry {
    #[inline]
    pub fn contains(&self, point: Point) -> bool {
        self.shapes.iter().all(|shape| shape.contains(point))
            && self.composite.as_ref().is_none_or(|it| it.contains(point, self.slack.max(it.tolerance)))
    }

    /// The same with another slack.
    pub fn contains_within(&self, point: Point, slack: f64) -> bool {
        self.exact_shapes().all(|shape| shape.grown(slack).contains(point))
            && self.composite.as_ref().is_none_or(|it| it.contains(point, slack))
    }

    /// Without their slack.
    pub fn exact_shapes(&self) -> impl Iterator<Item = Shape> {
        self.shapes.iter().map(|shape| shape.grown(-self.slack))
    }

    /// From where to where a line along x lies in all the shapes, in ascending order.
    pub fn runs_along_x(&self, y: f64, z: f64) -> impl Iterator<Item = [f64; 2]> {
        let ray = Ray { origin: [0.0, y, z], direction: [1.0, 0.0, 0.0] };
        let [enter, leave] =
            [f64::NEG_INFINITY, f64::INFINITY].map(|at| Crossing { at, normal: ray.direction });
        let whole = Span { enter, leave };
        let convex = self.shapes.iter().try_fold(whole, |span, shape| span.intersection(shape.trace(&ray)?));
        let of_composite = convex.zip(self.composite.as_ref()).map(|(convex, composite)| {
            Vec::from_iter(composite.trace(&ray).spans().filter_map(|span| span.intersection(convex)))
        });
        let spans =
            convex.filter(|_| self.composite.is_none()).into_iter().chain(of_composite.into_iter().flatten());
        spans.map(|span| [span.enter.at, span.leave.at])
    }

    fn everywhere(key: &str, name: &str, grid: &Grid) -> Self {
        let bounds = grid.case_cells().nodes().region();
        Self {
            key: key.into(),
            name: name.into(),
            shapes: Vec::new(),
            slack: slack(grid),
            composite: None,
            bounds,
        }
    }

    pub fn is_everywhere(&self) -> bool {
        self.shapes.is_empty() && self.composite.is_none()
    }

    pub fn label(&self) -> String {
        format!("{} (`{}`)", self.key, excerpt(&self.name))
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
    pub fn read(root: &mut Section<'_>, grid: Grid, is_transient: bool) -> Result<Self> {
        let table = &mut root.table("heat", &KEYS)?;
        let mut fields = CaseFields::new(grid, is_transient);
        let keys = ["name", "conductivity", "void", "source", "power", "heat_capacity", "mask"];
        let materials = read_list(table, "material", &keys, grid, &mut BTreeSet::new(), |table, entry| {
            let solid = read_solid(table, &mut fields, grid, is_transient)?;
            Ok(Material { entry, solid, mask: read_mask(table)? })
        })?;
        if materials.iter().all(|material| material.solid.is_none()) {
            return Err(table.refuse("material", "has no solid; add a [[heat.material]] with a conductivity"));
        }
        let keys = [&["name", "temperature", "smooth"][..], &FLUX_KEYS, &SELECTOR_KEYS].concat();
        let by_name: ByName<'_> = (0..)
            .zip(&materials)
            .map(|(index, material)| (&*material.entry.name, (index, material)))
            .collect();
        let mut names = BTreeSet::new();
        let surfaces = read_list(table, "boundary", &keys, grid, &mut names, |table, entry| {
            read_surface(table, entry, &mut fields, &by_name, grid)
        })?;
        let mut read_patches = |list, keys: &[&str], names: &mut BTreeSet<String>, rule| {
            read_list(table, list, keys, grid, names, |table, entry| {
                let temperature = fields.required(table, "temperature", rule)?;
                let material = find_material(table, "material", &by_name, None)?;
                Ok(Patch { entry, temperature, material })
            })
        };
        let fixed =
            read_patches("fixed", &["name", "temperature", "material"], &mut names, Rule::FixedTemperature)?;
        let spots = read_patches("spot", &["temperature"], &mut BTreeSet::new(), Rule::Start)?;

        let mut floating = [("refuse", false), ("drop", true)];
        if !grid.on_nodes || table.has("effective") {
            floating.reverse();
        }
        let (initial, drops_floating) = match is_transient {
            true if table.has("floating") => {
                return Err(table.refuse("floating", "has no effect in a transient; remove it"));
            }
            true => (Some(fields.required(table, "initial", Rule::Start)?), false),
            false => (fields.read(table, "initial", Rule::Start)?, table.choice("floating", &floating)?),
        };
        let probes = read_probes(table, grid)?;
        let (contacts, rays) = (read_contacts(table, &by_name)?, read_rays(table, grid)?);
        let wants_bounds = table.flag("bounds")?.unwrap_or(true) && !grid.on_nodes;
        let unit = table
            .word("temperature_unit", &["kelvin", "celsius"])?
            .map(|word| [Unit::Kelvin, Unit::Celsius][word]);
        fields.list_typical_conductivities();
        let mut design = Self {
            unit,
            fields,
            materials,
            surfaces,
            fixed,
            spots,
            initial,
            probes,
            drops_floating,
            contacts,
            rays,
            wants_bounds,
            effective: Vec::new(),
            gradient: None,
        };
        design.check_radiation()?;
        design.read_effective(table, grid, is_transient).map(|()| design)
    }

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

    fn check_radiation(&self) -> Result<()> {
        let Some(surface) = self.radiating().next() else { return Ok(()) };
        if self.unit.is_none() {
            let label = surface.entry.label();
            return Err(Error::refused(format!(
                "{label} has an emissivity, which needs absolute temperatures; set heat.temperature_unit to \"kelvin\" or \"celsius\""
            )));
        }
        let mut temperatures =
            (0..self.fields.list.len()).filter(|&id| self.fields.list[id].1.is_temperature());
        temperatures
            .try_for_each(|id| self.fields.uniform(id).map_or(Ok(()), |value| self.check_absolute(id, value)))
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

    pub fn masks(&self) -> impl Iterator<Item = &Field> {
        self.materials.iter().filter_map(|material| Some(&material.mask.as_ref()?.0))
    }

    /// Each material whose source depends on t, and that source.
    pub fn timed_sources(&self) -> impl Iterator<Item = (usize, FieldId)> {
        let sources = self.solids().map(|(material, solid)| (material, solid.source));
        sources.filter(|source| self.fields.timed(source.1).is_some())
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

/// `names` are those that are taken.
fn read_list<T>(
    parent: &mut Section<'_>,
    list: &str,
    keys: &[&str],
    grid: Grid,
    names: &mut BTreeSet<String>,
    mut read: impl FnMut(&mut Section<'_>, Entry) -> Result<T>,
) -> Result<Vec<T>> {
    let wanted = format!("at most {MAX_ENTRIES} tables, each headed [[heat.{list}]]");
    let items = parent.items(list, &wanted, ..=MAX_ENTRIES)?.unwrap_or_default();
    let mut entries = Vec::new();
    for item in items {
        let key = parent.name(&item);
        let table = &mut parent.inline_table(&item, "a table")?;
        if let Some(key) =
            ["density", "specific_heat"].into_iter().find(|key| list == "material" && table.has(key))
        {
            return Err(table.refuse(
                key,
                "unknown key; give heat_capacity, the density times the specific heat, in J/(m³ K)",
            ));
        }
        table.allow_only(&[keys, &Composite::KINDS, &Composite::MOVES].concat())?;
        let entry = read_entry(table, key, item.replace('.', "_"), grid, names)?;
        entries.push(read(table, entry)?);
    }
    Ok(entries)
}

fn read_entry(
    table: &mut Section<'_>,
    key: String,
    default_name: String,
    grid: Grid,
    names: &mut BTreeSet<String>,
) -> Result<Entry> {
    let name = table.text("name")?.unwrap_or(default_name);
    check_name(table, "name", &name)?;
    if !names.insert(name.clone()) {
        return Err(table.refuse("name", format!("`{}` is taken; give each entry its own", excerpt(&name))));
    }
    let (shapes, composite) = Composite::read_all(table, grid.dimensions)?;
    let shapes: Vec<_> = shapes.into_iter().map(|shape| shape.grown(slack(&grid))).collect();
    composite.iter().filter(|_| table.has("mesh")).try_for_each(|it| check_place(table, it, grid))?;
    let boxes = shapes.iter().map(Shape::bounds).chain(composite.as_ref().map(Composite::bounds));
    let bounds = boxes.fold(grid.case_cells().nodes().region(), |bounds, [low, high]| {
        let index = |length: f64, axis: usize| (length / grid.spacing[axis]).clamp(-2.0, 1e10) as isize;
        let ranges = std::array::from_fn(|axis| index(low[axis], axis) - 1..index(high[axis], axis) + 2);
        bounds.intersection(&Region::new(ranges))
    });
    Ok(Entry { key, name, shapes, slack: slack(&grid), composite: composite.map(Arc::new), bounds })
}

/// A wrong scale or center is the usual first mistake, so the refusal says where the mesh has landed.
fn check_place(table: &Section<'_>, mesh: &Composite, grid: Grid) -> Result<()> {
    let cells = grid.case_cells().shape;
    let ([low, high], size) =
        (mesh.bounds(), std::array::from_fn(|axis| cells[axis] as f64 * grid.spacing[axis]));
    if (0..3).any(|axis| high[axis] < 0.0 || low[axis] > size[axis]) {
        let [low, high, size] = [low, high, size].map(|point| point_text(&grid, point));
        let why = format!(
            "reaches from {low} to {high}, outside the grid from (0, 0, 0) to {size}; correct its scale or center"
        );
        return Err(table.refuse("mesh", why));
    }
    Ok(())
}

fn check_name(table: &Section<'_>, key: &str, name: &str) -> Result<()> {
    if !(1..=MAX_NAME_BYTES).contains(&name.len()) || name.contains(char::is_control) {
        return Err(table.refuse(key, format!("a name must be one line of 1 to {MAX_NAME_BYTES} bytes")));
    }
    Ok(())
}

fn read_solid(
    table: &mut Section<'_>,
    fields: &mut CaseFields,
    grid: Grid,
    is_transient: bool,
) -> Result<Option<Solid>> {
    if table.flag("void")? == Some(true) {
        let keys = ["conductivity", "source", "power", "heat_capacity"];
        return keys.iter().try_for_each(|key| table.refuse_both("void", key)).map(|()| None);
    }
    let keys = table.one_or_more("conductivity");
    if keys != ["conductivity"] && keys.len() != grid.dimensions {
        let wanted = format!("a field, or a list of {}, unless void = true", grid.dimensions);
        return Err(table.mistyped("conductivity", &wanted));
    }
    let conductivity =
        keys.iter().map(|key| fields.required(table, key, Rule::Conductivity)).collect::<Result<_>>()?;
    let power = read_power(table, fields, "source")?;
    if !table.has("source") && power.is_none() {
        table.record("source", 0.0);
    }
    if !is_transient {
        table.refuse_unused(&["heat_capacity"], "run.dt, which makes a case transient")?;
    }
    let capacity =
        is_transient.then(|| fields.required(table, "heat_capacity", Rule::Capacity)).transpose()?;
    let source = power.map_or_else(|| fields.required(table, "source", Rule::Load), Ok)?;
    Ok(Some(Solid { conductivity, source, source_is_power: power.is_some(), capacity }))
}

/// A load that is spread evenly, in place of the `density` for each unit of volume or area.
fn read_power(table: &mut Section<'_>, fields: &mut CaseFields, density: &str) -> Result<Option<FieldId>> {
    table.refuse_both(density, "power")?;
    match fields.read(table, "power", Rule::Load)? {
        Some(power) if !fields.is_uniform(power) => Err(table.refuse(
            "power",
            format!("is a total, and cannot vary from place to place; give `{density}` instead"),
        )),
        power => Ok(power),
    }
}

fn read_mask(table: &mut Section<'_>) -> Result<Option<(Field, f64)>> {
    if !table.has("mask") || table.has_text("mask") {
        return Ok(table.field("mask")?.map(|condition| (condition, 1.0)));
    }
    let (key, mut mask) = (table.name("mask"), table.table("mask", &["file", "name", "frame", "value"])?);
    let value = mask
        .number("value", Limit::Any)?
        .ok_or_else(|| mask.refuse("value", "is missing; give the value that marks this material's cells"))?;
    Ok(Some((Field { key, kind: FieldKind::File(mask.array_name()?) }, value)))
}

fn read_surface(
    table: &mut Section<'_>,
    entry: Entry,
    fields: &mut CaseFields,
    materials: &ByName<'_>,
    grid: Grid,
) -> Result<Surface> {
    FLUX_KEYS.iter().try_for_each(|key| table.refuse_both("temperature", key))?;
    let emissivity = fields.read(table, "emissivity", Rule::Emissivity)?;
    let coefficient = fields.read(table, "heat_transfer_coefficient", Rule::Film)?;
    let film =
        match coefficient.or_else(|| emissivity.map(|_| fields.add_number(&entry.key, 0.0, Rule::Film))) {
            Some(coefficient) => Some([coefficient, fields.required(table, "ambient", Rule::Ambient)?]),
            None => {
                table.refuse_unused(&["ambient"], "heat_transfer_coefficient or emissivity").map(|()| None)?
            }
        };
    let directions = |key, words: &[&str]| {
        let items = table.one_or_more(key);
        if items.is_empty() && table.has(key) {
            return Err(table.refuse(key, "is an empty list; fill it, or remove it"));
        }
        let chosen =
            items.iter().filter_map(|item| table.word(item, &words[..2 * grid.dimensions]).transpose());
        Ok(Vec::from_iter(chosen.collect::<Result<BTreeSet<_>>>()?))
    };
    let (sides, normals) = (directions("side", &SIDES)?, directions("normal", &NORMALS)?);
    if let Some(&side) = sides.iter().find(|&side| grid.periodic[side / 2]) {
        let why = format!(
            "`{}` joins the opposite side, and has no surface; remove it here or from heat.periodic",
            SIDES[side]
        );
        return Err(table.refuse("side", why));
    }
    let power = read_power(table, fields, "flux")?;
    Ok(Surface {
        entry,
        sides,
        normals,
        temperature: fields.read(table, "temperature", Rule::FaceTemperature)?,
        flux: fields.read(table, "flux", Rule::Load)?.or(power),
        flux_is_power: power.is_some(),
        film,
        emissivity,
        is_smooth: table.flag("smooth")?.unwrap_or(true),
        material: find_material(table, "material", materials, Some(true))?,
        facing: find_material(table, "facing", materials, Some(false))?,
    })
}

fn find_material(
    table: &Section<'_>,
    key: &str,
    materials: &ByName<'_>,
    is_solid: Option<bool>,
) -> Result<Option<u16>> {
    let Some(name) = table.text(key)? else { return Ok(None) };
    let refuse = |why: &str| Err(table.refuse(key, why));
    let Some(&(index, material)) = materials.get(&*name) else {
        let names: Vec<_> = materials.keys().copied().collect();
        return refuse(&format!("no material is named `{}`; {}", excerpt(&name), suggestion(&name, &names)));
    };
    match (is_solid, material.solid.is_some()) {
        (Some(true), false) => refuse("names a void; pick the faces toward it with `facing`"),
        (Some(false), true) => refuse("names a solid; pick its exposed faces with `material`"),
        _ => Ok(Some(index)),
    }
}

fn read_contacts(parent: &mut Section<'_>, materials: &ByName<'_>) -> Result<Vec<([u16; 2], f64)>> {
    let wanted = format!("at most {MAX_ENTRIES} tables, each headed [[heat.contact]]");
    let (mut contacts, mut pairs) = (Vec::new(), BTreeSet::new());
    for item in parent.items("contact", &wanted, ..=MAX_ENTRIES)?.unwrap_or_default() {
        let table = parent.inline_table(&item, "a table")?;
        table.allow_only(&["materials", "resistance"])?;
        let names = table.items("materials", "a list of two names", 2..=2)?;
        let names = names.ok_or_else(|| table.refuse("materials", "is missing; name the two that touch"))?;
        let mut pair = [0; 2];
        for (index, key) in pair.iter_mut().zip(&names) {
            *index = find_material(&table, key, materials, None)?.unwrap_or_default();
            if table.text(key)?.is_some_and(|name| materials[&*name].1.solid.is_none()) {
                return Err(table.refuse(key, "names a void; a contact lies between two solids"));
            }
        }
        pair.sort_unstable();
        if pair[0] == pair[1] {
            return Err(table.refuse("materials", "names one twice; give each side a material of its own"));
        }
        if !pairs.insert(pair) {
            return Err(
                table.refuse("materials", "have an earlier contact too; add up their resistances in one")
            );
        }
        let resistance = table.number("resistance", Limit::NotNegative)?;
        contacts.push((
            pair,
            resistance.ok_or_else(|| table.refuse("resistance", "is missing; give it in m²K/W"))?,
        ));
    }
    Ok(contacts)
}

fn read_rays(table: &mut Section<'_>, grid: Grid) -> Result<usize> {
    let (default, most) = if grid.dimensions == 2 { (32, 4096) } else { (8, 64) };
    let rays = table.count("rays", 2)?.unwrap_or(default);
    if rays % 2 == 1 || rays > most {
        return Err(table.mistyped("rays", &format!("an even number from 2 to {most}")));
    }
    Ok(rays as usize)
}

fn read_probes(table: &mut Section<'_>, grid: Grid) -> Result<Vec<(String, Point)>> {
    if !table.has("probes") {
        return Ok(Vec::new());
    }
    let probes = table.inline_table("probes", "a table of points, as in { tip = [0.1, 0.2] }")?;
    let read = |name: String| {
        check_name(&probes, &name, &name)?;
        let point = probes.vector(&name, grid.dimensions, Limit::Any)?.unwrap_or_default();
        Ok((name, point))
    };
    probes.keys().into_iter().map(read).collect()
}
