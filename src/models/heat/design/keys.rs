//! Reads the `[heat]` keys: materials, boundaries, fixed regions, contacts, the start and the probes.

use std::collections::{BTreeMap, BTreeSet};

use super::entry::{Entry, MAX_ENTRIES, check_name, read_list};
use super::{Design, Material, Patch, Solid, Surface, Unit};
use crate::case_fields::{CaseFields, FieldId, Rule};
use halite_base::text::{excerpt, suggestion};
use halite_base::{Error, Result};
use halite_case::{Field, FieldKind, Limit, Point, Section};
use halite_grid::Grid;

pub const KEYS: [&str; 14] = [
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
pub const SIDES: [&str; 6] = ["x_min", "x_max", "y_min", "y_max", "z_min", "z_max"];
const NORMALS: [&str; 6] = ["-x", "+x", "-y", "+y", "-z", "+z"];

/// Materials, each with its place in the list.
type ByName<'a> = BTreeMap<&'a str, (u16, &'a Material)>;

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
