//! Which material each cell has.
//!
//! A cell is stored where its lowest node is, so cells and nodes share one block and its offsets.

use std::ops::Range;

use rayon::prelude::*;

use super::design::{Design, Entry};
use super::given::{Rule, cells_around, point_of};
use halite_base::{Error, Result};
use halite_comm::Comm;
use halite_device::cpu::Pool;
use halite_grid::{Block, Precision, Region, X, Y, Z};
use halite_numerics::Sampler;

pub const UNPAINTED: u16 = u16::MAX;
/// The most nodes or cells whose given values are held at once, unless a row is longer.
const SLAB_CELLS: usize = 1 << 19;

pub struct Body {
    pub block: Block,
    /// Of the cells that touch the block's own nodes; all others are unpainted.
    pub materials: Vec<u16>,
    /// From a node back to each cell around it. Bit a of the index says that the cell lies above it along axis a.
    pub steps_back: Vec<usize>,
}

/// Pieces of whole rows.
pub fn slabs(region: Region) -> impl Iterator<Item = Region> {
    region.slabs(SLAB_CELLS.max(region.size()[X]))
}

/// The global cell that lies around a node at `corner`.
#[inline]
pub fn cell_at_corner(node: [isize; 3], corner: usize, dimensions: usize) -> [isize; 3] {
    std::array::from_fn(|axis| node[axis] - isize::from(axis < dimensions && corner >> axis & 1 == 0))
}

/// From a node's offset back to that of the cell at each corner.
pub fn steps_back(block: &Block) -> Vec<usize> {
    let (dimensions, offset) = (block.grid.dimensions, |place| block.view_from(place).start);
    (0..1 << dimensions)
        .map(|corner| offset([0; 3]) - offset(cell_at_corner([0; 3], corner, dimensions)))
        .collect()
}

impl Body {
    /// Collective.
    pub fn paint(comm: &Comm, pool: &Pool, design: &Design, block: Block) -> Result<Self> {
        let mut body =
            Self { block, materials: vec![UNPAINTED; block.stored()], steps_back: steps_back(&block) };
        let painted = comm.agree(
            (0..design.materials.len()).map(|material| body.paint_material(pool, design, material)).collect(),
        )?;
        let entries = design.materials.iter().map(|material| &material.entry);
        refuse_idle(
            comm,
            entries,
            painted,
            "no cell; its shapes must hold a cell's center, and its mask the value",
        )?;
        Ok(body)
    }

    /// Whether it reached any cell.
    fn paint_material(&mut self, pool: &Pool, design: &Design, index: usize) -> Result<bool> {
        let (material, cells, stored) =
            (&design.materials[index], self.block.grid.case_cells(), self.stored_region());
        let mask = material
            .mask
            .as_ref()
            .map(|(field, _)| Sampler::open(field, cells, Precision::F64, None))
            .transpose()?;
        let mut has_painted = false;
        for slab in
            slabs(cells_around(&self.own_nodes(), &self.block.grid).intersection(&material.entry.bounds))
        {
            let marks =
                mask.as_ref().map(|mask| mask.sample_where(pool, &slab, |_, _| true, "")).transpose()?;
            let marks = marks.zip(material.mask.as_ref().map(|mask| mask.1));
            let paint_row = |y: isize, z: isize, row: &mut [u16]| {
                let picks = |cell: [isize; 3]| {
                    let is_marked = marks
                        .as_ref()
                        .is_none_or(|(marks, value)| is_same(marks[slab.index_of(cell)], *value));
                    is_marked
                        && (material.entry.is_everywhere() || material.entry.contains(point_of(&cells, cell)))
                };
                let picked = slab.range(X).filter(|&x| picks([x, y, z]));
                picked.map(|x| row[(x - stored.start[X]) as usize] = index as u16).count() > 0
            };
            let (span, width) = (self.rows_spanning(&slab), stored.size()[X]);
            let (first, rows) = (span.start, self.materials[span].par_chunks_mut(width).enumerate());
            has_painted |= pool.install(|| {
                let painted = rows.map(|(n, row)| {
                    let [_, y, z] = stored.cell_at(first + n * width);
                    slab.range(Y).contains(&y) && slab.range(Z).contains(&z) && paint_row(y, z, row)
                });
                painted.reduce(|| false, |a, b| a | b)
            });
        }
        Ok(has_painted)
    }

