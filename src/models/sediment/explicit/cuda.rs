//! The passes on a GPU, which are the kernels of `kernels/sediment/`.

#![allow(unsafe_code)]

mod layout;
mod march;
mod step_chooser;

use std::rc::Rc;
use std::sync::Arc;

use self::layout::{Instants, Setup, Task};
use self::march::March;
use self::step_chooser::StepChooser;
use crate::explicit::kernels::{Findings, Kernels, Pass};
use crate::explicit::schedule::Instant;
use crate::fields::Fields;
use crate::params::Params;
use crate::stepper::{Ground, Parts};
use halite_base::Result;
use halite_case::tables::Moment;
use halite_device::cuda::{Cuda, Stream};
use halite_exchange::Part;
use halite_grid::Block;

pub struct CudaKernels {
    setup: Rc<Setup>,
    update: March<Instants>,
    /// With more steps than one in a pass.
    updates: Option<March<Instants>>,
    /// With the automatic step.
    rate: Option<March<Instants>>,
    /// Likewise.
    chooser: Option<StepChooser>,
}

impl Kernels<Cuda> for CudaKernels {
    fn new(cuda: &Cuda, params: &Arc<Params>, block: Block, steps: usize, parts: Parts<'_>) -> Result<Self> {
        let setup = Setup::new(cuda, params, block)?;
        let march = |steps, finds_rate| March::load(&setup, parts, Task { steps, finds_rate });
        let is_automatic = params.pace.dt.is_none();
        Ok(Self {
            update: march(1, is_automatic && !params.is_classic())?,
            updates: (steps > 1).then(|| march(steps, false)).transpose()?,
            rate: is_automatic.then(|| march(0, true)).transpose()?,
            chooser: is_automatic.then(|| StepChooser::load(&setup, parts)).transpose()?,
            setup,
        })
    }

    fn update_finds_rate(&self) -> bool {
        self.rate.is_some() && !self.setup.lattice.params.is_classic()
    }

    fn sweep(&mut self, pass: Pass<'_>, fields: &mut Fields<Cuda>, part: Part<'_, Stream>) -> Result<()> {
        let (march, instants) = match pass {
            Pass::Rate(now) => (self.rate.as_ref(), std::slice::from_ref(now)),
            Pass::Update(steps) => (self.updates.as_ref().filter(|_| steps.len() > 1), steps),
        };
        let instants = Instants::new(&self.setup.lattice.params, instants);
        // SAFETY: the instants are passed by value, and `new` has checked their layers.
        unsafe { march.unwrap_or(&self.update).launch(&part, fields, instants) }
    }

    fn take_batch(&self, now: &Instant, end: Moment, ground: &mut Ground<Cuda>) -> Result<()> {
        self.chooser.as_ref().map_or(Ok(()), |chooser| chooser.take_batch(now, end, ground))
    }

    fn findings(&self) -> Result<Findings> {
        self.setup.findings()
    }

    fn forget_rate(&mut self) -> Result<()> {
        self.setup.findings.borrow_mut().clear_first(1)
    }
}
