//! `[[xray.object]]` and `[xray.background]`: shapes, and the materials that fill them.

use std::sync::LazyLock;

use xraydb::XrayDb;

use crate::physics::RULES;
use halite_base::{Context, Result};
use halite_case::{Field, FieldKind, Form, Limit, Section, Shape};
use halite_readers::Array;

const SHAPES: [&str; 5] = ["box", "sphere", "ellipsoid", "cylinder", "zone_plate"];
const MATERIAL_KEYS: [&str; 4] = ["delta", "beta", "formula", "density"];
const MAX_FORMULA_BYTES: usize = 256;

static TABLES: LazyLock<XrayDb> = LazyLock::new(XrayDb::new);

#[derive(Clone, Debug)]
pub enum Material {
    /// Delta and beta.
    Index([Field; 2]),
    Compound {
        formula: String,
        density: f64,
    },
}

#[derive(Clone, Debug)]
pub struct Object {
    pub key: String,
    pub shape: Shape,
    /// Of a zone plate.
    pub zones: u64,
    pub material: Material,
    pub fill: Field,
    /// Along x, y and z, for each of delta, beta and fill that is an array.
    pub voxels: [[usize; 3]; 3],
}

impl Material {
    /// `energies` are the lowest and the highest of the run.
    fn read(table: &mut Section<'_>, energies: [f64; 2]) -> Result<Self> {
        for literal in ["delta", "beta"] {
            table.refuse_both("formula", literal)?;
            table.refuse_both("density", literal)?;
        }
        let Some(formula) = table.text("formula")? else {
            table.refuse_unused(&["density"], "a chemical `formula`")?;
            return Ok(Self::Index([checked_field(table, 0, 0.0)?, checked_field(table, 1, 0.0)?]));
        };
        let (formula, density) = (formula.trim().to_owned(), table.number("density", Limit::Positive)?);
        let density = density.ok_or_else(|| table.refuse("density", "is missing; give it in g/cm³"))?;
        let unknown = |cause: String| {
            table.refuse("formula", format_args!("{cause}; write a chemical formula in plain letters, digits and round brackets, as in Ca5(PO4)3F or CuSO4(H2O)5"))
        };
        if let Some(cause) = likely_slip(&formula) {
            return Err(unknown(cause.into()));
        }
        for (element, _) in TABLES.mass_fractions(&formula).map_err(|cause| unknown(cause.to_string()))? {
            let untabled =
                |_| table.refuse("formula", format_args!("the tables lack {element}; give delta and beta"));
            let (lowest, highest) = TABLES.chantler_energy_range(&element).map_err(untabled)?;
            if let Some(energy) = energies.iter().find(|energy| !(lowest..=highest).contains(energy)) {
                return Err(table.refuse(
                    "formula",
                    format_args!("{element} is tabled from {lowest} to {highest} eV, and the energy is {energy} eV; change that, or give delta and beta"),
                ));
            }
        }
        Ok(Self::Compound { formula, density })
    }

    pub(super) fn read_background(xray: &mut Section<'_>, energies: [f64; 2]) -> Result<Self> {
        if !xray.has("background") {
            return Ok(Self::Index(
                ["delta", "beta"].map(|key| Field { key: key.into(), kind: FieldKind::Uniform(0.0) }),
            ));
        }
        let mut table = xray.table("background", &MATERIAL_KEYS)?;
        ["delta", "beta"].into_iter().try_for_each(|key| table.number(key, Limit::Any).map(drop))?;
        Self::read(&mut table, energies)
    }

    /// Delta and beta; 0 where they vary.
    pub fn constants(&self, energy: f64) -> Result<[f64; 2]> {
        match self {
            Self::Index(fields) => Ok(fields.each_ref().map(uniform_value)),
            Self::Compound { formula, density } => {
                let index = TABLES
                    .xray_delta_beta(formula, *density, energy)
                    .or_refuse(format_args!("{formula} at {energy} eV"))?;
                // Delta keeps its sign, which turns at some absorption edges.
                Ok([index.delta, index.beta.abs()])
            }
        }
    }
}

