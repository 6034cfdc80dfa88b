//! What the kernels are told: the definitions and the structs of `kernels/sediment/explicit.cuh`.

use std::cell::RefCell;
use std::mem::MaybeUninit;
use std::rc::Rc;
use std::sync::Arc;

use crate::explicit::kernels::Findings;
use crate::explicit::schedule::Instant;
use crate::gpu_lattice::GpuLattice;
use crate::params::Params;
use crate::physics::Mix;
use halite_base::Result;
use halite_device::cuda::{Assertions, Cuda, CudaType, DeviceBuffer, Program};
use halite_device::mirror;
use halite_grid::Block;

/// A failure's stage lies above its cell, from this bit on.
const STAGE_SHIFT: u32 = 56;
/// For all of a kernel's arguments.
const MAX_ARGUMENT_BYTES: usize = 4096;

/// What a pass over the lattice does.
#[derive(Clone, Copy, Default)]
pub struct Task {
    pub steps: usize,
    /// Of the state that it leaves. The classic scheme needs a pass of its own for that.
    pub finds_rate: bool,
}

/// What all of a rank's kernels share.
pub struct Setup {
    pub lattice: GpuLattice,
    /// The words of a `Findings`, whose failure is a pass's first step, and a stage and a cell in it.
    pub findings: RefCell<DeviceBuffer<u64>>,
}

impl Setup {
    pub fn new(cuda: &Cuda, params: &Arc<Params>, block: Block) -> Result<Rc<Self>> {
        let findings = DeviceBuffer::holding(cuda, bytemuck::cast_slice(&[Findings::NONE]))?.into();
        Ok(Rc::new(Self { lattice: GpuLattice::new(cuda, params, block), findings }))
    }

    pub fn program(&self, source: &'static str, task: Task) -> Program {
        self.lattice
            .program(source)
            .define("INFLUXES", self.lattice.params.influxes.len() as i64)
            .define("SUMS_EXPORTS", self.lattice.params.sums_exports())
            .define("STEPS", task.steps as i64)
            .define("RATE", task.finds_rate)
    }

    pub fn findings(&self) -> Result<Findings> {
        let mut found: Findings = bytemuck::cast(self.findings.borrow().first::<4>()?);
        if found.failure != Findings::NONE.failure {
            let [first_step, place] = found.failure;
            found.failure = [first_step + (place >> STAGE_SHIFT), place % (1 << STAGE_SHIFT)];
        }
        Ok(found)
    }
}

mirror! {
    struct InfluxLayout as Influx {
        range: [f64; 2],
        axis: i32,
        index: i32,
        supply: [Mix; 2],
    }

    /// The part of a kernel's `Instant` that comes before its influxes.
    struct InstantHead as InstantHead {
        step: u64,
        layer: i32,
        is_idle: i32,
        dt: f64,
        sea_level: [f64; 2],
    }
}

/// The steps of a pass, each with only as many influxes as the case has, so that all fit among the arguments.
#[repr(C, align(8))]
#[derive(Clone, Copy)]
pub struct Instants([MaybeUninit<u8>; MAX_ARGUMENT_BYTES]);

// SAFETY: the assertions give the place of every head and influx, which is where `new` puts them, and bound the size.
unsafe impl CudaType for Instants {
    fn declare(assertions: &mut Assertions) -> String {
        InstantHead::declare(assertions);
        InfluxLayout::declare(assertions);
        for condition in [
            "signature::alike<decltype(Instant::head), InstantHead> && OFFSET_OF(Instant, head) == 0",
            "signature::alike<decltype(Instant::influxes), Influx[INFLUXES ? INFLUXES : 1]>",
            "sizeof(Instant) == sizeof(InstantHead) + sizeof(Instant::influxes)",
            "signature::alike<decltype(Instants::of), Instant[STEPS ? STEPS : 1]>",
            &format!("sizeof(Instants) == sizeof(Instants::of) && sizeof(Instants) <= {MAX_ARGUMENT_BYTES}"),
        ] {
            assertions.require(condition.into());
        }
        "Instants".into()
    }
}

impl Instants {
    pub fn new(params: &Params, instants: &[Instant]) -> Self {
        let (head_bytes, influx_bytes) = (size_of::<InstantHead>(), size_of::<InfluxLayout>());
        let mut packed = Self([MaybeUninit::new(0); MAX_ARGUMENT_BYTES]);
        for (stage, Instant { step, layer, dt, start, end }) in instants.iter().enumerate() {
            assert!(*layer < params.pace.layers.max(1), "a step's layer lies in the record");
            let place = stage * (head_bytes + params.influxes.len().max(1) * influx_bytes);
            let (dt, sea_level) = (*dt, [start.sea_level, end.sea_level]);
            packed.put(place, InstantHead { step: *step, layer: *layer as i32, is_idle: 0, dt, sea_level });
            for (n, influx) in params.influxes.iter().enumerate() {
                let supply = [start, end].map(|forcing| params.influx_supply(influx, forcing.fluxes[n]));
                let (axis, index) = (influx.axis as i32, influx.index as i32);
                let layout = InfluxLayout { range: influx.range, axis, index, supply };
                packed.put(place + head_bytes + n * influx_bytes, layout);
            }
        }
        packed
    }

    fn put<V: Copy>(&mut self, place: usize, value: V) {
        // SAFETY: the slice has room for the value, and its bytes may be anything, padding included.
        unsafe { self.0[place..][..size_of::<V>()].as_mut_ptr().cast::<V>().write_unaligned(value) }
    }
}