    /// Hands `take` the temperatures before any node is fixed, in slabs of global nodes. They are NaN
    /// where the case's are unusable but no node exists.
    pub fn starting_field(
        &self,
        pool: &Pool,
        design: &Design,
        default: f64,
        mut take: impl FnMut(&Region, &mut [f64]) -> Result<()>,
    ) -> Result<()> {
        let (files, grid, stored) =
            (design.givens.open(|_, rule| rule == Rule::Start)?, self.block.grid, self.stored_region());
        let mut temperatures = Vec::new();
        for slab in slabs(self.own_nodes()) {
            let values = files.around(pool, &slab)?;
            let fill_row = |(n, row): (usize, &mut [f64])| {
                let [first, y, z] = slab.cell_at(n * row.len());
                let spots: Vec<_> = design
                    .spots
                    .iter()
                    .rev()
                    .filter(|spot| spot.entry.bounds.contains([spot.entry.bounds.start[X], y, z]))
                    .collect();
                for (place, temperature) in (first..).map(|x| [x, y, z]).zip(row) {
                    let point = point_of(&grid, place);
                    let field = spots
                        .iter()
                        .find(|spot| spot.entry.contains(point))
                        .map(|spot| spot.temperature)
                        .or(design.initial);
                    let unless_void = |error| {
                        self.solid_cell_at(design, stored.index_of(place))
                            .map_or(Ok(f64::NAN), |_| Err(error))
                    };
                    *temperature = field
                        .map_or(Ok(default), |field| values.at(field, place, point).or_else(unless_void))?;
                }
                Ok(())
            };
            temperatures.resize(slab.cells(), 0.0);
            let rows = temperatures.par_chunks_mut(slab.size()[X]).enumerate().map(fill_row);
            pool.install(|| rows.find_first(Result::is_err)).transpose()?;
            take(&slab, &mut temperatures)?;
        }
        Ok(())
    }

    /// The offsets from the first stored row of a global region to its last.
    pub fn rows_spanning(&self, region: &Region) -> Range<usize> {
        let stored = self.stored_region();
        let [first, last] = [region.start, region.end.map(|end| end - 1)]
            .map(|[_, y, z]| stored.index_of([stored.start[X], y, z]));
        first..last + stored.size()[X]
    }

    /// In global indices.
    pub fn own_nodes(&self) -> Region {
        self.block.local().moved(self.block.origin())
    }

    pub fn own_cells(&self) -> Region {
        self.own_nodes().intersection(&self.block.grid.case_cells().region())
    }

    /// In global indices. A place in it is an offset into any stored field.
    pub fn stored_region(&self) -> Region {
        self.block.padded().moved(self.block.origin())
    }

    /// The offset of a solid cell that touches the node at an offset, if the node exists.
    pub fn solid_cell_at(&self, design: &Design, node: usize) -> Option<usize> {
        let mut cells = self.steps_back.iter().filter_map(|&back| node.checked_sub(back));
        cells.find(|&cell| design.solid(self.materials[cell]).is_some())
    }
}

/// A mask in f32 holds a value such as 0.1 only nearly.
fn is_same(mark: f64, value: f64) -> bool {
    mark == value || (value.fract() != 0.0 && mark == f64::from(value as f32))
}

/// Refuses the first entry that selected nothing on any rank. Collective.
pub fn refuse_idle<'a>(
    comm: &Comm,
    entries: impl Iterator<Item = &'a Entry>,
    selects: Vec<bool>,
    what: &str,
) -> Result<()> {
    // An emulated rank sees only its own part of the body.
    match entries.zip(on_any_rank(comm, selects)).find(|(_, selects)| !selects && !comm.is_emulated()) {
        Some((entry, _)) => Err(Error::refused(format!("{} selects {what}", entry.label()))),
        None => Ok(()),
    }
}

/// Collective.
pub fn on_any_rank(comm: &Comm, flags: Vec<bool>) -> Vec<bool> {
    let mut flags: Vec<u64> = flags.into_iter().map(u64::from).collect();
    comm.max_each(&mut flags);
    flags.into_iter().map(|flag| flag == 1).collect()
}
