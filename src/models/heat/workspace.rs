//! A rank's arrays on its backend, with the passes and norms that every solver is made of.

use std::rc::Rc;

use super::assembly::Assembly;
use super::body::block_of;
use super::kernels::{AnySweeper, Arrays, Kernels, NEXT, Pass, STATE, Tally, Vector};
use super::params::Params;
use super::physics::{Kind, SQUARES};
use super::stencil::LANES;
use super::weighing::Weighing;
use halite_base::{Error, Result};
use halite_comm::Comm;
use halite_device::Real;
use halite_exchange::{AllReduce, HaloOptions, Halos, Part, Plan, Window};
use halite_grid::{Block, Split, X};
use halite_model::Backend;
use halite_numerics::ExactSum;

/// The sweeps whose measures can wait on the device.
pub const TALLIES: usize = 128;

/// What a solver's own data depends on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Coefficients {
    /// How often the lattice has been given new ones.
    pub version: u64,
    pub inertia: f64,
}

pub struct Workspace<B: Backend, T: Real> {
    pub params: Rc<Params>,
    pub comm: Comm,
    pub backend: B,
    pub block: Block,
    pub halo_options: HaloOptions,
    pub split: Split,
    /// The lattice's, and then those of multigrid's coarse levels.
    pub halos: Vec<Halos<B, T>>,
    /// Multigrid's.
    pub reducers: Vec<AllReduce<B>>,
    pub kernels: Box<dyn Kernels<B, T>>,
    pub sweeper: AnySweeper<B, T>,
    pub arrays: Arrays<B, T>,
    /// What the stopping measure must fall below.
    pub tolerance: f64,
    weighing: Weighing,
    version: u64,
    /// The length of the bricks, while they are released.
    released: Option<usize>,
    /// The least and the largest 1/D of a free node on any rank, unless the steps are explicit.
    pub inverse_diagonals: [f64; 2],
    /// T_ref, which the state's temperatures are measured from.
    pub offset: f64,
    /// The part of b that depends on t.
    pub timed: Option<Vector>,
    /// What the old state adds to b in an implicit step.
    pub history: Option<Vector>,
}

impl<B: Backend, T: Real> Workspace<B, T> {
    /// Collective.
    pub fn new<K: Kernels<B, T>>(assembly: &mut Assembly<B, T>, halo_options: HaloOptions) -> Result<Self> {
        let lattice = assembly.lattice()?;
        let Assembly { params, comm, backend, split, .. } = &*assembly;
        let block = lattice.block;
        let block_of = |rank| block_of(split, rank, block.axes[X].halo as usize);
        let plan = Plan::new(split, &block_of, &Window::halos, comm.rank());
        let halos = Halos::connect(backend, comm, plan, halo_options)?;
        // Passes take whole rows, so a block with halos along x has no interior.
        let has_x_halos = split.parts[X] > 1 || block.grid.periodic[X];
        let parts = halos.parts(&block, [if has_x_halos { block.local().size()[X] } else { 0 }, 1, 1]);
        let weighing = Weighing::new(params, assembly.totals.relaxation);
        let allocate = || {
            Ok(Self {
                params: params.clone(),
                comm: comm.clone(),
                backend: backend.clone(),
                block,
                halo_options,
                split: *split,
                halos: vec![halos],
                reducers: Vec::new(),
                kernels: Box::new(K::new(backend, params, block, parts)?),
                sweeper: None,
                arrays: Arrays {
                    lattice,
                    inertia: weighing.inertia,
                    vectors: Vec::new(),
                    tallies: backend.zeros(TALLIES)?,
                },
                tolerance: params.tolerance,
                weighing,
                version: 0,
                released: None,
                inverse_diagonals: [0.0; 2],
                offset: 0.0,
                timed: None,
                history: None,
            })
        };
        let mut work = comm.agree(allocate())?;
        work.adopt_coefficients()?;
        assert_eq!([work.add_field()?, work.add_field()?], [STATE, NEXT]);
        work.timed = params.design.fields.has_timed_loads().then(|| work.add_field()).transpose()?;
        work.history = params.implicit().map(|_| work.add_field()).transpose()?;
        Ok(work)
    }

    /// Gives the lattice the assembly's present coefficients. Collective.
    pub fn refill(&mut self, assembly: &Assembly<B, T>) -> Result<()> {
        self.comm.agree(assembly.refill(&mut self.arrays.lattice, self.offset))?;
        self.adopt_coefficients()
    }

