//! The `[run]` keys: which solver, when it stops, and the steps of a transient.

use super::design::{Design, read_lattice};
use super::physics::Kind;
use halite_base::Result;
use halite_case::tables::{self, Clock, Length, Moment};
use halite_case::{Limit, Section};
use halite_grid::{Grid, Precision, Split};

/// The share of a step that each stage of `sdirk2` spans: 1 − 1/√2.
pub const GAMMA: f64 = 1.0 - std::f64::consts::FRAC_1_SQRT_2;
/// More would not fit a GPU's registers.
pub const MOST_SWEEPS_PER_PASS: usize = 8;
/// With fewer, tiles are so short that a deep pass spends its time filling its stages. It still saves messages.
const DEEP_PASS_NODES: u64 = 3 << 20;
const SOLVER_KEYS: [&str; 4] = ["solver", "tolerance", "max_iterations", "report_every"];
const SWEEP_KEYS: [&str; 2] = ["relaxation", "stop"];
const JACOBI_KEYS: [&str; 3] = ["kernel", "tile", "block"];
const TIME_KEYS: [&str; 3] = ["steps", "end_time", "scheme"];
const NONLINEAR: &str = "as the case has an emissivity or a conductivity that depends on T";
/// The shared memory that every GPU gives a thread block.
const MAX_TILE_BYTES: u64 = 48 << 10;
const MAX_BLOCK_THREADS: u64 = 1024;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Method {
    /// Conjugate gradients with a multigrid preconditioner.
    Multigrid,
    /// `None` takes the production kernel.
    Jacobi { relaxation: f64, named: Option<NamedKernel> },
    /// `None` derives ω from the problem.
    Sor { relaxation: Option<f64> },
    /// Time steps that solve nothing.
    Explicit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    Residual,
    MaxChange,
    MaxValue,
    Never,
}

