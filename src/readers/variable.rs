//! What every format offers of an array.

use std::ops::Range;

use ndarray::ArrayD;

use super::packing::Packing;
use super::placement::Placement;
use super::plain::PlainPart;
use halite_base::Result;

/// What one axis of a stored array runs along, as far as its file says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dimension {
    Unknown,
    Time,
    Space { axis: usize, descending: bool },
}

/// One variable of an open file. Shapes and ranges are in the file's own order of axes.
pub trait Variable {
    fn shape(&self) -> Vec<usize>;
    fn read(&self, ranges: &[Range<usize>]) -> Result<ArrayD<f64>>;

    /// The same values, if the file holds them as bare numbers whose axes already run as a grid's do.
    fn plain_part(&self, _ranges: &[Range<usize>]) -> Option<PlainPart<'_>> {
        None
    }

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

    /// Whether the file says that x, y and z are periodic.
    fn periodic(&self) -> [bool; 3] {
        [false; 3]
    }

    /// Where the cells lie, given which of the array's axes are x and y.
    fn placement(&self, _axes: [usize; 2]) -> Result<Placement> {
        Ok(Placement::default())
    }

    /// Refuses listed coordinates that are uneven, or whose direction cannot be followed.
    fn check_axis(&self, _index: usize) -> Result<()> {
        Ok(())
    }

    /// What `read` has applied to the stored numbers.
    fn packing(&self) -> Packing {
        Packing::default()
    }

    /// Whether only the custom of pictures puts its first row at the top.
    fn is_plain_picture(&self) -> bool {
        false
    }

    /// The columns and rows of a picture.
    fn size(&self) -> [usize; 2] {
        let &[rows, columns] = self.shape().last_chunk().expect("a picture has two axes");
        [columns, rows]
    }
}