    fn adopt_coefficients(&mut self) -> Result<()> {
        self.version += 1;
        self.weigh()?;
        self.choose_sweeper()
    }

    /// Makes the operator A + `inertia` C. Collective.
    pub fn set_inertia(&mut self, assembly: &Assembly<B, T>, inertia: f64) -> Result<()> {
        if std::mem::replace(&mut self.arrays.inertia, inertia) == inertia {
            return Ok(());
        }
        // Taking the old inertia out of the sinks would round weak films away.
        self.comm.or_abort(assembly.refill(&mut self.arrays.lattice, self.offset))?;
        self.weigh()?;
        // Only a dense matrix copies the sinks.
        if self.params.is_dense() { self.choose_sweeper() } else { Ok(()) }
    }

    /// No pass may run until they are restored.
    pub fn release_bricks(&mut self) -> Result<()> {
        let bricks = std::mem::replace(&mut self.arrays.lattice.bricks, self.backend.zeros(0)?);
        self.released.get_or_insert(B::length(&bricks));
        Ok(())
    }

    pub fn has_bricks(&self) -> bool {
        self.released.is_none()
    }

    /// Collective.
    pub fn restore_bricks(&mut self, assembly: &Assembly<B, T>) -> Result<()> {
        let Some(length) = self.released.take() else { return Ok(()) };
        self.arrays.lattice.bricks = self.comm.agree(self.backend.zeros(length))?;
        self.refill(assembly)
    }

    pub fn coefficients(&self) -> Coefficients {
        Coefficients { version: self.version, inertia: self.arrays.inertia }
    }

    fn weigh(&mut self) -> Result<()> {
        let Self { comm, kernels, arrays, .. } = self;
        let weighing = Weighing { inertia: arrays.inertia, ..self.weighing };
        let found = comm.or_abort(kernels.weigh(&mut arrays.lattice.bricks, weighing))?;
        self.inverse_diagonals = weighing.inverse_diagonals(comm.max(found), T::PRECISION)?;
        Ok(())
    }

    fn choose_sweeper(&mut self) -> Result<()> {
        // The old one may hold much of the memory.
        self.sweeper = None;
        let sweeper = self.kernels.sweeper(&self.comm, &self.split, &self.arrays.lattice, &self.halos[0]);
        self.sweeper = self.comm.agree(sweeper)?;
        Ok(())
    }

    /// A new vector over the block, with room for a last segment to be read whole. Collective.
    pub fn add_field(&mut self) -> Result<Vector> {
        let field = self.comm.agree(self.backend.zeros(self.block.stored() + LANES))?;
        Ok(self.add(field))
    }

    pub fn add(&mut self, vector: B::Buffer<T>) -> Vector {
        self.arrays.vectors.push(vector);
        self.arrays.vectors.len() - 1
    }

    /// A pass on the case's own equations, from `STATE` to `NEXT`.
    pub fn pass(&self, kind: Kind) -> Pass {
        Pass { loads: [self.timed, self.history], ..Pass::new(kind, STATE, NEXT) }
    }

    /// All ranks must call it.
    pub fn run(&mut self, pass: Pass) -> Result<()> {
        assert!(self.has_bricks());
        let Self { halos, kernels, arrays, backend, .. } = self;
        let run = |arrays: &mut _, part: Part<'_, _>| kernels.pass(&pass, arrays, part);
        if pass.kind.reads_neighbors() {
            return halos[0].overlap(arrays, |arrays| &mut arrays.vectors[pass.from], run);
        }
        for is_border in [false, true] {
            run(arrays, Part { is_border, queue: &backend.queue(), progress: &mut || () })?;
        }
        Ok(())
    }

    /// Whether this is a steady solve on an emulated rank. Its block says nothing of the whole, so it never converges.
    pub fn is_only_timed(&self) -> bool {
        self.comm.is_emulated() && self.params.transient.is_none()
    }

    /// Collective.
    pub fn close(self) -> Result<()> {
        self.reducers.into_iter().try_for_each(AllReduce::close)?;
        self.halos.into_iter().try_for_each(Halos::close)
    }

    pub fn steps_per_pass(&self) -> usize {
        self.block.axes[X].halo as usize
    }

    /// Runs passes that each relax the state further. All ranks must call it.
    pub fn relax(&mut self, passes: &[Pass]) -> Result<()> {
        let taken = match &mut self.sweeper {
            Some(sweeper) => sweeper.relax(passes, &mut self.arrays, &mut self.halos[0])?,
            None => 0,
        };
        for &pass in &passes[taken..] {
            self.run(pass)?;
            self.arrays.vectors.swap(STATE, NEXT);
        }
        Ok(())
    }

