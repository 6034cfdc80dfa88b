//! The conductivity of any material in any cell, also where that cell's center has another material.

use std::array::from_fn;
use std::sync::Mutex;

use super::Place;
use super::scene::{CELL_MARGIN, Scene, hull};
use crate::case_fields::{FieldId, Values, point_of};
use halite_base::{Error, Result};
use halite_case::Point;
use halite_device::cpu::Pool;
use halite_grid::{Grid, Region};

/// A link's rays meet fewer pairs of a material and a cell than this.
const REMEMBERED: usize = 64;

/// A field's value at a point and at the temperature of a wanted node, unless it does not depend on that.
pub type Law<'a> = dyn Fn(FieldId, Point, Place) -> Option<f64> + Sync + 'a;

pub struct Conductivities<'a> {
    law: Option<&'a Law<'a>>,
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
    all: &'a Conductivities<'a>,
    /// The nodes whose temperatures count. Without them, conductivities are those of the survey.
    nodes: Option<[Place; 2]>,
    remembered: [Option<(u16, Place, Point)>; REMEMBERED],
}

impl<'a> Conductivities<'a> {
    pub fn open(pool: &Pool, scene: &'a Scene<'a>, law: Option<&'a Law<'a>>) -> Result<Self> {
        let (design, cells) = (scene.design, scene.grid.case_cells());
        let mut is_wanted = vec![false; design.fields.list.len()];
        design.solids().flat_map(|(_, solid)| &solid.conductivity).for_each(|&id| is_wanted[id] = true);
        let files = design.fields.open(&|id, _| is_wanted[id])?;
        let values = files.around(pool, &hull(&cells, &scene.wanted, CELL_MARGIN + 1))?;
        let mut all = Self { law, scene, cells, values, uniform: Vec::new(), failure: Mutex::new(None) };
        for (material, index) in design.materials.iter().zip(0..) {
            let varies = material
                .solid
                .iter()
                .flat_map(|it| &it.conductivity)
                .any(|&id| !design.fields.is_uniform(id));
            all.uniform.push(if varies { None } else { Some(all.sample(index, [0; 3])?) });
        }
        Ok(all)
    }

    pub fn access(&self) -> Conductivity<'_> {
        Conductivity { all: self, nodes: None, remembered: [None; REMEMBERED] }
    }

    /// Refuses the case if a value that was asked for could not be used.
    pub fn into_verdict(self) -> Result<()> {
        self.failure.into_inner().expect("a panic ends the job").map_or(Ok(()), |(_, error)| Err(error))
    }

    fn sample(&self, material: u16, cell: Place) -> Result<Point> {
        let mut along = [0.0; 3];
        if let Some(solid) = self.scene.design.solid(material) {
            for (axis, value) in along.iter_mut().enumerate().take(self.cells.dimensions) {
                *value = self.values.at(solid.conductivity_along(axis), cell, point_of(&self.cells, cell))?;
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
    /// From here on, a conductivity is the mean of those at the temperatures of two nodes.
    pub fn take_temperatures_of(&mut self, nodes: [Place; 2]) {
        if self.all.law.is_some() {
            let [first, second] = nodes.map(|node| self.all.scene.images(node).next());
            (self.nodes, self.remembered) = (first.zip(second).map(Into::into), [None; REMEMBERED]);
        }
    }

    /// The rank that the survey found, so that no choice flips as the temperatures change.
    pub fn rank_at(&mut self, material: u16, position: Point) -> f64 {
        match self.nodes.and(self.uniform(material).is_none().then_some(position)) {
            Some(position) => rank(self.all.sample_near(material, self.all.scene.cell_at(position))),
            None => rank(self.at(material, position)),
        }
    }

    /// Along each axis, if it is the same in all cells. That of a void is 0.
    #[inline]
    pub fn uniform(&self, material: u16) -> Option<Point> {
        self.all.uniform.get(usize::from(material)).copied().unwrap_or(Some([0.0; 3]))
    }

    /// Along each axis, in the cell that holds a position.
    #[inline]
    pub fn at(&mut self, material: u16, position: Point) -> Point {
        self.uniform(material).unwrap_or_else(|| self.in_cell(material, self.all.scene.cell_at(position)))
    }

    pub fn in_cell(&mut self, material: u16, cell @ [x, y, z]: Place) -> Point {
        if let Some(uniform) = self.uniform(material) {
            return uniform;
        }
        let slot = &mut self.remembered[(x + 5 * y + 23 * z + 11 * material as isize) as usize % REMEMBERED];
        if let Some((.., along)) = slot.filter(|known| (known.0, known.1) == (material, cell)) {
            return along;
        }
        let (all, mut along) = (self.all, self.all.sample_near(material, cell));
        if let (Some(law), Some(nodes), Some(solid)) = (all.law, self.nodes, all.scene.design.solid(material))
        {
            for (axis, value) in along.iter_mut().enumerate().take(all.cells.dimensions) {
                let at_node = |node| law(solid.conductivity_along(axis), point_of(&all.cells, cell), node);
                // A node outside the material may have a temperature that its law does not cover.
                let [first, second] =
                    nodes.map(|node| at_node(node).filter(|it| *it > 0.0 && it.is_finite()));
                *value = first.or(second).zip(second.or(first)).map_or(*value, |(a, b)| a.midpoint(b));
            }
        }
        slot.insert((material, cell, along)).2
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
