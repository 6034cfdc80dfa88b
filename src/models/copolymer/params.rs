//! The case keys: their defaults, and what is refused.

use super::flow::{Advection, Flow};
use halite_base::Result;
use halite_case::tables::{self, Clock};
use halite_case::{Field, Limit, Section};
use halite_domains::{self as domains, DEFAULT_SEARCH_RANGE, PHASES, Slice};
use halite_grid::{AXIS_NAMES, Grid, Precision, X, Y, Z};
use halite_numerics::Sampler;

const KEYS: [&str; 19] = [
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
    "advection",
    "walls",
    "noise",
    "electric_strength",
    "electric_axis",
    "particles",
];
const MAX_COURANT: f64 = 0.6;
/// Beyond this, centered advection amplifies waves enough to change the morphology.
const MAX_SAFE_CENTERED_COURANT: f64 = 0.1;
const MAX_STIFFNESS: f64 = 2.0;

#[derive(Clone, Debug)]
pub enum Initial {
    Random { amplitude: f64 },
    Field(Field),
}

#[derive(Clone, Debug)]
pub struct Params {
    pub grid: Grid,
    pub precision: Precision,
    pub clock: Clock,
    pub seed: u64,
    pub melt: Melt,
    pub initial: Initial,
    pub flow: Flow,
    /// The affinities of each axis's low and high wall.
    pub walls: [Option<[Field; 2]>; 3],
    pub noise: f64,
    pub electric_strength: f64,
    pub electric_axis: Option<usize>,
    pub domains: domains::Settings,
    pub has_particles: bool,
}

/// The coefficients of the free energy.
#[derive(Clone, Copy, Debug)]
pub struct Melt {
    pub tau: f64,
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
            tau: table.number_or("tau", Limit::Any, 0.2)?,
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

    pub fn effective_tau(&self) -> f64 {
        self.tau - self.a * self.asymmetry() * self.asymmetry()
    }

    pub fn effective_v(&self) -> f64 {
        self.v * self.asymmetry()
    }
}

