//! Reads the objects' arrays, checks their values and sends them to the backend.

use std::cmp::Ordering;

use super::params::Params;
use super::physics::RULES;
use super::voxels::{Layout, narrow, width_for};
use halite_base::{Error, Result};
use halite_case::FieldKind;
use halite_device::Device;
use halite_device::cpu::Pool;
use halite_grid::Region;
use halite_readers::Array;

/// Read and sent to the backend at once.
const SLAB_VOXELS: usize = 1 << 22;
/// Checked and narrowed by one thread at once.
const RUN_VOXELS: usize = 1 << 14;

/// Checks all arrays and hands them to `take`, slab by slab, each with its first byte. Stops at a value that its
/// array's width cannot hold, and gives that array's place and the width that it needs.
fn read(
    layout: &Layout,
    params: &Params,
    pool: &Pool,
    take: &mut dyn FnMut(usize, &[u8]) -> Result<()>,
) -> Result<Option<[usize; 2]>> {
    let mut bytes = Vec::new();
    for (number, (object, arrays)) in params.objects.iter().zip(&layout.0).enumerate() {
        for (which, (field, voxels)) in object.fields().into_iter().zip(arrays).enumerate() {
            let Some((key, FieldKind::File(name))) = field.map(|field| (&field.key, &field.kind)) else {
                continue;
            };
            let (array, _) = Array::open_voxels(name).map_err(|error| error.prefixed(key))?;
            let mut first_byte = voxels.first_byte;
            for slab in Region::of_size(voxels.counts).slabs(SLAB_VOXELS) {
                pool.resize(&mut bytes, slab.cells() * voxels.width, 0);
                let needed = read_slab(pool, (&array, key, which), &slab, &mut bytes)?;
                if needed > voxels.width {
                    return Ok(Some([number * arrays.len() + which, needed]));
                }
                take(first_byte, &bytes)?;
                first_byte += bytes.len();
            }
        }
    }
    Ok(None)
}

/// Gives the width that the slab's values need.
fn read_slab(
    pool: &Pool,
    (array, key, which): (&Array, &str, usize),
    slab: &Region,
    bytes: &mut [u8],
) -> Result<usize> {
    let (width, plain, mut whole) = (bytes.len() / slab.cells(), array.plain_part(slab), Vec::new());
    if plain.is_none() {
        whole.resize(slab.cells(), 0.0);
        array.read(slab, &mut whole).map_err(|error| error.prefixed(key))?;
    }
    let widths = pool.map_chunks(bytes, RUN_VOXELS * width, 1, |run, bytes| {
        let (first, count, mut own) = (run * RUN_VOXELS, bytes.len() / width, Vec::new());
        if let Some(part) = &plain {
            let mut stored = vec![0; count * part.number_type().bytes()];
            part.read(first, &mut stored).map_err(|error| error.prefixed(key))?;
            own.resize(count, 0.0);
            part.number_type().widen(&stored, &mut own);
        }
        let (values, rule) = (whole.get(first..first + count).unwrap_or(&own), &RULES[which]);
        if let Some(n) = rule.first_broken(values) {
            let [x, y, z] = slab.cell_at(first + n);
            let fault = format!("{key} is {} at voxel (z, y, x) = ({z}, {y}, {x})", values[n]);
            return Err(Error::refused(format!("{fault}; make every value {}", rule.wanted)));
        }
        narrow(values, bytes, width);
        Ok(width_for(values))
    });
    widths.into_iter().try_fold(0, |most, width| Ok(width?.max(most)))
}

/// Refuses the values that `load` would.
pub fn check(params: &Params, pool: &Pool) -> Result<()> {
    read(&params.voxel_layout(false).widened(|_, _| 8), params, pool, &mut |_, _| Ok(())).map(drop)
}

pub fn load<D: Device>(device: &D, params: &Params, pool: &Pool) -> Result<(D::Buffer<u8>, Layout)> {
    let mut layout = params.voxel_layout(false);
    loop {
        let mut buffer = device.zeros(layout.bytes())?;
        match read(&layout, params, pool, &mut |first, bytes| device.write(&mut buffer, first, bytes))? {
            // The arrays that are yet to be read take their files' widths too, so that few rounds are needed.
            Some([failed, width]) => {
                layout = layout.widened(|place, array| match place.cmp(&failed) {
                    Ordering::Less => 0,
                    Ordering::Equal => width,
                    Ordering::Greater => array.file_width,
                });
            }
            None => return Ok((buffer, layout)),
        }
    }
}
