//! A rank's arrays on its device, with the passes and norms that every solver is made of.

use std::rc::Rc;
use std::time::Instant;

use super::apron::Apron;
use super::assembly::Assembly;
use super::backend::{Arrays, Backend, Forcing, Lattice, NEXT, Pass, STATE, Tally, Vector};
use super::params::Params;
use super::physics::{Kind, UNITS};
use super::stencil::{LANES, Stencil};
use halite_base::Result;
use halite_comm::Comm;
use halite_device::cpu::Pool;
use halite_device::{Device, Real};
use halite_exchange::{HaloOptions, Halos, Part, Plan, Window};
use halite_grid::{Block, Split, X};
use halite_model::Site;

/// The sweeps whose measures can wait on the device.
pub const TALLIES: usize = 128;
const UPLOAD_VALUES: usize = 1 << 22;

pub struct Workspace<T: Real, B: Backend<T>> {
    pub comm: Comm,
    pub device: B::Device,
    pub pool: Rc<Pool>,
    pub block: Block,
    pub halo_options: HaloOptions,
    pub split: Split,
    /// By lattice.
    pub halos: Vec<Halos<B::Device, T>>,
    pub backend: B,
    pub arrays: Arrays<B::Device, T>,
    /// T_ref, which the state's temperatures are measured from.
    pub offset: f64,
    /// The part of b that depends on t.
    pub timed: Option<Vector>,
    /// What the old state adds to b in an implicit step.
    pub history: Option<Vector>,
    has_timed_sources: bool,
    pub upload_seconds: f64,
}

impl<T: Real, B: Backend<T>> Workspace<T, B> {
    /// Collective.
    pub fn new(
        params: &Params,
        site: &Site<'_>,
        device: &B::Device,
        assembly: &mut Assembly,
        watched: &[usize],
    ) -> Result<Self> {
        let (comm, block, Assembly { stencil, ledger, body, .. }) =
            (site.comm, assembly.body.block, assembly);
        let depth = block.axes[X].halo as usize;
        let apron = (depth > 1).then(|| Apron::trade(comm, &site.split, stencil)).transpose()?;
        let has_timed_sources = params.design.timed_sources().next().is_some();
        let upload = || {
            Ok(Arrays {
                lattices: Vec::new(),
                vectors: Vec::new(),
                tallies: device.zeros(TALLIES)?,
                materials: device.holding(if has_timed_sources { &body.materials } else { &[] })?,
                timed_loads: device.holding(&ledger.timed_loads)?,
                timed_temperatures: device.holding(&ledger.timed_temperatures)?,
                watched: device.holding(watched)?,
                picked: device.zeros(watched.len())?,
            })
        };
        let (arrays, backend) = (comm.agree(upload())?, comm.agree(B::new(device, params, block))?);
        let mut work = Self {
            comm: comm.clone(),
            device: device.clone(),
            pool: site.cpu.pool.clone(),
            block,
            halo_options: site.halos,
            halos: Vec::new(),
            split: site.split,
            backend,
            arrays,
            offset: 0.0,
            timed: None,
            history: None,
            has_timed_sources,
            upload_seconds: 0.0,
        };
        work.add_lattice(
            stencil,
            Plan::new(
                &site.split,
                &|rank| super::block(&site.split, rank, depth),
                &Window::halos,
                comm.rank(),
            ),
        )?;
        if let Some(apron) = apron {
            comm.agree(
                work.backend
                    .ready_march(params, stencil, &apron, |margin| work.halos[0].parts(&block, margin)),
            )?;
        }
        assert_eq!([work.add_field()?, work.add_field()?], [STATE, NEXT]);
        work.timed = params.design.has_timed_loads().then(|| work.add_field()).transpose()?;
        work.history = params.implicit().map(|_| work.add_field()).transpose()?;
        Ok(work)
    }

    /// Gives its number. Collective.
    pub fn add_lattice(&mut self, stencil: &Stencil, plan: Plan) -> Result<usize> {
        let (comm, device, block, uploading) = (&self.comm, &self.device, stencil.block, Instant::now());
        let upload = || {
            let (mut bricks, mut room) = (device.zeros(stencil.bricks.len())?, Vec::new());
            for (n, values) in stencil.bricks.chunks(UPLOAD_VALUES).enumerate() {
                device.write(&mut bricks, n * UPLOAD_VALUES, self.pool.rounded::<T>(values, &mut room))?;
            }
            Ok(Lattice { block, bricks, index: device.holding(&stencil.index)? })
        };
        self.arrays.lattices.push(comm.agree(upload())?);
        self.upload_seconds += uploading.elapsed().as_secs_f64();
        let halos = Halos::connect(device, comm, plan, self.halo_options)?;
        // Passes take whole rows, so a block that is cut along x has no interior.
        let margin = [if self.split.parts[X] > 1 { block.local().size()[X] } else { 0 }, 1, 1];
        comm.agree(self.backend.add_lattice(halos.parts(&block, margin)))?;
        self.halos.push(halos);
        Ok(self.halos.len() - 1)
    }

    /// Of the state. All ranks must call it.
    pub fn fill_halos(&mut self) -> Result<()> {
        self.halos[0].exchange(&mut self.arrays.vectors[STATE])
    }

