//! What the kernels are told: the definitions and the structs of `kernels/sediment/scheme.cuh`.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::rc::Rc;
use std::sync::Arc;

use crate::kernels::{Fields, Findings};
use crate::params::{InputField, InputField::*, Params};
use crate::physics::{Constants, Mix};
use crate::schedule::Instant;
use halite_base::Result;
use halite_device::cuda::{
    Assertions, BlockLayout, Cuda, CudaType, DeviceBuffer, Pointer, Program, TileLayout,
};
use halite_device::{Real, mirror};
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
    pub cuda: Cuda,
    pub params: Arc<Params>,
    pub block: Block,
    /// The words of a `Findings`, whose failure is a pass's first step, and a stage and a cell in it.
    pub findings: RefCell<DeviceBuffer<u64>>,
}

impl Setup {
    pub fn new(cuda: &Cuda, params: &Arc<Params>, block: Block) -> Result<Rc<Self>> {
        let findings = DeviceBuffer::holding(cuda, bytemuck::cast_slice(&[Findings::NONE]))?.into();
        Ok(Rc::new(Self { cuda: cuda.clone(), params: params.clone(), block, findings }))
    }

    pub fn program<T: Real>(&self, source: &'static str, task: Task) -> Program {
        let (params, uniform) = (&self.params, self.params.uniform_values::<T>());
        let has = |field| params.stores(field) || uniform[field as usize] != T::ZERO;
        let varying = InputField::ALL.iter().rfold(0, |bits, &it| bits << 1 | i64::from(params.stores(it)));
        Program::new::<T>(source)
            .define("RECORD", params.pace.layers > 0)
            .define("MARINE_SAND", params.field(MarineSand).is_some())
            .define("MARINE_MUD", params.field(MarineMud).is_some())
            .define("SOURCES", has(SandSource) || has(MudSource))
            .define("SUBSIDES", has(Subsidence))
            .define("FIXED_SIDES", params.has_fixed_sides())
            .define("VARYING", varying)
            .define("RIVERS", params.influxes.len() as i64)
            .define("STEPS", task.steps as i64)
            .define("RATE", task.finds_rate)
    }

    /// Checks that the buffers hold all the fields that the kernels were compiled for.
    pub fn scheme<T: Real>(&self, fields: &Fields<Cuda, T>) -> SchemeLayout<T> {
        let Fields { inputs, record, state, next } = fields;
        let Self { params, block, .. } = self;
        let holds = |buffer: &DeviceBuffer<T>, count: usize| buffer.len() == count * block.stored();
        assert!(holds(state, 2) && holds(next, 2) && holds(record, params.record_fields()));
        assert!(InputField::ALL.iter().all(|&it| holds(&inputs[it as usize], params.stores(it).into())));
        SchemeLayout {
            block: block.into(),
            free_box: (&params.free_box.relative_to(block.origin())).into(),
            layers: params.pace.layers as i32,
            constants: params.constants(),
            uniform: params.uniform_values(),
            stored: std::array::from_fn(|n| inputs[n].pointer()),
            record: record.pointer(),
        }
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
    pub struct SchemeLayout<T> as Scheme {
        block: BlockLayout,
        free_box: TileLayout,
        layers: i32,
        constants: Constants<T>,
        uniform: [T; InputField::COUNT],
        stored: [Pointer<T>; InputField::COUNT],
        record: Pointer<T>,
    }

    struct River<T> as River {
        range: [f64; 2],
        axis: i32,
        index: i32,
        supply: [Mix<T>; 2],
    }

    /// The part of a kernel's `Instant` that comes before its rivers.
    struct InstantHead<T> as InstantHead {
        step: u64,
        layer: i32,
        is_idle: i32,
        dt: T,
        sea_level: [T; 2],
    }
}

/// The steps of a pass, each with only as many rivers as the case has, so that all fit among the arguments.
#[repr(C, align(8))]
#[derive(Clone, Copy)]
pub struct Instants<T>([MaybeUninit<u8>; MAX_ARGUMENT_BYTES], PhantomData<T>);

// SAFETY: the assertions give the place of every head and river, which is where `new` puts them, and bound the size.
unsafe impl<T: CudaType> CudaType for Instants<T> {
    fn declare(assertions: &mut Assertions) -> String {
        InstantHead::<T>::declare(assertions);
        River::<T>::declare(assertions);
        for condition in [
            "signature::alike<decltype(Instant::head), InstantHead> && OFFSET_OF(Instant, head) == 0",
            "signature::alike<decltype(Instant::rivers), River[RIVERS ? RIVERS : 1]>",
            "sizeof(Instant) == sizeof(InstantHead) + sizeof(Instant::rivers)",
            "signature::alike<decltype(Instants::of), Instant[STEPS ? STEPS : 1]>",
            &format!("sizeof(Instants) == sizeof(Instants::of) && sizeof(Instants) <= {MAX_ARGUMENT_BYTES}"),
        ] {
            assertions.require(condition.into());
        }
        "Instants".into()
    }
}

impl<T: Real> Instants<T> {
    pub fn new(params: &Params, instants: &[Instant]) -> Self {
        let (head_bytes, river_bytes) = (size_of::<InstantHead<T>>(), size_of::<River<T>>());
        let mut packed = Self([MaybeUninit::new(0); MAX_ARGUMENT_BYTES], PhantomData);
        for (stage, Instant { step, layer, dt, start, end }) in instants.iter().enumerate() {
            assert!(*layer < params.pace.layers.max(1), "a step's layer lies in the record");
            let place = stage * (head_bytes + params.influxes.len().max(1) * river_bytes);
            let (dt, sea_level) = (T::from_f64(*dt), [start.sea_level, end.sea_level].map(T::from_f64));
            packed.put(place, InstantHead { step: *step, layer: *layer as i32, is_idle: 0, dt, sea_level });
            for (n, influx) in params.influxes.iter().enumerate() {
                let supply = [start, end].map(|forcing| params.river_supply::<T>(influx, forcing.fluxes[n]));
                let (axis, index) = (influx.axis as i32, influx.index as i32);
                let river = River { range: influx.range, axis, index, supply };
                packed.put(place + head_bytes + n * river_bytes, river);
            }
        }
        packed
    }

    fn put<V: Copy>(&mut self, place: usize, value: V) {
        // SAFETY: the slice has room for the value, and its bytes may be anything, padding included.
        unsafe { self.0[place..][..size_of::<V>()].as_mut_ptr().cast::<V>().write_unaligned(value) }
    }
}
