//! The case keys: their defaults, and what is refused.

mod flow;

use crate::flow::Flow;
use crate::schedule::Schedule;
use crate::template::Template;
use halite_base::Result;
use halite_case::tables::{self, Clock};
use halite_case::{Field, FieldKind, Limit, Section};
use halite_domains::{self as domains, DEFAULT_SEARCH_RANGE, PHASES};
use halite_grid::{AXIS_NAMES, Grid, Precision, X, Y, Z};
use halite_numerics::Sampler;

pub const MAX_SUBSTEPS: u32 = 1000;
const KEYS: [&str; 24] = [
    "tau",
    "f",
    "a",
    "v",
    "u",
    "d",
    "b",
    "initial",
    "initial_amplitude",
    "shear_rate",
    "shear_start",
    "shear_origin",
    "shear_offset",
    "oscillation",
    "shear_strain",
    "advection",
    "walls",
    "affinity",
    "post",
    "noise",
    "noise_start",
    "electric_strength",
    "electric_axis",
    "particles",
];

#[derive(Clone, Debug)]
pub enum Initial {
    Random { amplitude: f64 },
    Field(Field),
}

impl Initial {
    pub fn is_file(&self) -> bool {
        matches!(self, Self::Field(field) if field.path().is_some())
    }
}

#[derive(Clone, Debug)]
pub struct Params {
    pub grid: Grid,
    pub precision: Precision,
    pub clock: Clock,
    pub seed: u64,
    /// If the case fixes them.
    pub substeps: Option<u32>,
    pub melt: Melt,
    pub tau: Schedule,
    pub initial: Initial,
    pub flow: Flow,
    /// The affinities of each axis's low and high wall.
    pub walls: [Option<[Field; 2]>; 3],
    pub template: Option<Template>,
    pub noise: Schedule,
    /// `None` if it follows from the initial field.
    pub noise_start: Option<u64>,
    pub electric_strength: Schedule,
    pub electric_axis: Option<usize>,
    pub domains: domains::Settings,
    pub has_particles: bool,
}

/// The coefficients of the free energy that never change.
#[derive(Clone, Copy, Debug)]
pub struct Melt {
    pub f: f64,
    pub a: f64,
    pub v: f64,
    pub u: f64,
    pub d: f64,
    pub b: f64,
}

impl Melt {
    fn read(table: &mut Section<'_>) -> Result<Self> {
        Ok(Self {
            f: table.number_or("f", Limit::Fraction, 0.4)?,
            a: table.number_or("a", Limit::Any, 1.5)?,
            v: table.number_or("v", Limit::Any, 2.3)?,
            u: table.number_or("u", Limit::Positive, 0.38)?,
            d: table.number_or("d", Limit::Positive, 0.5)?,
            b: table.number_or("b", Limit::NotNegative, 0.01)?,
        })
    }

    fn asymmetry(&self) -> f64 {
        1.0 - 2.0 * self.f
    }

    pub fn effective_tau(&self, tau: f64) -> f64 {
        tau - self.a * self.asymmetry() * self.asymmetry()
    }

    pub fn effective_v(&self) -> f64 {
        self.v * self.asymmetry()
    }
}

