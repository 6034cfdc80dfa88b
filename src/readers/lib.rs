//! Arrays and curves in users' files. Formats are told apart by content, and where a format allows it
//! only the part asked for is read.

mod cells;
mod cf;
mod choice;
mod curve;
mod esri;
mod format;
mod geokeys;
mod geotiff;
mod hdf5;
mod layout;
mod lines;
mod netcdf;
mod npy;
mod packing;
mod picture;
mod placement;
mod raster;
mod table;
mod terrain;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use ndarray::ArrayD;

use self::choice::Purpose;
pub use self::curve::Curve;
use self::format::open_variable;
pub use self::hdf5::{open_to_read, root_names, root_text};
use self::layout::Layout;
pub use self::layout::Wanted;
use self::placement::{Height, Placement};
pub use self::terrain::{Terrain, Units};
use halite_base::{Error, Result};
use halite_grid::{Grid, Region};

/// Which array of a file is meant.
#[derive(Clone, Debug)]
pub struct ArrayName {
    pub path: PathBuf,
    pub variable: Option<String>,
    /// A place along a leading time axis; negative counts from the end.
    pub frame: Option<i64>,
}

#[derive(Clone, Debug)]
pub enum Attribute {
    Text(String),
    Numbers(Vec<f64>),
}

/// What one axis of a stored array runs along, as far as its file says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Dimension {
    Unknown,
    Time,
    Space { axis: usize, descending: bool },
}

/// One variable of an open file. Shapes and ranges are in the file's own order of axes.
trait Variable {
    fn shape(&self) -> Vec<usize>;
    fn read(&self, ranges: &[Range<usize>]) -> Result<ArrayD<f64>>;

    /// If the variable is complex; `read` then gives the real parts.
    fn read_imaginary(&self, _ranges: &[Range<usize>]) -> Option<Result<ArrayD<f64>>> {
        None
    }

    fn dimensions(&self) -> Vec<Dimension> {
        vec![Dimension::Unknown; self.shape().len()]
    }

    fn is_column_major(&self) -> bool {
        false
    }

    /// A number stored beside a frame of this variable.
    fn companion(&self, _name: &str, _frame: usize) -> Option<f64> {
        None
    }

    /// Of an axis, if the file lists them.
    fn coordinates(&self, _index: usize) -> Option<Vec<f64>> {
        None
    }

    /// Where the cells lie, given which of the array's axes are x and y.
    fn placement(&self, _axes: [usize; 2]) -> Result<Placement> {
        Ok(Placement::default())
    }

    /// Refuses listed coordinates that are uneven, or whose direction cannot be followed.
    fn check_axis(&self, _index: usize) -> Result<()> {
        Ok(())
    }

    fn height(&self) -> Height {
        Height::default()
    }
}

/// A variable, or one frame of it, that is known to fit a grid.
pub struct Array {
    path: PathBuf,
    variable: Box<dyn Variable>,
    layout: Layout,
    frame: usize,
}

impl Array {
    pub fn open(name: &ArrayName, wanted: Wanted) -> Result<Self> {
        Self::open_for(name, Purpose::Field(wanted))
    }

    /// An array that may be complex.
    pub fn open_wave(name: &ArrayName, wanted: Wanted) -> Result<Self> {
        Self::open_for(name, Purpose::Wave(wanted))
    }

    /// An array of any size over x, z and perhaps y, with its values along each.
    pub fn open_voxels(name: &ArrayName) -> Result<(Self, [usize; 3])> {
        let array = Self::open_for(name, Purpose::Voxels)?;
        let size = array.layout.grid().shape;
        Ok((array, size))
    }

    /// Frames of any shape, at the first of them; with their grid. They come from `opened`, if that is given.
    pub fn open_stack(
        name: &ArrayName,
        dimensions: Option<usize>,
        opened: Option<::hdf5::File>,
    ) -> Result<(Self, Grid)> {
        let purpose = Purpose::Stack(dimensions);
        let array = Self::laid_out(
            name,
            purpose,
            match opened {
                Some(file) => {
                    hdf5::choose_in(file, name.variable.as_deref(), purpose).map(|data| Box::new(data) as _)
                }
                None => open_variable(name, purpose),
            },
        )?;
        let grid = array.layout.grid();
        Ok((Self { frame: 0, ..array }, grid))
    }