    /// A new vector over the block, with room for a last segment to be read whole. Collective.
    pub fn add_field(&mut self) -> Result<Vector> {
        let field = self.comm.agree(self.device.zeros(self.block.stored() + LANES))?;
        Ok(self.add(field))
    }

    pub fn add(&mut self, vector: <B::Device as Device>::Buffer<T>) -> Vector {
        self.arrays.vectors.push(vector);
        self.arrays.vectors.len() - 1
    }

    /// A pass on the case's own equations, from `STATE` to `NEXT`.
    pub fn pass(&self, kind: Kind) -> Pass {
        let loads = [self.timed, self.history];
        Pass {
            lattice: 0,
            kind,
            from: STATE,
            to: NEXT,
            has_own_load: true,
            loads,
            color: None,
            number: 0.0,
            scale: 0.0,
            tally: 0,
        }
    }

    /// All ranks must call it.
    pub fn run(&mut self, pass: Pass) -> Result<()> {
        let Self { halos, backend, arrays, device, .. } = self;
        if pass.kind.reads_neighbors() {
            return halos[pass.lattice].overlap(
                arrays,
                |arrays| &mut arrays.vectors[pass.from],
                |arrays, part| backend.pass(&pass, arrays, part),
            );
        }
        let queue = &device.queue();
        [false, true].into_iter().try_for_each(|is_border| {
            backend.pass(&pass, arrays, Part { is_border, queue, progress: &mut || () })
        })
    }

    pub fn steps_per_pass(&self) -> usize {
        self.block.axes[X].halo as usize
    }

    /// Runs passes that each relax the state further. All ranks must call it.
    pub fn relax(&mut self, passes: &[Pass]) -> Result<()> {
        let together = self.steps_per_pass();
        let (marched, single) =
            passes.split_at(if together > 1 { passes.len() / together * together } else { 0 });
        let Self { halos, backend, arrays, .. } = self;
        for passes in marched.chunks(together) {
            halos[0].overlap(
                arrays,
                |arrays| &mut arrays.vectors[STATE],
                |arrays, part| backend.march(passes, arrays, part),
            )?;
            arrays.vectors.swap(STATE, NEXT);
        }
        single.iter().try_for_each(|&pass| self.run(pass).map(|()| self.arrays.vectors.swap(STATE, NEXT)))
    }

    pub fn copy(&mut self, from: Vector, to: Vector) -> Result<()> {
        let [from, to] = self.arrays.vectors.get_disjoint_mut([from, to]).expect("they differ");
        self.device.copy(from, to)
    }

    /// Brings the loads and the fixed nodes to a time. It may overwrite `NEXT`.
    pub fn force(&mut self, time: f64) -> Result<()> {
        self.force_loads(time)?;
        self.backend.force(Forcing::Temperatures { offset: self.offset }, time, &mut self.arrays)
    }

    pub fn force_loads(&mut self, time: f64) -> Result<()> {
        let Some(to) = self.timed else { return Ok(()) };
        if self.has_timed_sources {
            self.backend.force(Forcing::Sources { to }, time, &mut self.arrays)?;
        }
        self.backend.force(Forcing::Faces { to, keeps_old: self.has_timed_sources }, time, &mut self.arrays)
    }

    /// A vector's values at the watched nodes.
    pub fn pick(&mut self, from: Vector, count: usize) -> Result<Vec<f64>> {
        self.backend.pick(from, &mut self.arrays)?;
        Ok(self.device.read(&self.arrays.picked, 0..count)?.iter().map(|value| value.to_f64()).collect())
    }

    /// The largest magnitude and the 2-norm of each of the first tallies, which are then cleared. Collective.
    pub fn take_tallies(&mut self, count: usize, scale: f64) -> Result<Vec<[f64; 2]>> {
        let mut tallies = self.device.read(&self.arrays.tallies, 0..count)?.into_owned();
        self.device.write(&mut self.arrays.tallies, 0, &[Tally::default(); TALLIES][..count])?;
        let mut largest: Vec<u64> = tallies.iter().map(|tally| tally[0]).collect();
        self.comm.max_each(&mut largest);
        self.comm.sum_each(tallies.as_flattened_mut());
        let norm = |tally: &Tally| {
            tally[1..]
                .iter()
                .zip(UNITS)
                .rev()
                .fold(0.0, |sum, (&limb, unit)| sum + limb as i64 as f64 * unit)
                .sqrt()
                / scale
        };
        Ok(largest
            .into_iter()
            .map(f64::from_bits)
            .zip(&tallies)
            .map(|(largest, tally)| [largest, if largest.is_finite() { norm(tally) } else { f64::NAN }])
            .collect())
    }

    /// The largest magnitude that a pass tallies. Collective.
    pub fn largest(&mut self, pass: Pass) -> Result<f64> {
        self.run(pass)?;
        Ok(self.take_tallies(1, 1.0)?[0][0])
    }

    /// The 2-norm of what a pass tallies; NaN if any of that is not finite. Collective.
    pub fn norm(&mut self, pass: Pass) -> Result<f64> {
        let scale = scale_for(self.largest(pass)?);
        self.run(Pass { scale, ..pass })?;
        Ok(self.take_tallies(1, scale)?[0][1])
    }
}

/// A power of two that brings a magnitude to just below 1.
pub fn scale_for(largest: f64) -> f64 {
    libm::ldexp(1.0, -libm::frexp(largest).1.clamp(-1000, 1000))
}
