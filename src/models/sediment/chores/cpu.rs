//! The chores on the CPU. The twin of `kernels/sediment/chores.cu`.

use std::ops::Range;
use std::sync::Arc;

use super::{Chore, Chores};
use crate::fields::{Array, Fields, mark_fields};
use crate::lattice::{GRAIN, Lattice};
use crate::params::{InputField::*, Params, unfixed_columns};
use crate::physics::{larger, smaller};
use halite_base::Result;
use halite_device::cpu::{Cpu, simd::widened};
use halite_grid::{Block, X};

pub struct CpuChores {
    cpu: Cpu,
    params: Arc<Params>,
    block: Block,
}

impl CpuChores {
    /// An entry of the series needs it between any two explicit steps, so it is a vector loop.
    fn find_deposit(&self, time: f64, fields: &mut Fields<Cpu>) {
        let (Fields { inputs, arrays, .. }, block, simd) = (fields, self.block, self.cpu.simd);
        let target = if self.params.is_long() { Array::Gains } else { Array::Next };
        let [state, deposit] =
            arrays.get_disjoint_mut([Array::State as usize, target as usize]).expect("they differ");
        let (free_box, padded) = (self.params.free_box.relative_to(block.origin()), block.padded());
        let (pitch, halo, width) = (padded.size()[X], block.axes[X].halo as usize, block.local().size()[X]);
        let uniform = self.params.uniform_values();
        let sources = [InitialElevation, Subsidence, Fixed]
            .map(|it| (&*inputs[it as usize], vec![uniform[it as usize]; width]));
        let rows = &mut deposit[halo * pitch..block.stored() - halo * pitch];
        self.cpu.pool.for_chunks(rows, pitch, GRAIN.div_ceil(pitch), |j, row| {
            let (first, row) = (padded.index_of([0, j as isize, 0]), &mut row[halo..][..width]);
            let inputs = sources.each_ref().map(|(stored, uniform)| stored.get(first..).unwrap_or(uniform));
            let unfixed = unfixed_columns(&free_box, 0..width as isize, j as isize);
            widened(
                simd,
                #[inline(always)]
                || deposit_row(&state[first..], inputs, unfixed, time, row),
            );
        });
    }

    /// `work` is given the cell's place, whether it is free, and a zero that is NaN if it is inactive.
    fn for_each_cell(&self, lattice: &Lattice<'_>, work: impl Fn(usize, bool, f64) + Sync) {
        let (free_box, columns) =
            (self.params.free_box.relative_to(self.block.origin()), self.block.local().range(X));
        lattice.for_each_row(&self.cpu.pool, |j| {
            let (first, unfixed) = (lattice.place(0, j), unfixed_columns(&free_box, columns.clone(), j));
            for (at, i) in (first..).zip(columns.clone()) {
                let is_active = !lattice[Array::State].get(0, at).is_nan();
                let is_free = is_active && unfixed.contains(&i) && lattice.input(Fixed, at) == 0.0;
                work(at, is_free, if is_active { 0.0 } else { f64::NAN });
            }
        });
    }
}

#[inline(always)]
fn deposit_row(
    h: &[f64],
    [initial, subsidence, marks]: [&[f64]; 3],
    unfixed: Range<isize>,
    time: f64,
    row: &mut [f64],
) {
    let count = row.len();
    let (h, initial, subsidence, marks) =
        (&h[..count], &initial[..count], &subsidence[..count], &marks[..count]);
    for n in 0..count {
        let is_free = (n as isize >= unfixed.start) & ((n as isize) < unfixed.end) & (marks[n] == 0.0);
        let deposit = if is_free { (h[n] - initial[n]) + subsidence[n] * time } else { 0.0 };
        row[n] = if h[n].is_nan() { f64::NAN } else { deposit };
    }
}

impl Chores<Cpu> for CpuChores {
    fn new(cpu: &Cpu, params: &Arc<Params>, block: Block) -> Result<Self> {
        Ok(Self { cpu: cpu.clone(), params: params.clone(), block })
    }

    fn run(&self, chore: Chore, layer: usize, time: f64, fields: &mut Fields<Cpu>) -> Result<()> {
        if chore == Chore::Deposit {
            self.find_deposit(time, fields);
            return Ok(());
        }
        let (params, lattice) = (&*self.params, &Lattice::new(&self.params, self.block, fields));
        let (state, result, record) = (lattice[Array::State], lattice[Array::Next], lattice.record);
        match chore {
            Chore::Deposit => unreachable!("it has a loop of its own"),
            Chore::Exported => self.for_each_cell(lattice, |at, is_free, _| {
                result.set(0, at, if is_free { 0.0 } else { lattice[Array::Gains].get(1 + layer, at) });
            }),
            Chore::SandDeposit => self.for_each_cell(lattice, |at, is_free, zero| {
                let on_top = params.top_layer * (state.get(1, at) - lattice.input(InitialFraction, at));
                result.set(0, at, if is_free { record.sand_gained(at, on_top) } else { zero });
            }),
            Chore::LayerFraction => self.for_each_cell(lattice, |at, _, _| {
                let stratum = record.stratum(at, layer + 1);
                let fraction = smaller(larger(stratum.sand / stratum.thickness, 0.0), 1.0);
                result.set(0, at, if stratum.thickness > 0.0 { fraction } else { f64::NAN });
            }),
            Chore::Clear => {
                for array in [Array::Gains, Array::Record, Array::Exposed] {
                    for index in 0..array.fields(params) {
                        self.for_each_cell(lattice, |at, _, zero| lattice[array].set(index, at, zero));
                    }
                }
                for index in 0..mark_fields(params) {
                    self.for_each_cell(lattice, |at, _, _| record.marks.set(index, at, 0));
                }
                if params.pace.layers > 0 {
                    self.for_each_cell(lattice, |at, _, _| record.expose_basement(at));
                }
            }
            Chore::WriteBack => self.for_each_cell(lattice, |at, _, _| record.write_back(at, record.top(at))),
            Chore::Rebuild => self.for_each_cell(lattice, |at, _, _| record.rebuild(at)),
        }
        Ok(())
    }
}
