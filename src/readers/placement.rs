//! Where on a map a file's cells lie.

use super::Attribute;
use halite_base::{Error, Result};

/// A file can claim any length for an axis that it never wrote. This one is far above any real map's.
pub const MAX_AXIS_CELLS: usize = 1 << 24;
/// How far a coordinate may be from its even place, in cells.
const MAX_UNEVENNESS: f64 = 0.01;

#[derive(Clone, Default)]
pub struct Placement {
    /// Along x and y.
    pub map_axes: Option<[MapAxis; 2]>,
    /// In halite's own output, those of the terrain file that the run began with.
    pub source_axes: Option<[MapAxis; 2]>,
    pub grid_mapping: Vec<(String, Attribute)>,
}

/// What a file says of its values, if they are taken for elevations.
#[derive(Clone, Debug, Default)]
pub struct Height {
    /// Empty if it states none.
    pub units: String,
    pub is_depth: bool,
}

/// The cell centers along one axis.
#[derive(Clone, Debug)]
pub struct MapAxis {
    /// Ascending, in the file's own units.
    pub centers: Vec<f64>,
    /// Zero if the file does not tell, as with a single listed center.
    pub step: f64,
    /// Empty if the file states none.
    pub units: String,
}

impl MapAxis {
    pub fn stated(lowest: f64, step: f64, cells: usize, units: &str) -> Result<Self> {
        if !(step > 0.0 && cells <= MAX_AXIS_CELLS && (lowest + step * cells as f64).is_finite()) {
            return Err(Error::refused(format!(
                "{cells} cells of size {step:?} from {lowest:?} make no grid; give a finite origin and a size above zero"
            )));
        }
        Ok(Self {
            centers: (0..cells).map(|cell| lowest + step * cell as f64).collect(),
            step,
            units: units.into(),
        })
    }

    /// From the values of the coordinate `name`, in either direction.
    pub fn listed(name: &str, mut centers: Vec<f64>, units: String) -> Result<Self> {
        if centers.first() > centers.last() {
            centers.reverse();
        }
        let (cells, lowest) = (centers.len(), centers[0]);
        let step = (centers[cells - 1] - lowest) / (cells - 1).max(1) as f64;
        let is_even = |(index, center): (usize, &f64)| {
            (center - (lowest + step * index as f64)).abs() <= MAX_UNEVENNESS * step
        };
        if !centers.iter().enumerate().all(is_even) || (step == 0.0 && cells > 1) {
            return Err(Error::refused(format!(
                "the coordinates `{name}` are uneven by over 1 % of a cell; resample to an even grid, as with \
                 gdalwarp, and store coordinates as 64-bit floats"
            )));
        }
        Ok(Self { centers, step, units })
    }

    /// The lowest center and the highest.
    pub fn ends(&self) -> [f64; 2] {
        [self.centers[0], self.centers[self.centers.len() - 1]]
    }
}

pub fn rotated() -> Error {
    Error::refused("the raster is rotated or warped; resample it to a north-up grid, as with gdalwarp")
}
