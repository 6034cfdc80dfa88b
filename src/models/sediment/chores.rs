//! What is done to each cell between steps, in any scheme.

mod cpu;
mod cuda;

use std::sync::Arc;

pub use self::cpu::CpuChores;
pub use self::cuda::CudaChores;
use crate::fields::Fields;
use crate::params::Params;
use halite_base::Result;
use halite_device::Device;
use halite_grid::Block;

/// The twin of `Chore` in `chores.cu`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Chore {
    /// From the elevation, as explicit steps keep no deposit. It goes to `Array::Gains` if there is one, and else where
    /// the next three go, which is the first field of `Array::Next`.
    Deposit,
    /// What explicit steps have brought to fixed cells, of sand (layer 0) or mud (1).
    Exported,
    SandDeposit,
    LayerFraction,
    /// Empties the record and the gains, which are NaN where the elevation is.
    Clear,
    /// Brings the record up to date with the highest strata.
    WriteBack,
    /// Finds those from the record.
    Rebuild,
}

pub trait Chores<D: Device>: 'static {
    fn new(device: &D, params: &Arc<Params>, block: Block) -> Result<Self>
    where
        Self: Sized;
    /// Waits for the work.
    fn run(&self, chore: Chore, layer: usize, time: f64, fields: &mut Fields<D>) -> Result<()>;
}