impl Params {
    pub fn read(root: &mut Section<'_>, precision: Precision, warnings: &mut Vec<String>) -> Result<Self> {
        let grid = tables::unit_grid(root, 4)?;
        let clock = Clock::read(&mut run_table(root)?, 1.0)?;
        let table = &mut melt_table(root)?;
        let tau = Schedule::read(table, "tau", Limit::Any, 0.2, grid.dimensions)?;
        let melt = Melt::read(table)?;
        let initial = read_initial(table, grid, precision)?;
        let walls = read_walls(table, grid)?;
        // A case as it was run has its offset, and so resumes without the file that it started from.
        let stored_offset = match &initial {
            Initial::Field(field) => match Sampler::open(field, grid, precision, None) {
                Err(error) if !table.has("shear_offset") => return Err(error),
                sampler => sampler.ok().and_then(|sampler| sampler.companion("shear_offset")),
            },
            Initial::Random { .. } => None,
        };
        let flow = flow::read(table, grid, clock.dt, &walls, stored_offset, warnings)?;
        let template = Template::read(table, grid)?;
        let (noise, noise_start) = read_noise(table, &initial, warnings)?;
        let (electric_strength, electric_axis) = read_electric(table, grid, warnings)?;
        let has_particles = table.has("particles");
        let domains = read_domains(table, &melt, &flow, walls.each_ref().map(Option::is_none))?;

        let run = &mut run_table(root)?;
        let seed = run.count("seed", 0)?;
        if !noise.is_zero() || matches!(initial, Initial::Random { .. }) {
            run.record("seed", seed.unwrap_or(0) as i64);
        } else if seed.is_some() {
            warnings
                .push("run.seed has no effect, as copolymer.initial is given and there is no noise".into());
        }
        let seed = seed.unwrap_or(0);
        let substeps = run.has("substeps").then(|| run.count_or("substeps", 1..=MAX_SUBSTEPS.into(), 1));
        Ok(Self {
            grid,
            precision,
            clock,
            seed,
            substeps: substeps.transpose()?.map(|count| count as u32),
            melt,
            tau,
            initial,
            flow,
            walls,
            template,
            noise,
            noise_start,
            electric_strength,
            electric_axis,
            domains,
            has_particles,
        })
    }

    pub fn initial_sampler(&self) -> Result<Sampler<'_>> {
        let Self { grid, precision, seed, .. } = *self;
        match self.initial {
            Initial::Field(ref field) => Sampler::open(field, grid, precision, None),
            Initial::Random { amplitude } => {
                Ok(Sampler::random("copolymer.initial_amplitude", grid, precision, amplitude, seed))
            }
        }
    }

    pub fn longest_axis(&self) -> usize {
        self.grid.shape.into_iter().max().unwrap_or(1)
    }

    /// Whether steps differ by more than the start of a steady flow.
    pub fn varies_in_time(&self) -> bool {
        let schedules = [&self.tau, &self.noise, &self.electric_strength];
        self.flow.unsteady.is_some() || schedules.into_iter().any(Schedule::varies_in_time)
    }

    /// The least and the greatest of 0 and the affinities that are given as numbers, which need no sampling.
    pub fn plain_affinities(&self) -> [f64; 2] {
        let of_walls = self.walls.iter().flatten().flatten().filter_map(|wall| match wall.kind {
            FieldKind::Uniform(affinity) => Some(affinity),
            _ => None,
        });
        let all = of_walls.chain(self.template.iter().flat_map(Template::post_affinities));
        all.fold([0.0; 2], |[least, greatest], h| [least.min(h), greatest.max(h)])
    }

    /// The fields that the case gives, each with the wall that it lies on as (axis, side).
    pub fn fields(&self) -> impl Iterator<Item = (&Field, Option<(usize, usize)>)> {
        let initial = if let Initial::Field(field) = &self.initial { Some((field, None)) } else { None };
        let on_walls =
            (0..6).filter_map(|n| Some((&self.walls[n / 2].as_ref()?[n % 2], Some((n / 2, n % 2)))));
        initial
            .into_iter()
            .chain(self.template.as_ref().map(|template| (&template.field, None)))
            .chain(on_walls)
    }
}

pub fn run_table<'a>(root: &'a mut Section<'_>) -> Result<Section<'a>> {
    root.table("run", &["steps", "end_time", "dt", "seed", "substeps"])
}

pub fn melt_table<'a>(root: &'a mut Section<'_>) -> Result<Section<'a>> {
    root.table("copolymer", &KEYS)
}

fn read_initial(table: &mut Section<'_>, grid: Grid, precision: Precision) -> Result<Initial> {
    table.refuse_both("initial", "initial_amplitude")?;
    Ok(match table.field("initial")? {
        Some(field) => {
            // A run with particles stores labels beside ψ, and they are never meant.
            let mut psi = field.clone();
            if let FieldKind::File(name) = &mut psi.kind {
                name.variable.get_or_insert("psi".into());
            }
            let opens = |field| Sampler::open(field, grid, precision, None).is_ok();
            let is_meant = field.path().is_some() && !opens(&field) && opens(&psi);
            Initial::Field(if is_meant { psi } else { field })
        }
        None => Initial::Random { amplitude: table.number_or("initial_amplitude", Limit::NotNegative, 0.9)? },
    })
}

