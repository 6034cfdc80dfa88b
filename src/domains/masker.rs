//! From a stored field on either backend to a mask on the host.

use super::{Mask, Phase, Settings};
use halite_base::Result;
use halite_device::cpu::Pool;
use halite_device::cuda::{BlockLayout, Cuda, DeviceBuffer, Kernel, Launch, Module, Program, launch};
use halite_device::{Memory, Real, StoredField};
use halite_grid::{Block, Region};

const WARPS: usize = 8;

pub struct Masker {
    settings: Settings,
    region: Region,
    on_gpu: Option<(Kernel, DeviceBuffer<u64>)>,
}

impl Masker {
    pub fn new<T: Real>(cuda: Option<&Cuda>, block: &Block, settings: Settings) -> Result<Self> {
        let region = block.local().moved(block.origin());
        let load = |cuda| {
            let kernel = Module::load(cuda, &Program::new::<T>("mask.cu"))?.kernel("mask")?;
            Ok((kernel, DeviceBuffer::zeros(cuda, Mask::bytes(&region) / 8)?))
        };
        Ok(Self { settings, region, on_gpu: cuda.map(load).transpose()? })
    }

    pub fn mask<T: Real>(&self, pool: &Pool, field: StoredField<'_>) -> Result<Mask> {
        let (mut mask, block, settings) = (Mask::empty(self.region), field.block, &self.settings);
        match field.memory {
            Memory::Host(bytes) => {
                let (values, [_, y, z]): (&[T], _) = (bytemuck::cast_slice(bytes), block.origin());
                let row_of =
                    |j, k| &values[block.view_from([0, j - y, k - z]).start..][..block.local().size()[0]];
                mask.paint(pool, &self.region, row_of, |value| settings.is_inside(value.to_f64()));
            }
            Memory::Gpu(cuda, values, _) => {
                let (kernel, words) = self.on_gpu.as_ref().expect("a field stays on its backend");
                let blocks =
                    self.region.cells().div_ceil(1024 * WARPS).min(kernel.resident_blocks(32 * WARPS)?);
                let sign: f64 = if settings.phase == Phase::Negative { -1.0 } else { 1.0 };
                launch!(kernel, &cuda.stream, Launch { blocks: [blocks, 1], threads: [32, WARPS] };
                    values, BlockLayout::from(&block), sign, settings.threshold, words.address())?;
                words.download(0, &mut mask.words)?;
            }
        }
        Ok(mask)
    }
}
