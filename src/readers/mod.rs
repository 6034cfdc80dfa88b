//! Arrays in users' files. Formats are told apart by content, and only the part asked for is read.

mod hdf5;
mod npy;

use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};

use ndarray::ArrayD;

use crate::error::{Context, Error, Result};
use crate::text::joined;

/// Which array of a file is meant.
#[derive(Clone, Debug)]
pub struct ArrayName {
    pub path: PathBuf,
    pub variable: Option<String>,
    /// A place along a leading time axis; negative counts from the end.
    pub frame: Option<i64>,
}

/// One variable of an open file. Shapes and ranges run slowest axis first.
trait Variable {
    fn shape(&self) -> Vec<usize>;
    fn read(&self, ranges: &[Range<usize>]) -> Result<ArrayD<f64>>;

    fn is_column_major(&self) -> bool {
        false
    }

    /// A number stored beside a frame of this variable.
    fn companion(&self, _name: &str, _frame: usize) -> Option<f64> {
        None
    }
}

/// A variable, or one frame of it, whose shape is known to fit.
pub struct Array {
    path: PathBuf,
    variable: Box<dyn Variable>,
    frame: Option<usize>,
    pub shape: Vec<usize>,
}

impl Array {
    /// Opens an array that has one of `shapes`, perhaps behind a time axis.
    pub fn open(name: &ArrayName, shapes: &[Vec<usize>]) -> Result<Self> {
        let open = || {
            let variable = open_variable(&name.path, name.variable.as_deref(), shapes)?;
            let stored = variable.shape();
            let shape = fitting(&stored, shapes).ok_or_else(|| misfit(&stored, shapes))?.clone();
            let frame = match (stored.len() > shape.len(), name.frame) {
                (true, frame) => Some(frame_index(frame.unwrap_or(-1), stored[0])?),
                (false, None) => None,
                (false, Some(_)) => return Err(Error::refused("the array has no time axis; remove `frame`")),
            };
            Ok(Self { path: name.path.clone(), variable, frame, shape })
        };
        open().map_err(|error: Error| error.prefixed(name.path.display()))
    }

    /// The values within `ranges`, in C order.
    pub fn read(&self, ranges: &[Range<usize>], values: &mut [f64]) -> Result<()> {
        let frame = self.frame.map(|frame| frame..frame + 1);
        let ranges: Vec<_> = frame.into_iter().chain(ranges.iter().cloned()).collect();
        let part = self.variable.read(&ranges).map_err(|error| error.prefixed(self.path.display()))?;
        ndarray::ArrayViewMut::from_shape(part.shape(), values)
            .expect("one value for each cell")
            .assign(&part);
        Ok(())
    }

    /// Whether the first axis is the contiguous one in the file.
    pub fn is_column_major(&self) -> bool {
        self.variable.is_column_major()
    }

    /// A number that halite stored beside this frame.
    pub fn companion(&self, name: &str) -> Option<f64> {
        self.variable.companion(name, self.frame.unwrap_or(0))
    }
}

fn open_variable(path: &Path, variable: Option<&str>, shapes: &[Vec<usize>]) -> Result<Box<dyn Variable>> {
    let remedy = "cannot open the file (paths are relative to the case file)";
    if !path.metadata().or_refuse(remedy)?.is_file() {
        return Err(Error::refused("this is not a regular file; name an HDF5, NetCDF-4 or .npy file"));
    }
    let mut start = Vec::new();
    File::open(path).and_then(|file| file.take(8).read_to_end(&mut start)).or_refuse(remedy)?;
    if start.starts_with(npy::SIGNATURE) {
        if variable.is_some() {
            return Err(Error::refused("a .npy file holds one unnamed array; remove `name`"));
        }
        return Ok(Box::new(npy::Npy::open(path)?));
    }
    if start.starts_with(b"PK") {
        return Err(Error::refused("this is a zip or .npz archive; save the array alone, with numpy.save"));
    }
    Ok(Box::new(hdf5::Dataset::open(path, variable, shapes)?))
}

/// The first of `shapes` that `stored` is, or else holds frames of.
fn fitting<'a>(stored: &[usize], shapes: &'a [Vec<usize>]) -> Option<&'a Vec<usize>> {
    let find = |wanted: &[usize]| shapes.iter().find(|shape| *shape == wanted);
    find(stored).or_else(|| find(stored.get(1..)?))
}

fn shape_text(shape: &[usize]) -> String {
    format!("({})", joined(shape, ", "))
}

fn misfit(stored: &[usize], shapes: &[Vec<usize>]) -> Error {
    let reversed: Vec<_> = stored.iter().rev().copied().collect();
    let remedy = if shapes.contains(&reversed) { "transpose it" } else { "change the array or grid.shape" };
    Error::refused(format!(
        "the array has shape {}, but the grid needs {}, with x last; {remedy}",
        shape_text(stored),
        joined(shapes.iter().map(|shape| shape_text(shape)), " or ")
    ))
}

fn frame_index(frame: i64, count: usize) -> Result<usize> {
    let index = if frame < 0 { frame + count as i64 } else { frame };
    match usize::try_from(index) {
        Ok(index) if index < count => Ok(index),
        _ if count == 0 => Err(Error::refused("the array holds no frame yet")),
        _ => Err(Error::refused(format!("there is no frame {frame}; choose one from 0 to {}", count - 1))),
    }
}
