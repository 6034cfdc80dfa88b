//! The conductivity of any material in any cell, also where that cell's center has another material.
//!
//! One that depends on T has its listed value here.

use std::array::from_fn;
use std::sync::Mutex;

use super::Place;
use super::scene::{CELL_MARGIN, Scene, hull};
use crate::case_fields::Values;
use halite_base::{Error, Result};
use halite_case::Point;
use halite_device::cpu::Pool;
use halite_grid::{Grid, Region};

/// A link's rays meet fewer pairs of a material and a cell than this.
const REMEMBERED: usize = 64;

pub struct Conductivities<'a> {
    scene: &'a Scene<'a>,
    cells: Grid,
    values: Values<'a>,
    /// By material: its conductivity along each axis, if that is the same everywhere.
    uniform: Vec<Option<Point>>,
    /// The first cell that has an unusable value.
    failure: Mutex<Option<(Place, Error)>>,
}

/// One thread's access, which remembers the last values, as many rays ask for each.
pub struct Conductivity<'a> {
    pub all: &'a Conductivities<'a>,
    remembered: [Option<(u16, Place, Point)>; REMEMBERED],
}

impl<'a> Conductivities<'a> {
    pub fn open(pool: &Pool, scene: &'a Scene<'a>) -> Result<Self> {
        let (design, cells) = (scene.design, scene.grid.case_cells());
        let fields = design.solids().flat_map(|(_, solid)| solid.conductivity.iter().copied());
        let values = design.fields.in_cells(pool, fields, hull(&cells, &scene.wanted, CELL_MARGIN + 2))?;
        let mut all = Self { scene, cells, values, uniform: Vec::new(), failure: Mutex::new(None) };
        for (material, index) in design.materials.iter().zip(0..) {
            let mut fields = material.solid.iter().flat_map(|solid| &solid.conductivity);
            let varies = fields.any(|&id| design.fields.listed(id).is_none());
            all.uniform.push(if varies { None } else { Some(all.sample(index, [0; 3])?) });
        }
        Ok(all)
    }

    pub fn access(&self) -> Conductivity<'_> {
        Conductivity { all: self, remembered: [None; REMEMBERED] }
    }

    /// Along each axis, if it is the same in all cells. That of a void is 0.
    #[inline]
    pub fn uniform(&self, material: u16) -> Option<Point> {
        self.uniform.get(usize::from(material)).copied().unwrap_or(Some([0.0; 3]))
    }

    /// Refuses the case if a value that was asked for could not be used.
    pub fn into_verdict(self) -> Result<()> {
        self.failure.into_inner().expect("a panic ends the job").map_or(Ok(()), |(_, error)| Err(error))
    }

    fn sample(&self, material: u16, cell: Place) -> Result<Point> {
        let mut along = [0.0; 3];
        if let Some(solid) = self.scene.design.solid(material) {
            for (axis, value) in along.iter_mut().enumerate().take(self.cells.dimensions) {
                *value = self.values.at(solid.conductivity_along(axis), cell)?;
            }
        }
        Ok(along)
    }

    /// A field may have no value outside its material. A cell whose center lies there then takes a neighbor's.
    fn sample_near(&self, material: u16, cell: Place) -> Point {
        self.sample(material, cell).unwrap_or_else(|error| {
            let around =
                Region::new(cell.map(|index| index - 1..index + 2)).intersection(&self.cells.region());
            around.each_cell().find_map(|other| self.sample(material, other).ok()).unwrap_or_else(|| {
                let mut failure = self.failure.lock().expect("a panic ends the job");
                if failure.as_ref().is_none_or(|first| cell < first.0) {
                    *failure = Some((cell, error));
                }
                [1.0; 3]
            })
        })
    }
}

impl Conductivity<'_> {
    /// Along each axis, in the cell that holds a position.
    #[inline]
    pub fn at(&mut self, material: u16, position: Point) -> Point {
        self.all.uniform(material).unwrap_or_else(|| self.in_cell(material, self.all.scene.cell_at(position)))
    }

    pub fn in_cell(&mut self, material: u16, cell @ [x, y, z]: Place) -> Point {
        if let Some(uniform) = self.all.uniform(material) {
            return uniform;
        }
        let slot = &mut self.remembered[(x + 5 * y + 23 * z + 11 * material as isize) as usize % REMEMBERED];
        if let Some((.., along)) = slot.filter(|known| (known.0, known.1) == (material, cell)) {
            return along;
        }
        slot.insert((material, cell, self.all.sample_near(material, cell))).2
    }
}

/// What materials are ranked by: in proportion to the mean over the axes.
pub fn rank(conductivity: Point) -> f64 {
    conductivity.iter().sum()
}

/// For a flow along a unit vector. That of a void is infinite.
pub fn resistivity(conductivity: Point, direction: Point) -> f64 {
    rank(from_fn(|axis| conductivity[axis] * direction[axis].powi(2))).recip()
}
