//! What an object or the background is made of.

use std::f64::consts::PI;
use std::sync::LazyLock;

use xraydb::{CrossSectionKind, ELAM_ENERGY_MAX, XrayDb};

use super::PLANCK;
use crate::physics::RULES;
use halite_base::{Context, Result};
use halite_case::{Field, FieldKind, Limit, Section};

pub(super) const MATERIAL_KEYS: [&str; 4] = ["delta", "beta", "formula", "density"];
const MAX_FORMULA_BYTES: usize = 256;
/// In eV. Below it Elam's tables are unreliable, and photoabsorption is nearly all of the attenuation.
const LOWEST_TOTAL_ENERGY: f64 = 1000.0;
const NM_IN_CM: f64 = 1e7;

static TABLES: LazyLock<XrayDb> = LazyLock::new(XrayDb::new);

/// What a compound's β counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Attenuation {
    /// All photons that leave the beam, the scattered ones too (Elam, Ravel and Sieber 2002).
    Total,
    Photo,
}

/// The lowest and the highest energy of the run, and its attenuation.
pub(super) type Lookup = ([f64; 2], Attenuation);

#[derive(Clone, Debug)]
pub enum Material {
    /// Delta and beta.
    Index([Field; 2]),
    Compound {
        formula: String,
        density: f64,
        attenuation: Attenuation,
    },
}

impl Material {
    pub(super) fn read(table: &mut Section<'_>, (energies, attenuation): Lookup) -> Result<Self> {
        for literal in ["delta", "beta"] {
            table.refuse_both("formula", literal)?;
            table.refuse_both("density", literal)?;
        }
        let Some(formula) = table.text("formula")? else {
            table.refuse_unused(&["density"], "a chemical `formula`")?;
            return Ok(Self::Index([checked_field(table, 0, 0.0)?, checked_field(table, 1, 0.0)?]));
        };
        let given = formula.trim();
        // A chemical formula goes before a name that looks like it.
        let named = TABLES.find_material(given).filter(|_| TABLES.mass_fractions(given).is_err());
        let formula = named.as_ref().map_or(given, |material| material.formula).to_owned();
        let unknown = |cause: String| {
            table.refuse("formula", format_args!("{cause}; give a name such as water, air or kapton, or write a chemical formula in plain letters, digits and round brackets, as in Ca5(PO4)3F or CuSO4(H2O)5"))
        };
        if let Some(cause) = likely_slip(given) {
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
        if attenuation == Attenuation::Total && energies[1] > ELAM_ENERGY_MAX {
            let fault = format!(
                "total attenuation is tabled up to {ELAM_ENERGY_MAX} eV, and the energy is {} eV",
                energies[1]
            );
            return Err(table.refuse("formula", format_args!("{fault}; change that, or give delta and beta")));
        }
        let density = table.number("density", Limit::Positive)?.or(named.map(|material| material.density));
        let density = density.ok_or_else(|| table.refuse("density", "is missing; give it in g/cm³"))?;
        table.record("density", density);
        Ok(Self::Compound { formula, density, attenuation })
    }

    pub(super) fn read_background(xray: &mut Section<'_>, lookup: Lookup) -> Result<Self> {
        if !xray.has("background") {
            return Ok(Self::Index(
                ["delta", "beta"].map(|key| Field { key: key.into(), kind: FieldKind::Uniform(0.0) }),
            ));
        }
        let mut table = xray.table("background", &MATERIAL_KEYS)?;
        ["delta", "beta"].into_iter().try_for_each(|key| table.number(key, Limit::Any).map(drop))?;
        Self::read(&mut table, lookup)
    }

    /// Delta and beta; 0 where they vary.
    pub fn constants(&self, energy: f64) -> Result<[f64; 2]> {
        match self {
            Self::Index(fields) => Ok(fields.each_ref().map(uniform_value)),
            Self::Compound { formula, density, attenuation } => {
                let index = TABLES
                    .xray_delta_beta(formula, *density, energy)
                    .or_refuse(format_args!("{formula} at {energy} eV"))?;
                // Delta keeps its sign, which turns at some absorption edges.
                if *attenuation == Attenuation::Photo || energy < LOWEST_TOTAL_ENERGY {
                    return Ok([index.delta, index.beta.abs()]);
                }
                let per_cm = TABLES
                    .material_mu_at(formula, *density, energy, CrossSectionKind::Total)
                    .or_refuse(format_args!("{formula} at {energy} eV"))?;
                Ok([index.delta, per_cm / NM_IN_CM * (PLANCK / energy) / (4.0 * PI)])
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
pub(super) fn checked_field(table: &mut Section<'_>, which: usize, default: f64) -> Result<Field> {
    let (rule, field) = (&RULES[which], table.field_or(RULES[which].key, default)?);
    if rule.holds(uniform_value(&field)) { Ok(field) } else { Err(table.mistyped(rule.key, rule.wanted)) }
}