    pub fn copy(&mut self, from: Vector, to: Vector) -> Result<()> {
        let [from, to] = self.arrays.vectors.get_disjoint_mut([from, to]).expect("they differ");
        self.backend.copy(from, to)
    }

    /// Sets the state and T_ref as a run starts. Collective.
    pub fn start_state(&mut self, assembly: &Assembly<B, T>) -> Result<()> {
        assembly.set_start(&mut self.arrays.vectors[NEXT])?;
        let [least, most] =
            if assembly.totals.nodes > 0 { assembly.range_of(&self.arrays.vectors[NEXT])? } else { [0.0; 2] };
        if !(most - least).is_finite() {
            let why = format!("a starting or fixed temperature leaves the range of {}", T::PRECISION.name());
            return Err(Error::refused(why));
        }
        self.offset = assembly.totals.reference.unwrap_or(least.midpoint(most));
        let shifted = self.run(Pass { number: self.offset, ..Pass::new(Kind::SubtractOffset, NEXT, STATE) });
        self.comm.or_abort(shifted)
    }

    /// By boundary or fixed region, on this rank: what enters its fixed nodes. It fills the state's halos, and
    /// overwrites `NEXT`. All ranks must call it.
    pub fn fixed_flows(&mut self, assembly: &Assembly<B, T>) -> Result<Vec<ExactSum>> {
        if assembly.totals.unknowns < assembly.totals.nodes {
            self.run(self.pass(Kind::Balance))?;
        } else {
            self.halos[0].exchange(&mut self.arrays.vectors[STATE])?;
        }
        assembly.fixed_flows(&self.arrays.vectors[NEXT])
    }

    /// The largest magnitude and the 2-norm of each of the first tallies, which are then cleared. Collective.
    pub fn take_tallies(&mut self, count: usize, scale: f64) -> Result<Vec<[f64; 2]>> {
        let tallies = self.backend.read(&self.arrays.tallies, 0..count)?.into_owned();
        self.backend.write(&mut self.arrays.tallies, 0, &[Tally::default(); TALLIES][..count])?;
        Ok(over_ranks(&self.comm, tallies, scale))
    }

    /// A residual's norm over what rounding the state alone could explain. Collective.
    pub fn over_roundoff(&mut self, residual: f64) -> Result<f64> {
        Ok(residual / (2.0 * T::EPSILON * self.norm(self.pass(Kind::Rounding))?))
    }

    /// The largest magnitude that a pass tallies. Collective.
    pub fn largest(&mut self, pass: Pass) -> Result<f64> {
        self.run(pass)?;
        Ok(self.take_tallies(1, 1.0)?[0][0])
    }

    /// The 2-norm of what a pass tallies; NaN if any of that is not finite. Collective.
    pub fn norm(&mut self, pass: Pass) -> Result<f64> {
        let largest = self.largest(pass)?;
        self.norm_near(pass, largest)
    }

    /// The same, in one pass if the largest magnitude is from a thousand times `guess` down to a billionth of it.
    pub fn norm_near(&mut self, pass: Pass, guess: f64) -> Result<f64> {
        let scale = scale_for(guess);
        self.run(Pass { scale, ..pass })?;
        let [largest, norm] = self.take_tallies(1, scale)?[0];
        let has_digits = (1e-9..1e3).contains(&(largest * scale)) || scale_for(largest) == scale;
        if has_digits || !largest.is_normal() { Ok(norm) } else { self.norm_near(pass, largest) }
    }
}

/// Each tally's largest magnitude and 2-norm. Collective.
fn over_ranks(comm: &Comm, mut tallies: Vec<Tally>, scale: f64) -> Vec<[f64; 2]> {
    let mut largest: Vec<u64> = tallies.iter().map(|tally| tally[0]).collect();
    comm.max_each(&mut largest);
    comm.sum_each(tallies.as_flattened_mut());
    let measures = largest.into_iter().map(f64::from_bits).zip(tallies).map(|(largest, tally)| {
        [largest, if largest.is_finite() { SQUARES.value(&tally[1..]).sqrt() / scale } else { f64::NAN }]
    });
    measures.collect()
}

/// A power of two that brings a magnitude to just below 1.
pub fn scale_for(largest: f64) -> f64 {
    libm::ldexp(1.0, -libm::frexp(largest).1.clamp(-1000, 1000))
}
