//! Copies between a list of values and their places in a buffer.

use super::{Cuda, DeviceBuffer, Kernel, Launch, Pointer, Program};
use crate::Value;
use halite_base::Result;

pub type Copier = Kernel<(Pointer<u8>, Pointer<usize>, Pointer<u8>, usize, u32, bool)>;

pub fn copy<T: Value>(
    cuda: &Cuda,
    buffer: &DeviceBuffer<T>,
    places: &[usize],
    list: &DeviceBuffer<T>,
    is_to_list: bool,
) -> Result<()> {
    assert!(places.len() == list.len() && places.iter().all(|&place| place < buffer.len()));
    if places.is_empty() {
        return Ok(());
    }
    let copier = match cuda.list_copier.get() {
        Some(copier) => copier,
        None => {
            let copier = Kernel::load(cuda, Program::new::<f32>("copy_list.cu"), "copy_list")?;
            cuda.list_copier.get_or_init(|| copier)
        }
    };
    let (places, count, bytes) = (DeviceBuffer::holding(cuda, places)?, list.len(), size_of::<T>() as u32);
    let arguments =
        (buffer.pointer().cast(), places.pointer(), list.pointer().cast(), count, bytes, is_to_list);
    // SAFETY: each place lies in the buffer and has its value in the list, as was asserted.
    unsafe { copier.launch(cuda.stream(), Launch::over(count, 256), arguments) }
}
