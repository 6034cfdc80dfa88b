//! A model whose steps only exchange halos, until one rank fails and leaves the others waiting for its own.

use std::sync::Arc;

use halite_base::{Error, Result};
use halite_case::Section;
use halite_case::tables::{self, Clock, Moment, OutputKeys};
use halite_device::cpu::Pool;
use halite_device::cuda::{Cuda, CudaType, Kernel, Pointer, Program};
use halite_device::mirror;
use halite_exchange::{Connections, Halos, Plan, Window};
use halite_grid::{Block, Boundary, BoxCopy, Precision, Split, Z};
use halite_model::study::{Growth, Scaling, Sizing, Workload};
use halite_model::{Backend, Conclusion, Input, Model, ModelEntry, Needs, Outline, Simulation, Site};
use halite_output::Contents;
use halite_output::summary::Results;
use serde_json::Value;

pub const MODEL: ModelEntry = ModelEntry { name: "faulty", read, figures: |_| Vec::new(), workloads };

/// By this step the driver has timed some batches, and the run is well under way.
const FAILING_STEP: u64 = 20;
const CAUSE: &str = "the case asked for this failure";

#[derive(Clone, Copy)]
enum Fault {
    Error,
    Panic,
    WorkerPanic,
    /// A kernel is loaded as if it took other parameters than it does.
    Mismatch(fn(&Cuda) -> Result<()>),
}

/// The kernels' `View` has `row` before `plane`.
#[repr(C)]
#[derive(Clone, Copy)]
struct SwappedView {
    start: usize,
    plane: usize,
    row: usize,
}

#[derive(Clone, Copy)]
#[repr(C)]
struct SwappedCopy {
    from: SwappedView,
    to: SwappedView,
    size: [usize; 3],
}

mirror!(SwappedView as View { start, plane, row });
mirror!(SwappedCopy as BoxCopy { from, to, size });

fn load_copier<Boxes: CudaType, Count: CudaType>(cuda: &Cuda) -> Result<()> {
    let program = Program::new::<f64>("copy_boxes.cu");
    Kernel::<(Pointer<u8>, Pointer<u8>, Pointer<Boxes>, Count)>::load(cuda, program, "copy_boxes").map(drop)
}

impl Fault {
    fn strike(self, pool: &Pool) -> Result<()> {
        match self {
            Self::Error => return Err(Error::failed(CAUSE)),
            Self::Panic => panic!("{CAUSE}"),
            Self::WorkerPanic => pool.on_each_thread(|thread| assert!(thread == 0, "{CAUSE}")),
            Self::Mismatch(_) => {}
        }
        Ok(())
    }
}

struct Faulty {
    outline: Outline,
    clock: Clock,
    fault: Fault,
    rank: u64,
}

fn read(root: &mut Section<'_>, precision: Precision) -> Result<Box<dyn Model>> {
    let state = Contents::empty(tables::unit_grid(root, 1)?, precision, ["1", "1"]);
    let clock = Clock::read(&mut root.table("run", &["steps", "dt"])?, 1.0)?;
    let table = &mut root.table("faulty", &["fault", "rank"])?;
    let faults = [
        ("error", Fault::Error),
        ("panic", Fault::Panic),
        ("worker-panic", Fault::WorkerPanic),
        ("swapped-fields", Fault::Mismatch(load_copier::<SwappedCopy, u32>)),
        ("wider-count", Fault::Mismatch(load_copier::<BoxCopy, u64>)),
    ];
    let (fault, rank) = (table.choice("fault", &faults)?, table.count_or("rank", 0..=1000, 0)?);
    let outline = Outline {
        length: clock.length(),
        output: OutputKeys::read(root, &[], precision)?,
        contents: state.clone(),
        state,
        halo: 1,
        limits: Results::new(),
        warnings: Vec::new(),
    };
    Ok(Box::new(Faulty { outline, clock, fault, rank }))
}