/// What the tables' parser would read as another compound than was meant.
fn likely_slip(formula: &str) -> Option<&'static str> {
    let is_hydrate =
        |(_, rest): (&str, &str)| rest.trim_start_matches(|letter: char| letter.is_ascii_digit()) == "H2O";
    let has_zero_for_oxygen =
        |three: &[u8]| three[0].is_ascii_alphabetic() && three[1] == b'0' && three[2] != b'.';
    if formula.len() > MAX_FORMULA_BYTES {
        Some("it is too long")
    } else if formula.rsplit_once('.').is_some_and(is_hydrate) {
        Some("the dot would be read as a decimal point")
    } else if formula == "H20" {
        Some("it ends in a zero, and water is H2O")
    } else if format!("{formula} ").as_bytes().windows(3).any(has_zero_for_oxygen) {
        Some("it has a zero where the letter O may be meant")
    } else {
        None
    }
}

pub fn uniform_value(field: &Field) -> f64 {
    if let FieldKind::Uniform(value) = field.kind { value } else { 0.0 }
}

/// One of delta, beta and fill.
fn checked_field(table: &mut Section<'_>, which: usize, default: f64) -> Result<Field> {
    let (key, wanted, holds) = RULES[which];
    let field = table.field_or(key, default)?;
    if holds(uniform_value(&field)) { Ok(field) } else { Err(table.mistyped(key, wanted)) }
}

impl Object {
    pub(super) fn read_all(xray: &mut Section<'_>, energies: [f64; 2]) -> Result<Vec<Self>> {
        let items = xray.one_or_more("object");
        let read = |item: &String| {
            let key = xray.name(item);
            Self::read(&mut xray.inline_table(item, "a table, under [[xray.object]]")?, key, energies)
        };
        items.iter().map(read).collect()
    }

    fn read(table: &mut Section<'_>, key: String, energies: [f64; 2]) -> Result<Self> {
        table.allow_only(&[&SHAPES[..], &MATERIAL_KEYS, &["fill"]].concat())?;
        let mut given = SHAPES.into_iter().filter(|name| table.has(name));
        let Some(name) = given.next() else {
            let cause = format!("is missing; an object takes one shape: {}", SHAPES.join(", "));
            return Err(table.refuse("box", cause));
        };
        if let Some(second) = given.next() {
            let cause = format!("is a second shape beside `{name}`; give each its own [[xray.object]]");
            return Err(table.refuse(second, cause));
        }
        let shape = Shape::read(table, name, 3)?;
        if !shape.half_sizes.iter().all(|half| (1e-100..1e100).contains(half)) {
            return Err(table.refuse(name, "must have sizes above 0, and between 1e-100 and 1e100 nm"));
        }
        let zones = match name {
            "zone_plate" => {
                let plate = table.inline_table(name, "a table")?;
                plate
                    .count("zones", 1)?
                    .ok_or_else(|| plate.refuse("zones", "is missing; give their number"))?
            }
            _ => 0,
        };
        let material = Material::read(table, energies)?;
        let mut object =
            Self { key, shape, zones, material, fill: checked_field(table, 2, 1.0)?, voxels: [[0; 3]; 3] };
        for (which, (key, ..)) in RULES.into_iter().enumerate() {
            let Some(Field { kind: FieldKind::File(name), .. }) = object.fields()[which] else { continue };
            if shape.form != Form::Box {
                return Err(table.refuse(key, "can be an array only on a box; use a box, or a formula"));
            }
            object.voxels[which] = Array::open_voxels(name).map_err(|cause| table.refuse(key, cause))?.1;
        }
        Ok(object)
    }

    pub fn varies(&self) -> bool {
        self.zones > 0
            || self.fields().iter().flatten().any(|field| !matches!(field.kind, FieldKind::Uniform(_)))
    }

    /// Delta, beta and fill, where the case gives them.
    pub fn fields(&self) -> [Option<&Field>; 3] {
        match &self.material {
            Material::Index([delta, beta]) => [Some(delta), Some(beta), Some(&self.fill)],
            Material::Compound { .. } => [None, None, Some(&self.fill)],
        }
    }
}