fn read_walls(table: &mut Section<'_>, grid: Grid) -> Result<[Option<[Field; 2]>; 3]> {
    let mut walls = [None, None, None];
    if !table.has("walls") {
        return Ok(walls);
    }
    let mut table = table.table("walls", &AXIS_NAMES)?;
    for (axis, name) in AXIS_NAMES.into_iter().enumerate() {
        let Some(sides) = table.items(name, "two affinities, as in [0.2, 0.2]", 2..=2)? else { continue };
        if axis >= grid.dimensions {
            return Err(table.refuse(name, "the grid is 2D and has no z axis; remove the key"));
        }
        walls[axis] = table.field(&sides[0])?.zip(table.field(&sides[1])?).map(<[Field; 2]>::from);
    }
    Ok(walls)
}

/// For `dependents` of a key that is zero. If it is not given they are refused; an explicit zero, as at the start
/// of a sweep, only gets a warning.
fn refuse_or_warn_unused(
    table: &Section<'_>,
    (key, is_given): (&str, bool),
    dependents: &[&str],
    warnings: &mut Vec<String>,
) -> Result<()> {
    if !is_given {
        return table.refuse_unused(dependents, key);
    }
    let ignored = dependents.iter().find(|dependent| table.has(dependent));
    warnings.extend(ignored.map(|ignored| format!("{} has no effect, as {key} is 0", table.name(ignored))));
    Ok(())
}

/// A strength in time, which switches on `dependent` unless it is zero.
fn read_strength(
    table: &mut Section<'_>,
    key: &str,
    dependent: &str,
    warnings: &mut Vec<String>,
) -> Result<Schedule> {
    let is_given = table.has(key);
    let strength = Schedule::read(table, key, Limit::NotNegative, 0.0, 0)?;
    if strength.is_zero() {
        refuse_or_warn_unused(table, (key, is_given), &[dependent], warnings)?;
    }
    Ok(strength)
}

fn read_noise(
    table: &mut Section<'_>,
    initial: &Initial,
    warnings: &mut Vec<String>,
) -> Result<(Schedule, Option<u64>)> {
    let noise = read_strength(table, "noise", "noise_start", warnings)?;
    let start = match table.count("noise_start", 0)? {
        None if initial.is_file() && !noise.is_zero() => None,
        given => Some(given.unwrap_or(0)),
    };
    Ok((noise, start))
}

fn read_electric(
    table: &mut Section<'_>,
    grid: Grid,
    warnings: &mut Vec<String>,
) -> Result<(Schedule, Option<usize>)> {
    let strength = read_strength(table, "electric_strength", "electric_axis", warnings)?;
    if strength.is_zero() && !table.has("electric_axis") {
        return Ok((strength, None));
    }
    let axis = table.choice("electric_axis", &[("y", Y), ("x", X), ("z", Z)])?;
    if axis >= grid.dimensions {
        return Err(table.refuse("electric_axis", "the grid is 2D and has no z axis; choose x or y"));
    }
    let axis = (!strength.is_zero()).then_some(axis);
    Ok((strength, axis))
}

fn read_domains(
    table: &mut Section<'_>,
    melt: &Melt,
    flow: &Flow,
    periodic: [bool; 3],
) -> Result<domains::Settings> {
    let mut phases = PHASES;
    // The minority comes first.
    phases.rotate_left(usize::from(melt.effective_v() < 0.0));
    let defaults = domains::Settings {
        threshold: 0.0,
        phase: phases[0].1,
        periodic,
        shear_origin: flow.origin,
        slice: None,
        mixed_size: None,
        search_range: DEFAULT_SEARCH_RANGE,
    };
    if !table.has("particles") {
        return Ok(defaults);
    }
    defaults.read(&mut table.table("particles", &domains::KEYS)?, &flow.grid)
}
