//! Arrays and curves in users' files. Formats are told apart by content, and where a format allows it
//! only the part asked for is read.

mod attribute;
mod cells;
mod cf;
mod choice;
mod columns;
mod crs;
mod curve;
mod esri;
mod fingerprint;
mod format;
mod geotiff;
mod hdf5;
mod hdf5_filters;
mod layout;
mod lines;
mod map;
mod netcdf;
mod npy;
mod numbers;
mod packing;
mod picture;
mod placement;
mod plain;
mod py_pde;
mod raster;
mod sidecars;
mod slices;
mod stl;
mod table;
mod terrain;
#[cfg(test)]
mod tests;
mod tiff_blocks;
mod tiff_pages;
mod units;
mod variable;
mod virtual_sources;
mod voids;
mod whole;
mod zstandard;

use std::path::PathBuf;

use ndarray::ArrayD;

pub use self::attribute::Attribute;
use self::choice::Purpose;
pub use self::columns::Column;
pub use self::curve::Measurements;
pub use self::fingerprint::{fingerprint, fingerprint_of_sidecars};
use self::format::open_variable;
pub use self::hdf5::{open_to_read, root_names, root_numbers, root_text};
use self::layout::Layout;
pub use self::layout::Wanted;
pub use self::map::Map;
pub use self::numbers::NumberType;
pub use self::plain::PlainPart;
pub use self::slices::has_slices;
pub use self::stl::{Triangle, read_triangles};
pub use self::table::read_pairs;
pub use self::terrain::{Terrain, Units};
use self::variable::Variable;
pub use self::voids::may_mark_void;
use halite_base::{Error, Result};
use halite_grid::{Grid, Region, X, Y};

/// Which array of a file is meant.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ArrayName {
    pub path: PathBuf,
    pub variable: Option<String>,
    /// A place along a leading time axis; negative counts from the end.
    pub frame: Option<i64>,
}

/// A variable, or one frame of it, that is known to fit a grid.
pub struct Array {
    path: PathBuf,
    variable: Box<dyn Variable>,
    layout: Layout,
    frame: usize,
    finds_voids: bool,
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

    /// Takes the array for terrain, whose usual marks for no data count even if the file does not declare them.
    pub fn find_voids(&mut self) {
        self.finds_voids = true;
    }

    pub fn finds_voids(&self) -> bool {
        self.finds_voids
    }

    pub fn path(&self) -> &PathBuf {
        &self.path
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

    pub fn frame(&self) -> usize {
        self.frame
    }

    /// Of a plane's x and y, in the file's order, where it lists them.
    pub fn coordinates(&self) -> [Option<Vec<f64>>; 2] {
        [X, Y].map(|axis| self.variable.coordinates(self.layout.index_of(axis)?))
    }

    /// The axes that the file says are periodic.
    pub fn periodic(&self) -> [bool; 3] {
        self.variable.periodic()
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
            Ok(Self { path: name.path.clone(), variable, layout, frame, finds_voids: false })
        };
        open().map_err(|error: Error| error.prefixed(name.path.display()))
    }

    /// The values of a region of the grid, in C order.
    pub fn read(&self, region: &Region, values: &mut [f64]) -> Result<()> {
        let ranges = self.layout.ranges(region, self.frame);
        let part = match self.layout.x_and_y().filter(|_| self.finds_voids) {
            Some(plane) => voids::read(&*self.variable, &ranges, plane),
            None => self.variable.read(&ranges),
        };
        self.arrange(part, values)
    }

    /// The same values as they are stored, without any voids found, if they lie in the file as bare numbers.
    pub fn plain_part(&self, region: &Region) -> Option<PlainPart<'_>> {
        self.variable.plain_part(&self.layout.ranges(region, self.frame))
    }

    /// As `read`, for the imaginary parts. A real array leaves `values` alone.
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

/// A negative `frame` counts from the end.
pub fn frame_index(frame: i64, count: usize) -> Result<usize> {
    let index = if frame < 0 { frame + count as i64 } else { frame };
    match usize::try_from(index) {
        Ok(index) if index < count => Ok(index),
        _ if count == 0 => Err(Error::refused("the array holds no frame yet")),
        _ => Err(Error::refused(format!("there is no frame {frame}; choose one from 0 to {}", count - 1))),
    }
}