impl Params {
    pub fn read(root: &mut Section<'_>, precision: Precision, warnings: &mut Vec<String>) -> Result<Self> {
        let grid = tables::unit_grid(root, 4)?;
        let clock = Clock::read(&mut run_table(root)?, 1.0)?;
        let table = &mut root.table("copolymer", &KEYS)?;
        let melt = Melt::read(table)?;
        let initial = read_initial(table)?;
        let walls = read_walls(table, grid)?;
        // A case as it was run has its offset, and so resumes without the file that it started from.
        let stored_offset = match &initial {
            Initial::Field(field) => match Sampler::open(field, grid, precision, None) {
                Err(error) if !table.has("shear_offset") => return Err(error),
                sampler => sampler.ok().and_then(|sampler| sampler.companion("shear_offset")),
            },
            Initial::Random { .. } => None,
        };
        let flow = read_flow(table, grid, clock.dt, &walls, stored_offset, warnings)?;
        let noise = table.number_or("noise", Limit::NotNegative, 0.0)?;
        let (electric_strength, electric_axis) = read_electric(table, grid, warnings)?;
        let has_particles = table.has("particles");
        let domains = read_domains(table, &melt, &flow, walls.each_ref().map(Option::is_none))?;

        let run = &mut run_table(root)?;
        let seed = run.count("seed", 0)?;
        if noise > 0.0 || matches!(initial, Initial::Random { .. }) {
            run.record("seed", seed.unwrap_or(0) as i64);
        } else if seed.is_some() {
            warnings
                .push("run.seed has no effect, as copolymer.initial is given and there is no noise".into());
        }
        let seed = seed.unwrap_or(0);
        let params = Self {
            grid,
            precision,
            clock,
            seed,
            melt,
            initial,
            flow,
            walls,
            noise,
            electric_strength,
            electric_axis,
            domains,
            has_particles,
        };
        params.check_stability(run, warnings)?;
        Ok(params)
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

    /// The damping of the shortest wave in one step. From 2 on, that wave grows instead.
    pub fn stiffness(&self) -> f64 {
        let largest_eigenvalue = if self.grid.dimensions == 3 { 1.2 } else { 4.0 / 3.0 };
        let Melt { d, b, .. } = self.melt;
        let diffusive = largest_eigenvalue * (d * largest_eigenvalue - self.melt.effective_tau());
        self.clock.dt * (diffusive + b + 4.0 * self.electric_strength)
    }

    fn check_stability(&self, run: &Section<'_>, warnings: &mut Vec<String>) -> Result<()> {
        let (dt, stiffness, courant) = (self.clock.dt, self.stiffness(), self.flow.max_courant());
        let cause = if stiffness >= MAX_STIFFNESS || stiffness.is_nan() {
            format!(
                "the scheme is unstable, as dt*(Q(dQ - tau_e) + b + 4*electric_strength) is {stiffness:.4}, not below 2"
            )
        } else if courant > MAX_COURANT {
            format!(
                "the flow is too fast, as the largest Courant number is {courant:.4}, above {MAX_COURANT}"
            )
        } else {
            if self.flow.advection == Some(Advection::Centered) && courant > MAX_SAFE_CENTERED_COURANT {
                warnings.push(format!(
                    "centered advection amplifies waves at a Courant number of {courant:.3}, above \
                     {MAX_SAFE_CENTERED_COURANT}; use advection = \"quartic\", or a smaller dt"
                ));
            }
            return Ok(());
        };
        // Two digits round by at most a twentieth, which the margin covers.
        let passing = 0.94 * dt / (stiffness / MAX_STIFFNESS).max(courant / MAX_COURANT);
        let remedy = match format!("{passing:.1e}").parse::<f64>() {
            Ok(passing) if passing > 0.0 => {
                format!("dt = {passing:?} passes, though a deep quench may need less")
            }
            _ => "the coefficients are too large for any dt".into(),
        };
        Err(run.refuse("dt", format_args!("{cause}; {remedy}")))
    }

    /// The fields that the case gives, each with the wall that it lies on as (axis, side).
    pub fn fields(&self) -> impl Iterator<Item = (&Field, Option<(usize, usize)>)> {
        let initial = if let Initial::Field(field) = &self.initial { Some((field, None)) } else { None };
        let on_walls =
            (0..6).filter_map(|n| Some((&self.walls[n / 2].as_ref()?[n % 2], Some((n / 2, n % 2)))));
        initial.into_iter().chain(on_walls)
    }
}

fn run_table<'a>(root: &'a mut Section<'_>) -> Result<Section<'a>> {
    root.table("run", &["steps", "end_time", "dt", "seed"])
}

fn read_initial(table: &mut Section<'_>) -> Result<Initial> {
    table.refuse_both("initial", "initial_amplitude")?;
    Ok(match table.field("initial")? {
        Some(field) => Initial::Field(field),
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

/// Reads a key that switches on `dependents` when it is not zero. Without it they are refused; an
/// explicit zero, as at the start of a sweep, only gets a warning.
fn read_switch(
    table: &mut Section<'_>,
    key: &str,
    limit: Limit,
    dependents: &[&str],
    warnings: &mut Vec<String>,
) -> Result<f64> {
    let given = table.has(key);
    let value = table.number_or(key, limit, 0.0)?;
    if let Some(ignored) = dependents.iter().find(|dependent| value == 0.0 && table.has(dependent)) {
        if !given {
            let cause = format!("has no effect without {key}; give that, or remove this");
            return Err(table.refuse(ignored, cause));
        }
        warnings.push(format!("{} has no effect, as {key} is 0", table.name(ignored)));
    }
    Ok(value)
}

fn read_flow(
    table: &mut Section<'_>,
    grid: Grid,
    dt: f64,
    walls: &[Option<[Field; 2]>; 3],
    stored_offset: Option<f64>,
    warnings: &mut Vec<String>,
) -> Result<Flow> {
    let dependents = ["shear_start", "shear_origin", "advection"];
    let rate = read_switch(table, "shear_rate", Limit::Any, &dependents, warnings)?;
    let schemes = [("quartic", Advection::Quartic), ("centered", Advection::Centered)];
    let (mut start, mut origin, mut advection) = (0.0, grid.shape[Y] as f64 / 2.0, None);
    if rate != 0.0 || table.has("shear_start") {
        start = table.number_or("shear_start", Limit::NotNegative, start)?;
    }
    if rate != 0.0 || table.has("shear_origin") {
        origin = table.number_or("shear_origin", Limit::Any, origin)?;
    }
    if rate != 0.0 || table.has("advection") {
        advection = Some(table.choice("advection", &schemes)?).filter(|_| rate != 0.0);
    }
    let slides = walls[Y].is_none();
    let offset =
        table.number_or("shear_offset", Limit::Any, stored_offset.filter(|_| slides).unwrap_or(0.0))?;
    if let Some(stored) = stored_offset.filter(|&stored| slides && stored != offset) {
        warnings.push(format!("copolymer.shear_offset is {offset}, but the initial frame has {stored}; unset the key to continue that state"));
    }
    if walls[X].is_some() && rate != 0.0 {
        let cause = "the flow runs along x, so it cannot meet walls.x; remove one";
        return Err(table.refuse("shear_rate", cause));
    }
    if offset != 0.0 && (walls[X].is_some() || !slides) {
        let cause = "an offset needs periodic x and y; set it to 0, or remove those walls";
        return Err(table.refuse("shear_offset", format_args!("is {offset}, but {cause}")));
    }
    let first_step = (start / dt).round() as u64;
    Ok(Flow { grid, dt, rate, first_step, origin, offset, advection, slides })
}

fn read_electric(
    table: &mut Section<'_>,
    grid: Grid,
    warnings: &mut Vec<String>,
) -> Result<(f64, Option<usize>)> {
    let strength = read_switch(table, "electric_strength", Limit::NotNegative, &["electric_axis"], warnings)?;
    if strength == 0.0 && !table.has("electric_axis") {
        return Ok((0.0, None));
    }
    let axis = table.choice("electric_axis", &[("y", Y), ("x", X), ("z", Z)])?;
    if axis >= grid.dimensions {
        return Err(table.refuse("electric_axis", "the grid is 2D and has no z axis; choose x or y"));
    }
    Ok((strength, (strength > 0.0).then_some(axis)))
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
    let table =
        &mut table.table("particles", &["threshold", "phase", "slice", "mixed_size", "search_range"])?;
    Ok(domains::Settings {
        threshold: table.number_or("threshold", Limit::Any, defaults.threshold)?,
        phase: table.choice("phase", &phases)?,
        slice: table.has("slice").then(|| read_slice(table, flow.grid)).transpose()?,
        mixed_size: table.number("mixed_size", Limit::Positive)?,
        search_range: table.number_or("search_range", Limit::Positive, defaults.search_range)?,
        ..defaults
    })
}

fn read_slice(table: &mut Section<'_>, grid: Grid) -> Result<Slice> {
    if grid.dimensions == 2 {
        return Err(table.refuse("slice", "the grid is 2D, and so is one slice already; remove the key"));
    }
    let table = &mut table.table("slice", &["axis", "index"])?;
    if let Some(key) = ["axis", "index"].into_iter().find(|key| !table.has(key)) {
        return Err(table.refuse(key, "is missing; write the slice as in { axis = \"y\", index = 17 }"));
    }
    let axis = table.choice("axis", &[("y", Y), ("z", Z)])?;
    Ok(Slice { axis, index: table.count_or("index", 0..=grid.shape[axis] as u64 - 1, 0)? as usize })
}
