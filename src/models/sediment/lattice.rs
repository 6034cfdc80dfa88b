//! A rank's arrays as the CPU's passes see them cell by cell. The twin of `Scheme` in `kernels/sediment/scheme.cuh`.

use crate::fields::{Array, Fields};
use crate::params::{InputField, Params};
use crate::record::Record;
use crate::shared::{Input, Shared};
use halite_device::cpu::{Cpu, Pool};
use halite_grid::{Block, X, Y};

/// The cells that are worth a thread's while.
pub const GRAIN: usize = 1 << 12;

pub struct Lattice<'a> {
    pub block: Block,
    /// The places from one row to the next.
    pub pitch: usize,
    arrays: [Shared<'a>; Array::COUNT],
    inputs: [Input<'a>; InputField::COUNT],
    pub record: Record<'a>,
    pub kinds: &'a [u8],
}

impl<'a> Lattice<'a> {
    pub fn new(params: &Params, block: Block, fields: &'a mut Fields<Cpu>) -> Self {
        let (uniform, field) = (params.uniform_values(), block.stored());
        let Fields { inputs, arrays, marks, kinds } = fields;
        let (inputs, mut buffers) = (&*inputs, arrays.iter_mut());
        let inputs: [_; InputField::COUNT] = std::array::from_fn(|n| Input(&inputs[n], uniform[n]));
        let arrays =
            Array::ALL.map(|_| Shared::numbers(buffers.next().expect("each array has a buffer"), field));
        let record = Record {
            layers: params.pace.layers as usize,
            strata: arrays[Array::Record as usize],
            exposed: arrays[Array::Exposed as usize],
            marks: Shared::words(marks, field),
            basement: inputs[InputField::Basement as usize],
        };
        Self { block, pitch: block.axes[X].stored(), arrays, inputs, record, kinds }
    }

    #[inline(always)]
    pub fn place(&self, i: isize, j: isize) -> usize {
        (j + self.block.axes[Y].halo) as usize * self.pitch + (i + self.block.axes[X].halo) as usize
    }

    #[inline(always)]
    pub fn input(&self, field: InputField, at: usize) -> f64 {
        self.inputs[field as usize].at(at)
    }

    /// The fewest rows that are worth a thread's while.
    pub fn grain(&self) -> usize {
        GRAIN.div_ceil(self.pitch)
    }

    pub fn for_each_row(&self, pool: &Pool, work: impl Fn(isize) + Sync) {
        pool.for_each(self.block.axes[Y].cells as usize, self.grain(), |j| work(j as isize));
    }
}

impl<'a> std::ops::Index<Array> for Lattice<'a> {
    type Output = Shared<'a>;

    #[inline(always)]
    fn index(&self, array: Array) -> &Shared<'a> {
        &self.arrays[array as usize]
    }
}
