//! What all kernels are told: the definitions and the struct of `kernels/sediment/scheme.cuh`.

use std::sync::Arc;

use crate::fields::{Array, Fields, mark_fields};
use crate::params::{InputField, InputField::*, Params};
use crate::physics::Constants;
use halite_device::cuda::{BlockLayout, Cuda, Pointer, Program, TileLayout};
use halite_grid::Block;

halite_device::mirror! {
    pub struct SchemeLayout as Scheme {
        block: BlockLayout,
        free_box: TileLayout,
        layers: i32,
        constants: Constants,
        uniform: [f64; InputField::COUNT],
        stored: [Pointer<f64>; InputField::COUNT],
        arrays: [Pointer<f64>; Array::COUNT],
        marks: Pointer<u32>,
        kinds: Pointer<u8>,
    }
}

pub struct GpuLattice {
    pub cuda: Cuda,
    pub params: Arc<Params>,
    pub block: Block,
}

impl GpuLattice {
    pub fn new(cuda: &Cuda, params: &Arc<Params>, block: Block) -> Self {
        Self { cuda: cuda.clone(), params: params.clone(), block }
    }

    pub fn program(&self, source: &'static str) -> Program {
        let (params, uniform) = (&self.params, self.params.uniform_values());
        let has = |field| params.stores(field) || uniform[field as usize] != 0.0;
        let varying = InputField::ALL.iter().rfold(0, |bits, &it| bits << 1 | i64::from(params.stores(it)));
        Program::new::<f64>(source)
            .define("HAS_RECORD", params.pace.layers > 0)
            .define("MARINE_SAND", params.field(MarineSand).is_some())
            .define("MARINE_MUD", params.field(MarineMud).is_some())
            .define("SOURCES", has(SandSource) || has(MudSource))
            .define("SUBSIDES", has(Subsidence))
            .define("FIXED_SIDES", params.has_fixed_sides())
            .define("VARYING", varying)
    }

    /// Checks that the buffers hold all the fields that the kernels were compiled for.
    pub fn scheme(&self, fields: &Fields<Cuda>) -> SchemeLayout {
        let (Fields { inputs, arrays, marks, kinds }, Self { params, block, .. }) = (fields, self);
        let holds = |length: usize, count: usize| length == count * block.stored();
        assert!(Array::ALL.iter().all(|&it| holds(fields[it].len(), it.fields(params))));
        assert!(InputField::ALL.iter().all(|&it| holds(inputs[it as usize].len(), params.stores(it).into())));
        assert!(holds(marks.len(), mark_fields(params)) && holds(kinds.len(), params.is_long().into()));
        SchemeLayout {
            block: block.into(),
            free_box: (&params.free_box.relative_to(block.origin())).into(),
            layers: params.pace.layers as i32,
            constants: params.constants(),
            uniform: params.uniform_values(),
            stored: std::array::from_fn(|n| inputs[n].pointer()),
            arrays: std::array::from_fn(|n| arrays[n].pointer()),
            marks: marks.pointer(),
            kinds: kinds.pointer(),
        }
    }
}
