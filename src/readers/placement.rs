//! Where on a map a file's cells lie.

use super::attribute::Attribute;
use super::crs::system::Crs;
use super::units::{Height, Unit};
use halite_base::{Error, Result};
use halite_grid::{X, Y};

/// A file can claim any length for an axis that it never wrote. This one is far above any real map's.
pub const MAX_AXIS_CELLS: usize = 1 << 24;
/// How far a coordinate may be from its even place, in cells.
const MAX_UNEVENNESS: f64 = 0.01;

#[derive(Clone, Default)]
pub struct Placement {
    /// Along x and y.
    pub map_axes: Option<[MapAxis; 2]>,
    /// In halite's own output, whose axes are meters from the corner: the map of the terrain that the run began with.
    pub source: Option<([MapAxis; 2], Crs)>,
    pub crs: Crs,
    /// The coordinate system as CF attributes.
    pub grid_mapping: Vec<(String, Attribute)>,
    pub height: Height,
}

impl Placement {
    /// Axes that state no units take those of the coordinate system.
    pub fn new(mut map_axes: Option<[MapAxis; 2]>, crs: Crs, height: Height) -> Self {
        for (axis, compass) in map_axes.iter_mut().flatten().zip(["_east", "_north"]) {
            if let (Ok(None), Some(unit)) = (Unit::named(&axis.units), crs.unit) {
                axis.units = unit.name() + if unit.name() == "degrees" { compass } else { "" };
            }
        }
        Self { map_axes, crs, height, ..Self::default() }
    }
}

/// Where the rows and columns of a raster lie.
pub struct Georeference {
    pub map_axes: [MapAxis; 2],
    /// Whether x falls along a row, and y down the rows.
    pub descending: [bool; 2],
}

impl Georeference {
    /// From GDAL's six numbers. The first cell's center lies `to_center` cells from their origin.
    pub fn of_transform(
        [x, dx, x_shear, y, y_shear, dy]: [f64; 6],
        to_center: f64,
        size: [usize; 2],
    ) -> Result<Self> {
        if x_shear.abs() > 1e-9 * dx.abs() || y_shear.abs() > 1e-9 * dy.abs() {
            return Err(rotated());
        }
        let axis = |origin: f64, step: f64, cells: usize| {
            let lowest_cell = if step < 0.0 { cells - 1 } else { 0 };
            MapAxis::stated(origin + step * (lowest_cell as f64 + to_center), step.abs(), cells, "")
        };
        Ok(Self {
            map_axes: [axis(x, dx, size[X])?, axis(y, dy, size[Y])?],
            descending: [dx < 0.0, dy < 0.0],
        })
    }
}

/// The cell centers along one axis.
#[derive(Clone, Debug)]
pub struct MapAxis {
    /// Ascending, in the file's own units.
    pub centers: Vec<f64>,
    /// Zero if the file does not tell, as with a single listed center.
    pub step: f64,
    /// How far the centers may be off from having been stored as 32-bit floats.
    pub rounding: f64,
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
            rounding: 0.0,
            units: units.into(),
        })
    }

    /// From the values of the coordinate `name`, in either direction.
    pub fn listed(name: &str, mut centers: Vec<f64>, units: String) -> Result<Self> {
        let is_single = centers.iter().all(|&center| f64::from(center as f32) == center);
        let largest = centers.iter().fold(0f32, |largest, &center| largest.max(center.abs() as f32));
        let rounding = if is_single { f64::from(largest.next_up() - largest) } else { 0.0 };
        cross_date_line(&mut centers, &units);
        if centers.first() > centers.last() {
            centers.reverse();
        }
        let (cells, lowest) = (centers.len(), centers[0]);
        let step = (centers[cells - 1] - lowest) / (cells - 1).max(1) as f64;
        let is_even = |(index, center): (usize, &f64)| {
            (center - (lowest + step * index as f64)).abs() <= MAX_UNEVENNESS * step + rounding
        };
        if !centers.iter().enumerate().all(is_even) || (step == 0.0 && cells > 1) {
            return Err(Error::refused(format!(
                "the coordinates `{name}` are uneven by over 1 % of a cell; resample to an even grid, as with \
                 gdalwarp"
            )));
        }
        Ok(Self { centers, step, rounding, units })
    }

    /// The lowest center and the highest.
    pub fn ends(&self) -> [f64; 2] {
        [self.centers[0], self.centers[self.centers.len() - 1]]
    }
}

/// Lets longitudes that jump by a full turn, as from 180 to −180, run on.
pub fn cross_date_line(centers: &mut [f64], units: &str) {
    let is_monotonic = centers.is_sorted() || centers.iter().rev().is_sorted();
    let may_jump = match Unit::named(units) {
        Ok(Some(Unit::DEGREE)) => !is_monotonic || centers.len() == 2,
        Ok(None) => !is_monotonic && centers.iter().all(|center| center.abs() <= 360.0),
        _ => false,
    };
    if may_jump {
        for index in 1..centers.len() {
            let jump = centers[index] - centers[index - 1];
            centers[index] -= if jump.abs() > 180.0 { 360f64.copysign(jump) } else { 0.0 };
        }
    }
}

pub fn rotated() -> Error {
    Error::refused("the raster is rotated or warped; resample it to a north-up grid, as with gdalwarp")
}