/// The guide's, as if one of its coefficients were off by a millionth.
fn workloads(sizing: &Sizing) -> Vec<Workload> {
    let mistaken = |sound: Workload| Workload {
        group: "faulty-rate",
        is_on_request: true,
        case: sound.case + "\nfront.rate = 1.000001",
        ..sound
    };
    (crate::front::MODEL.workloads)(sizing).into_iter().map(mistaken).collect()
}

impl Faulty {
    fn start_on<B: Backend + 'static>(&self, site: &Site<'_>, backend: &B) -> Result<Box<dyn Simulation>> {
        if let (Fault::Mismatch(load), Some(cuda)) = (self.fault, site.cuda) {
            load(cuda)?;
        }
        let (comm, rank) = (site.comm, site.comm.rank());
        let block_of = |rank| Block::new(&site.split, rank, [Boundary::Periodic; 3], 1);
        let plan = Plan::new(&site.split, &block_of, &Window::halos, rank);
        Ok(Box::new(Run {
            halos: Halos::connect(backend, comm, plan, site.halos)?,
            field: comm.agree(backend.zeros(block_of(rank).stored()))?,
            backend: backend.clone(),
            pool: site.cpu.pool.clone(),
            clock: self.clock,
            fault: (rank as u64 == self.rank).then_some(self.fault),
            step: 0,
        }))
    }
}

impl Model for Faulty {
    fn outline(&self) -> &Outline {
        &self.outline
    }

    fn scaling(&self) -> Scaling {
        Scaling {
            steps: None,
            has_same_bits: true,
            growing_axes: &[Z],
            growth: Growth::Extend,
            imbalance: None,
            is_projectable: false,
        }
    }

    fn needs(&self, _split: &Split) -> Needs {
        Needs { fields: 0, messages: 0 }
    }

    fn inputs(&self) -> Vec<Input<'_>> {
        Vec::new()
    }

    fn check_fields(&self, _pool: &Pool) -> Result<Results> {
        Ok(Results::new())
    }

    fn start(&self, site: &Site<'_>) -> Result<Box<dyn Simulation>> {
        match site.cuda {
            Some(cuda) => self.start_on(site, cuda),
            None => self.start_on(site, site.cpu),
        }
    }
}

struct Run<B: Backend> {
    halos: Halos<B, f64>,
    field: B::Buffer<f64>,
    backend: B,
    pool: Arc<Pool>,
    clock: Clock,
    /// This rank's, if it has one.
    fault: Option<Fault>,
    step: u64,
}

impl<B: Backend + 'static> Simulation for Run<B> {
    fn connections(&self) -> &Connections {
        &self.halos.connections
    }

    fn initialize(&mut self) -> Result<()> {
        Ok(())
    }

    fn moment(&self) -> Moment {
        self.clock.moment(self.step)
    }

    fn advance(&mut self, target: Moment) -> Result<()> {
        while !self.moment().reaches(target) {
            if let Some(fault) = self.fault.filter(|_| self.step == FAILING_STEP) {
                fault.strike(&self.pool)?;
            }
            self.halos.exchange(&mut self.field)?;
            self.step += 1;
        }
        Ok(())
    }

    fn settle(&mut self) -> Result<f64> {
        self.backend.drain()?;
        self.halos.take_wait_seconds()
    }

    fn updates(&self, steps: u64) -> u128 {
        steps.into()
    }

    fn restart_data(&self) -> Value {
        Value::Null
    }

    fn restore(&mut self, step: u64, _restart_data: &Value) -> Result<()> {
        self.step = step;
        Ok(())
    }

    fn checksum(&mut self) -> Result<u64> {
        Ok(0)
    }

    fn conclude(&mut self) -> Result<Conclusion> {
        Ok(Conclusion::default())
    }

    fn close(self: Box<Self>) -> Result<()> {
        self.halos.close()
    }
}