/// The twin of `Layout` in `named.cuh`. The dense ones come last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd)]
pub enum Layout {
    Plain,
    Strided,
    Shared,
    Regrouped,
    Dense,
    DenseSplit,
    DenseTiled,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct NamedKernel {
    pub layout: Layout,
    pub tile: usize,
    pub threads: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scheme {
    Sdirk2,
    BackwardEuler,
    CrankNicolson,
    Explicit,
}

#[derive(Clone, Copy, Debug)]
pub struct Transient {
    pub clock: Clock,
    pub scheme: Scheme,
    /// The share of a step that one of its solves spans.
    pub theta: f64,
}

#[derive(Clone, Debug)]
pub struct Params {
    /// Of the unknowns, which are called nodes also where they lie at the cells' centers.
    pub grid: Grid,
    /// Of the arithmetic.
    pub precision: Precision,
    pub method: Method,
    pub stop: Stop,
    pub tolerance: f64,
    pub max_iterations: u64,
    pub report_every: u64,
    pub transient: Option<Transient>,
    pub design: Design,
}

impl Params {
    pub fn read(root: &mut Section<'_>, precision: Precision, warnings: &mut Vec<String>) -> Result<Self> {
        let cells = tables::sized_grid(root)?;
        let grid = read_lattice(root, cells)?;
        let keys = [&SOLVER_KEYS[..], &SWEEP_KEYS, &JACOBI_KEYS, &TIME_KEYS, &["dt"]].concat();
        let transient = read_transient(&mut root.table("run", &keys)?)?;
        if transient.is_some_and(|transient| transient.clock.steps == 0) {
            let warning = "the run has no step, and writes only its start; check run.dt against its length";
            warnings.push(warning.into());
        }
        let design = Design::read(root, grid, transient.is_some())?;
        if let Some(Transient { clock, .. }) = transient {
            design
                .fields
                .timings()
                .try_for_each(|(_, timing)| timing.check_covers(clock.moment(clock.steps).time))?;
        }
        let run = &mut root.table("run", &keys)?;
        let explicit = Self {
            grid,
            precision,
            method: Method::Explicit,
            stop: Stop::Never,
            tolerance: 0.0,
            max_iterations: 0,
            report_every: 1,
            transient,
            design,
        };
        let is_nonlinear = explicit.design.is_nonlinear();
        if transient.is_some_and(|transient| transient.scheme == Scheme::Explicit) {
            if is_nonlinear {
                return Err(run.mistyped("scheme", &format!("an implicit one, {NONLINEAR}")));
            }
            run.refuse_unused(&[&SOLVER_KEYS[..], &SWEEP_KEYS, &JACOBI_KEYS].concat(), "an implicit scheme")?;
            return Ok(explicit);
        }
        let method = read_method(run, grid, precision, warnings)?;
        if is_nonlinear && method != Method::Multigrid {
            return Err(run.mistyped("solver", &format!("\"multigrid\", {NONLINEAR}")));
        }
        let stops = [
            ("residual", Stop::Residual),
            ("max_change", Stop::MaxChange),
            ("max_value", Stop::MaxValue),
            ("none", Stop::Never),
        ];
        let (stop, max_iterations, report_every) = match method {
            Method::Multigrid => (Stop::Residual, if is_nonlinear { 2000 } else { 200 }, 1),
            _ => (run.choice("stop", &stops)?, 10_000_000, 1000),
        };
        Ok(Self {
            // Conjugate gradients need f64, and their preconditioner shares its arrays.
            precision: if method == Method::Multigrid { Precision::F64 } else { precision },
            method,
            stop,
            tolerance: run.number_or("tolerance", Limit::Positive, 1e-8)?,
            max_iterations: count_or(run, "max_iterations", max_iterations)?,
            report_every: count_or(run, "report_every", report_every)?,
            ..explicit
        })
    }

    /// On a GPU. A march knows no loads but the stencil's, and takes no norms, which only Jacobi can do without.
    pub fn steps_per_pass(&self, split: &Split) -> usize {
        let is_plain = self.implicit().is_none()
            && !self.design.fields.depend_on_time()
            && !self.grid.periodic.contains(&true)
            && self.named_kernel().is_none();
        let takes_norms = self.stop == Stop::Residual && !matches!(self.method, Method::Jacobi { .. });
        split.steps_per_pass(match is_plain && self.grid.dimensions == 2 && !takes_norms {
            true if split.ranks() == 1 && self.grid.cells() < DEEP_PASS_NODES => MOST_SWEEPS_PER_PASS / 2,
            true => MOST_SWEEPS_PER_PASS,
            false => 1,
        })
    }

    pub fn length(&self) -> Length {
        let steps = (self.stop == Stop::Never).then_some(self.max_iterations);
        let end = Moment { step: self.max_iterations, ..Moment::NEVER };
        let steady = Length { end, steps, time: None, may_change: true, is_steady: true };
        self.transient.map_or(steady, |transient| transient.clock.length())
    }

    /// A steady case counts its iterations as time.
    pub fn moment(&self, step: u64) -> Moment {
        self.transient.map_or(Moment { step, time: step as f64 }, |transient| transient.clock.moment(step))
    }

    /// The same case, for the default solver.
    pub fn with_multigrid(&self) -> Self {
        Self { method: Method::Multigrid, stop: Stop::Residual, precision: Precision::F64, ..self.clone() }
    }

    pub fn named_kernel(&self) -> Option<NamedKernel> {
        if let Method::Jacobi { named, .. } = self.method { named } else { None }
    }

    pub fn is_dense(&self) -> bool {
        self.named_kernel().is_some_and(|named| named.layout >= Layout::Dense)
    }

    /// The steps of a transient that solves for each.
    pub fn implicit(&self) -> Option<Transient> {
        self.transient.filter(|_| self.method != Method::Explicit)
    }
}

fn count_or(run: &mut Section<'_>, key: &str, default: u64) -> Result<u64> {
    let count = run.count(key, 1)?.unwrap_or(default);
    run.record(key, count as i64);
    Ok(count)
}

fn read_transient(run: &mut Section<'_>) -> Result<Option<Transient>> {
    let Some(dt) = run.number("dt", Limit::Positive)? else {
        return run.refuse_unused(&TIME_KEYS, "run.dt, which makes a case transient").map(|()| None);
    };
    let clock = Clock::read(run, dt)?;
    let schemes = [
        ("sdirk2", (Scheme::Sdirk2, GAMMA)),
        ("backward_euler", (Scheme::BackwardEuler, 1.0)),
        ("crank_nicolson", (Scheme::CrankNicolson, 0.5)),
        ("explicit", (Scheme::Explicit, 0.0)),
    ];
    let (scheme, theta) = run.choice("scheme", &schemes)?;
    Ok(Some(Transient { clock, scheme, theta }))
}

fn read_method(
    run: &mut Section<'_>,
    grid: Grid,
    precision: Precision,
    warnings: &mut Vec<String>,
) -> Result<Method> {
    let solver = run.choice("solver", &["multigrid", "jacobi", "sor"].map(|name| (name, name)))?;
    if solver != "jacobi" {
        run.refuse_unused(&JACOBI_KEYS, "solver = \"jacobi\"")?;
    }
    let is_odd = |axis: usize| grid.periodic[axis] && grid.shape[axis] % 2 == 1 && grid.shape[axis] > 1;
    match solver {
        // Over-relaxation diverges where nodes of one color meet.
        "sor" if (0..3).any(is_odd) => Err(run.mistyped(
            "solver",
            "\"multigrid\" or \"jacobi\", as red-black SOR needs an even number of cells along a periodic axis",
        )),
        "multigrid" => {
            run.refuse_unused(&SWEEP_KEYS, "solver = \"jacobi\" or \"sor\"").map(|()| Method::Multigrid)
        }
        "sor" => match run.number("relaxation", Limit::Positive)? {
            Some(2.0..) => Err(run.mistyped("relaxation", "below 2 for SOR")),
            relaxation => Ok(Method::Sor { relaxation }),
        },
        _ => match run.number_or("relaxation", Limit::Positive, 1.0)? {
            relaxation @ ..=1.0 => {
                Ok(Method::Jacobi { relaxation, named: read_named_kernel(run, grid, precision, warnings)? })
            }
            _ => Err(run.mistyped("relaxation", "at most 1 for Jacobi")),
        },
    }
}

fn read_named_kernel(
    run: &mut Section<'_>,
    grid: Grid,
    precision: Precision,
    warnings: &mut Vec<String>,
) -> Result<Option<NamedKernel>> {
    let kernels = [
        ("auto", None),
        ("plain", Some(Layout::Plain)),
        ("strided", Some(Layout::Strided)),
        ("shared", Some(Layout::Shared)),
        ("regrouped", Some(Layout::Regrouped)),
        ("dense", Some(Layout::Dense)),
        ("dense_split", Some(Layout::DenseSplit)),
        ("dense_tiled", Some(Layout::DenseTiled)),
    ];
    let layout = run.choice("kernel", &kernels)?;
    if layout >= Some(Layout::Dense) && grid.periodic.contains(&true) {
        return Err(run.mistyped("kernel", "a stencil kernel, as the dense ones know no periodic sides"));
    }
    let (tile, threads) = (count_or(run, "tile", 16)?, count_or(run, "block", 256)?);
    if threads > MAX_BLOCK_THREADS {
        return Err(run.mistyped("block", &format!("at most {MAX_BLOCK_THREADS} threads")));
    }
    let has_tiles = matches!(layout, Some(Layout::Shared | Layout::Regrouped));
    let fits =
        |tile: u64| (tile + 2).pow(grid.dimensions as u32) * precision.bytes() as u64 <= MAX_TILE_BYTES;
    let largest = (1..).take_while(|&tile| fits(tile)).count() as u64;
    if has_tiles && tile > largest {
        let wanted = format!("at most {largest}, to fit 48 KiB of shared memory with its halo");
        return Err(run.mistyped("tile", &wanted));
    }
    // These only warn, so that a study can go through the kernels with one case.
    for (key, is_idle) in [("tile", !has_tiles && tile != 16), ("block", layout.is_none() && threads != 256)]
    {
        warnings.extend(is_idle.then(|| format!("run.{key} has no effect with this run.kernel")));
    }
    let (tile, threads) = (tile.min(largest) as usize, threads as usize);
    Ok(layout.map(|layout| NamedKernel { layout, tile, threads }))
}

impl Stop {
    /// The pass that tallies this measure, if a sweep can.
    pub fn kind_of_sweep(self) -> Kind {
        match self {
            Self::MaxChange => Kind::RelaxChange,
            Self::MaxValue => Kind::RelaxValue,
            _ => Kind::Relax,
        }
    }
}
