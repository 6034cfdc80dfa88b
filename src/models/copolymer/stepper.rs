//! A rank's ψ, and one step, told once for both backends.

use crate::affinities::Affinities;
use crate::case::Copolymer;
use crate::kernels::Kernels;
use crate::scheme::{Scheme, Strip};
use crate::timetable::{Entry, Timetable};
use halite_base::{Error, Result};
use halite_comm::Comm;
use halite_device::Real;
use halite_exchange::{Halos, Part, Plan, Window};
use halite_grid::Block;
use halite_model::{Backend, Site};

pub struct Stepper<B: Backend, T: Real> {
    pub kernels: Box<dyn Kernels<B, T>>,
    pub halos: Halos<B, T>,
    pub timetable: Timetable<B, T>,
    pub psi: B::Buffer<T>,
    /// Between steps the analyses work in it.
    pub next: B::Buffer<T>,
    pub step: u64,
    /// The sub-steps of this job, beyond one for each step.
    pub extra_substeps: u64,
    /// Over the whole run.
    pub most_substeps: u32,
    pub max_courant: f64,
    /// Why the next step cannot be taken.
    breach: Option<String>,
}

/// What a block needs of the lattice: its halos, and the strip if it is at the sheared boundary.
fn windows(block: &Block) -> Vec<Window> {
    Window::halos(block).into_iter().chain(Strip::of(block).window(block)).collect()
}

impl<B: Backend, T: Real> Stepper<B, T> {
    /// Each of its two fields has `length` values. Collective.
    pub fn new<K: Kernels<B, T>>(
        model: &Copolymer,
        site: &Site<'_>,
        backend: &B,
        length: usize,
    ) -> Result<Self> {
        let (params, comm, pool) = (&model.params, site.comm, &site.cpu.pool);
        let block_of = |rank| model.block(&site.split, rank, site.self_exchange);
        let block = block_of(comm.rank());
        let psi = comm.agree(backend.zeros(length))?;
        let next = comm.agree(backend.zeros(length))?;
        let scheme = comm.agree(Scheme::new(params, block, pool))?;
        let plan = Plan::new(&site.split, &block_of, &windows, comm.rank());
        let mut halos = Halos::connect(backend, comm, plan, site.halos)?;

        let Affinities { mut template, mut range } =
            Affinities::of(comm, backend, pool, params.template.as_ref(), &scheme)?;
        if let Some(template) = &mut template {
            let filled = halos.exchange(template).and_then(|()| backend.drain());
            comm.or_abort(filled.and_then(|()| halos.take_wait_seconds()))?;
        }
        if comm.is_emulated() {
            // It hears nothing of the other blocks' walls and posts, whose sub-steps it would share.
            let [least, greatest] = params.plain_affinities();
            range = [range[0].min(least), range[1].max(greatest)];
        }
        let mut timetable = comm.agree(Timetable::new(backend, pool, params, &block, range))?;
        let first = comm.agree(timetable.entry(0))?.map_err(Error::refused)?;
        Ok(Self {
            kernels: Box::new(comm.agree(K::new(backend, scheme, template, &halos))?),
            halos,
            timetable,
            psi,
            next,
            step: 0,
            extra_substeps: 0,
            most_substeps: first.substeps,
            max_courant: model.margins.courant,
            breach: None,
        })
    }

    /// Takes or queues one step, unless it breaks a limit. Says whether it did.
    pub fn take_step(&mut self) -> Result<bool> {
        let entry = match self.timetable.entry(self.step)? {
            Ok(entry) => entry,
            Err(breach) => {
                self.breach = Some(breach);
                return Ok(false);
            }
        };
        for substep in 0..entry.substeps {
            self.exchange(&entry, Some(substep))?;
            std::mem::swap(&mut self.psi, &mut self.next);
        }
        self.step += 1;
        self.extra_substeps += u64::from(entry.substeps - 1);
        self.most_substeps = self.most_substeps.max(entry.substeps);
        self.max_courant = self.max_courant.max(entry.courant);
        Ok(true)
    }

    /// Gives ψ its halos and ghost rows. Meanwhile takes any `substep` into `next`.
    fn exchange(&mut self, entry: &Entry<T>, substep: Option<u32>) -> Result<()> {
        let Self { kernels, halos, timetable, psi, next, .. } = self;
        let now = timetable.now(self.step, substep.unwrap_or(0), entry);
        let work = |psi: &mut B::Buffer<T>, part: Part<B::Queue>| {
            if part.is_border {
                kernels.fill_seam(psi, &now, part.queue)?;
            }
            if substep.is_some() { kernels.update(psi, next, &now, part) } else { Ok(()) }
        };
        halos.overlap(psi, |psi| psi, work)
    }

    /// Sets `next` to each cell's free energy, without the long-range terms. Collective.
    pub fn fill_energy(&mut self, comm: &Comm) -> Result<()> {
        let entry = comm.or_abort(self.timetable.entry(self.step))?.map_err(Error::failed)?;
        comm.or_abort(self.exchange(&entry, None))?;
        let now = self.timetable.now(self.step, 0, &entry);
        comm.or_abort(self.kernels.fill_energy(&self.psi, &mut self.next, &now))
    }

    /// Waits for the steps, and fails if they diverged or stopped short. Gives the time spent waiting for halos.
    /// Collective.
    pub fn settle(&mut self, comm: &Comm) -> Result<f64> {
        let first_non_finite = comm.or_abort(self.kernels.first_non_finite_step())?;
        let wait_seconds = comm.or_abort(self.halos.take_wait_seconds())?;
        match comm.max([!first_non_finite]).map(|step| !step) {
            [u64::MAX] => self.breach.take().map_or(Ok(wait_seconds), |breach| Err(Error::failed(breach))),
            [step] => Err(Error::failed(format!(
                "psi is not finite after step {step}: the run diverged; lower run.dt, or start from smaller values"
            ))),
        }
    }
}
