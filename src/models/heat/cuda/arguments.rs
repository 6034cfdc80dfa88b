//! What every program with `kernels/heat/physics.cuh` is given.

use crate::kernels::{Arrays, Lattice, Pass, Vector};
use crate::params::{NamedKernel, Params};
use crate::stencil;
use halite_device::cuda::{BlockLayout, Cuda, Pointer, Program};
use halite_device::{Real, mirror};

mirror! {
    pub struct StencilLayout<T> as Stencil {
        block: BlockLayout,
        bricks: Pointer<T>,
        index: Pointer<u32>,
    }

    pub struct PassLayout<T> as Pass {
        pub from: Pointer<T>,
        pub to: Pointer<T>,
        loads: [Pointer<T>; 2],
        tally: Pointer<u64>,
        scale: f64,
        number: T,
        inertia: T,
        has_own_load: i32,
        color: i32,
    }
}

impl<T: Real> StencilLayout<T> {
    pub fn new(Lattice { block, bricks, index }: &Lattice<Cuda, T>) -> Self {
        Self { block: block.into(), bricks: bricks.pointer(), index: index.pointer() }
    }
}

impl<T: Real> PassLayout<T> {
    /// It checks that the tally exists, and that the vectors cover the lattice.
    pub fn new(pass: &Pass, arrays: &Arrays<Cuda, T>) -> Self {
        assert!(pass.tally < arrays.tallies.len());
        let pointer = |vector: Vector| {
            assert!(arrays.vectors[vector].len() >= arrays.lattice.block.stored());
            arrays.vectors[vector].pointer()
        };
        Self {
            from: pointer(pass.from),
            to: pointer(pass.to),
            loads: pass.loads.map(|load| load.map_or(Pointer::NULL, pointer)),
            tally: arrays.tallies.at(pass.tally).cast(),
            scale: pass.scale,
            number: T::from_f64(pass.number),
            inertia: T::from_f64(arrays.inertia),
            has_own_load: pass.has_own_load.into(),
            color: pass.color.map_or(-1, |color| color as i32),
        }
    }
}

pub fn program<T: Real>(source: &'static str, params: &Params) -> Program {
    Program::new::<T>(source)
        .define("DIMENSIONS", params.grid.dimensions as i64)
        .define("COLUMNS", stencil::columns(params) as i64)
}

pub fn named_program<T: Real>(source: &'static str, params: &Params, kernel: NamedKernel) -> Program {
    program::<T>(source, params)
        .define("LAYOUT", kernel.layout as i64)
        .define("TILE", kernel.tile as i64)
        .define("THREADS", kernel.threads as i64)
}
