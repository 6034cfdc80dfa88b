//! Where a grid lies on the map, in the form that a GIS needs.

use super::attribute::Attribute;
use super::choice::Purpose;
use super::crs::wkt;
use super::placement::{MapAxis, Placement};
use super::units::Unit;
use super::variable::Variable;
use halite_base::Result;
use halite_grid::{X, Y};

#[derive(Clone, Debug)]
pub struct Map {
    /// Evenly spaced, and in the coordinate system's own unit.
    pub axes: [MapAxis; 2],
    /// The CF names of x and y.
    pub standard_names: [&'static str; 2],
    /// The CF attributes of the coordinate system, if there is one.
    pub grid_mapping: Vec<(String, Attribute)>,
    pub well_known_text: Option<String>,
    pub epsg_code: Option<u16>,
    pub is_geographic: bool,
}

impl Map {
    /// Of a field in halite's own output, whose last axes are y and x.
    pub fn of_field(file: hdf5::File, name: &str) -> Result<Option<Self>> {
        let field = super::hdf5::choose_in(file, Some(name), Purpose::Stack(None))?;
        let axes = field.shape().len();
        Ok(Self::of(&field.placement([axes - 1, axes - 2])?))
    }

    /// The outer faces along x and y.
    pub fn sides(&self) -> [[f64; 2]; 2] {
        self.axes.each_ref().map(|axis| [axis.ends()[0] - axis.step / 2.0, axis.ends()[1] + axis.step / 2.0])
    }

    /// The cell that holds a point, or the last one at a far side.
    pub fn cell_at(&self, mut point: [f64; 2]) -> Option<[usize; 2]> {
        let sides = self.sides();
        point = [X, Y].map(|axis| point[axis] - sides[axis][0]);
        if self.is_geographic {
            point[X] = point[X].rem_euclid(360.0);
        }
        self.cell_from_corner(point, sides.map(|[low, high]| high - low))
    }

    /// The same for a point that is measured from the south-west corner, in the unit of the map's `size`.
    pub fn cell_from_corner(&self, point: [f64; 2], size: [f64; 2]) -> Option<[usize; 2]> {
        let along = |axis: usize| {
            let cells = self.axes[axis].centers.len();
            let cell = (point[axis] * cells as f64 / size[axis]) as usize;
            (0.0..=size[axis]).contains(&point[axis]).then_some(cell.min(cells - 1))
        };
        along(X).zip(along(Y)).map(Into::into)
    }

    pub(crate) fn of(placement: &Placement) -> Option<Self> {
        let (mut axes, crs) = match &placement.source {
            Some((axes, crs)) => (axes.clone(), crs),
            None => (placement.map_axes.clone()?, &placement.crs),
        };
        let is_rotated = placement.grid_mapping.iter().any(|(name, value)| {
            name == "grid_mapping_name"
                && matches!(value, Attribute::Text(text) if text.starts_with("rotated"))
        });
        let own_unit = Unit::named(&axes[X].units).ok().flatten();
        let well_known_text = crs.well_known_text(own_unit).filter(|_| !is_rotated);
        let unit = well_known_text.as_deref().and_then(|text| wkt::read(text).unit).or(own_unit);
        let is_geographic = matches!(unit, Some(Unit::Angle { .. }));
        for (axis, compass) in [(X, "_east"), (Y, "_north")] {
            axes[axis] = in_unit(&axes[axis], unit);
            if axes[axis].units == "degrees" && !is_rotated {
                axes[axis].units += compass;
            }
        }
        let standard_names = match is_geographic {
            true if is_rotated => ["grid_longitude", "grid_latitude"],
            true => ["longitude", "latitude"],
            false => ["projection_x_coordinate", "projection_y_coordinate"],
        };
        let grid_mapping = placement.grid_mapping.clone();
        Some(Self {
            axes,
            standard_names,
            grid_mapping,
            well_known_text,
            epsg_code: crs.epsg_code,
            is_geographic,
        })
    }
}

/// The axis without the unevenness of its stored numbers, and converted to `unit`.
fn in_unit(axis: &MapAxis, unit: Option<Unit>) -> MapAxis {
    let scale = match (Unit::named(&axis.units), unit) {
        // Files call either kind of foot `ft`, and mean that of their coordinate system.
        (Ok(Some(Unit::Length { meters: own })), Some(Unit::Length { meters }))
            if (own / meters - 1.0).abs() > 0.01 =>
        {
            own / meters
        }
        _ => 1.0,
    };
    let (lowest, step) = (scale * axis.centers[0], scale * axis.step);
    MapAxis {
        centers: (0..axis.centers.len()).map(|cell| lowest + step * cell as f64).collect(),
        step,
        rounding: scale * axis.rounding,
        units: unit.map_or_else(|| axis.units.clone(), Unit::name),
    }
}
