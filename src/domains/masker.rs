//! From a stored field on either backend to a mask on the host.

#![allow(unsafe_code)]

use super::mask::Mask;
use super::settings::Settings;
use halite_base::Result;
use halite_device::cpu::Pool;
use halite_device::cuda::{BlockLayout, Cuda, DeviceBuffer, Kernel, Launch, Pointer, Program};
use halite_device::{Memory, Real, StoredField};
use halite_grid::{Block, Region};

const WARPS: usize = 8;

/// The field and its block, the phase's sign, the threshold, and the mask's words.
type MaskKernel<T> = Kernel<(Pointer<T>, BlockLayout, f64, f64, Pointer<u32>)>;

pub struct Masker<T> {
    settings: Settings,
    region: Region,
    on_gpu: Option<(MaskKernel<T>, DeviceBuffer<u64>)>,
}

impl<T: Real> Masker<T> {
    pub fn new(cuda: Option<&Cuda>, block: &Block, settings: Settings) -> Result<Self> {
        let region = block.local().moved(block.origin());
        let load = |cuda| {
            let kernel = Kernel::load(cuda, Program::new::<T>("mask.cu"), "mask")?;
            Ok((kernel, DeviceBuffer::zeros(cuda, Mask::bytes(&region) / 8)?))
        };
        Ok(Self { settings, region, on_gpu: cuda.map(load).transpose()? })
    }

    pub fn mask(&self, pool: &Pool, field: StoredField<'_>) -> Result<Mask> {
        let (mut mask, block, settings) = (Mask::empty(self.region), field.block, &self.settings);
        match field.memory {
            Memory::Host(bytes) => {
                let (values, [_, y, z]): (&[T], _) = (bytemuck::cast_slice(bytes), block.origin());
                let row_of =
                    |j, k| &values[block.view_from([0, j - y, k - z]).start..][..block.local().size()[0]];
                mask.paint(pool, &self.region, row_of, settings);
            }
            Memory::Gpu(values) => {
                let (kernel, words) = self.on_gpu.as_ref().expect("a field stays on its backend");
                let blocks =
                    self.region.cells().div_ceil(1024 * WARPS).min(kernel.resident_blocks(32 * WARPS)?);
                let sign = settings.phase.sign();
                assert_eq!(block.local().size(), self.region.size());
                let (launch, field) =
                    (Launch { blocks: [blocks, 1], threads: [32, WARPS] }, values.pointer(block.stored()));
                let arguments = (field, (&block).into(), sign, settings.threshold, words.pointer().cast());
                // SAFETY: the field has the whole block, and the words were counted for a block of its size.
                unsafe { kernel.launch(values.cuda.stream(), launch, arguments) }?;
                words.download(0, &mut mask.words)?;
            }
        }
        Ok(mask)
    }
}
