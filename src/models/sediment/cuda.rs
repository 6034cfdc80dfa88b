//! The passes on a GPU, which are the kernels of `kernels/sediment/`.

#![allow(unsafe_code)]

mod layout;
mod march;
mod step_chooser;

use std::rc::Rc;
use std::sync::Arc;

use self::layout::{Instants, SchemeLayout, Setup, Task};
use self::march::March;
use self::step_chooser::StepChooser;
use crate::kernels::{Derived, Fields, Findings, Kernels, Parts, Pass};
use crate::params::Params;
use crate::schedule::Schedule;
use halite_base::Result;
use halite_case::tables::Moment;
use halite_device::Real;
use halite_device::cuda::{Cuda, Kernel, Launch, Pointer, Stream};
use halite_exchange::Part;
use halite_grid::Block;

const DERIVE_THREADS: usize = 256;

type Derive<T> = Kernel<(Pointer<T>, Pointer<T>, SchemeLayout<T>, i32, i32, f64)>;

pub struct CudaKernels<T> {
    setup: Rc<Setup>,
    update: March<T, Instants<T>>,
    /// With more steps than one in a pass.
    updates: Option<March<T, Instants<T>>>,
    /// With the automatic step.
    rate: Option<March<T, Instants<T>>>,
    derive: Derive<T>,
    /// With the automatic step, on a rank that is alone.
    chooser: Option<StepChooser<T>>,
}

impl<T: Real> Kernels<Cuda, T> for CudaKernels<T> {
    fn new(cuda: &Cuda, params: &Arc<Params>, block: Block, steps: usize, parts: Parts<'_>) -> Result<Self> {
        let setup = Setup::new(cuda, params, block)?;
        let march = |steps, finds_rate| March::load(&setup, parts, Task { steps, finds_rate });
        let (is_automatic, is_alone) = (params.pace.dt.is_none(), block.local() == params.grid.region());
        Ok(Self {
            update: march(1, is_automatic && !params.classic)?,
            updates: (steps > 1).then(|| march(steps, false)).transpose()?,
            rate: is_automatic.then(|| march(0, true)).transpose()?,
            derive: Kernel::load(cuda, setup.program::<T>("sediment/derive.cu", Task::default()), "derive")?,
            chooser: (is_automatic && is_alone).then(|| StepChooser::load(&setup, parts)).transpose()?,
            setup,
        })
    }

    fn update_finds_rate(&self) -> bool {
        self.rate.is_some() && !self.setup.params.classic
    }

    fn sweep(&mut self, pass: Pass<'_>, fields: &mut Fields<Cuda, T>, part: Part<'_, Stream>) -> Result<()> {
        let (march, instants) = match pass {
            Pass::Rate(now) => (self.rate.as_ref(), std::slice::from_ref(now)),
            Pass::Update(steps) => (self.updates.as_ref().filter(|_| steps.len() > 1), steps),
        };
        let instants = Instants::new(&self.setup.params, instants);
        // SAFETY: the instants are passed by value, and `new` has checked their layers.
        unsafe { march.unwrap_or(&self.update).launch(&part, fields, instants) }
    }

    fn take_batch(&self, schedule: &mut Schedule, end: Moment, fields: &mut Fields<Cuda, T>) -> Result<()> {
        self.chooser.as_ref().map_or(Ok(()), |chooser| chooser.take_batch(schedule, end, fields))
    }

    fn findings(&self) -> Result<Findings> {
        self.setup.findings()
    }

    fn forget_rate(&mut self) -> Result<()> {
        self.setup.findings.borrow_mut().clear_first(1)
    }

    fn derive(&mut self, kind: Derived, layer: usize, time: f64, fields: &mut Fields<Cuda, T>) -> Result<()> {
        let Setup { cuda, params, block, .. } = &*self.setup;
        assert!(kind == Derived::Deposit || layer < params.pace.layers as usize);
        let (state, result) = (fields.state.pointer(), fields.next.pointer());
        let arguments = (state, result, self.setup.scheme(fields), kind as i32, layer as i32, time);
        let launch = Launch::over(block.local().cells(), DERIVE_THREADS);
        // SAFETY: a thread reaches only its own cell of fields whose lengths `scheme` has checked, and the
        // record has the layer.
        unsafe { self.derive.launch(cuda.stream(), launch, arguments) }?;
        cuda.stream().synchronize()
    }
}