    pub fn frames(&self) -> usize {
        self.layout.frames().unwrap_or(1)
    }

    pub fn turn_to(&mut self, frame: usize) {
        self.frame = frame;
    }

    /// Of the frames, if the file lists them.
    pub fn times(&self) -> Option<Vec<f64>> {
        self.variable.coordinates(self.layout.time_axis()?)
    }

    fn open_for(name: &ArrayName, purpose: Purpose) -> Result<Self> {
        Self::laid_out(name, purpose, open_variable(name, purpose))
    }

    fn laid_out(name: &ArrayName, purpose: Purpose, variable: Result<Box<dyn Variable>>) -> Result<Self> {
        let open = || {
            let variable = variable?;
            let layout = purpose.layout(&*variable).ok_or_else(|| purpose.shape_error(&*variable))?;
            layout.spatial_axes().try_for_each(|index| variable.check_axis(index))?;
            let frame = match (layout.frames(), name.frame) {
                (Some(count), frame) => frame_index(frame.unwrap_or(-1), count)?,
                (None, None) => 0,
                (None, Some(_)) => return Err(Error::refused("the array has no time axis; remove `frame`")),
            };
            Ok(Self { path: name.path.clone(), variable, layout, frame })
        };
        open().map_err(|error: Error| error.prefixed(name.path.display()))
    }

    /// The values of a region of the grid, in C order.
    pub fn read(&self, region: &Region, values: &mut [f64]) -> Result<()> {
        self.arrange(self.variable.read(&self.layout.ranges(region, self.frame)), values)
    }

    /// The same for the imaginary parts. A real array leaves `values` alone.
    pub fn read_imaginary(&self, region: &Region, values: &mut [f64]) -> Result<()> {
        self.variable
            .read_imaginary(&self.layout.ranges(region, self.frame))
            .map_or(Ok(()), |part| self.arrange(part, values))
    }

    fn arrange(&self, part: Result<ArrayD<f64>>, values: &mut [f64]) -> Result<()> {
        let part = self.layout.in_grid_order(part.map_err(|error| error.prefixed(self.path.display()))?);
        ndarray::ArrayViewMut::from_shape(part.shape(), values)
            .expect("one value for each cell")
            .assign(&part);
        Ok(())
    }

    /// Whether x is the slowest axis in the file.
    pub fn is_transposed(&self) -> bool {
        self.variable.is_column_major() || self.layout.starts_with_x()
    }

    /// A number that halite stored beside this frame.
    pub fn companion(&self, name: &str) -> Option<f64> {
        self.variable.companion(name, self.frame)
    }
}

/// A hash of a file: all of it up to 64 MiB, and beyond that its length and 64 pieces spread over it.
pub fn fingerprint(path: &Path) -> Option<u64> {
    const PIECES: u64 = 64;
    const PIECE_BYTES: u64 = 1 << 20;
    let length = path.metadata().ok().filter(|file| file.is_file())?.len();
    let file = File::open(path).ok()?;
    (0..length).step_by((length / PIECES).max(PIECE_BYTES) as usize).try_fold(length, |hash, start| {
        let mut piece = vec![0; PIECE_BYTES.min(length - start) as usize];
        file.read_exact_at(&mut piece, start)
            .ok()
            .map(|()| xxhash_rust::xxh3::xxh3_64_with_seed(&piece, hash))
    })
}

fn frame_index(frame: i64, count: usize) -> Result<usize> {
    let index = if frame < 0 { frame + count as i64 } else { frame };
    match usize::try_from(index) {
        Ok(index) if index < count => Ok(index),
        _ if count == 0 => Err(Error::refused("the array holds no frame yet")),
        _ => Err(Error::refused(format!("there is no frame {frame}; choose one from 0 to {}", count - 1))),
    }
}
