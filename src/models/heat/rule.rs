//! The discretization: what the cells around a node add to its equation.
//!
//! With unknowns on the cells' corners, each cell adds k V/(2^(d−1) Δ²) to the conductance of each of its edges, and
//! 1/2^d of its source and capacity to each corner. With unknowns at their centers, a link is two half cells in series.
//! A node beside a cut cell has a row of its own instead. Each node gathers its terms in a fixed order, so they do not
//! depend on the split. `kernels/heat/rule.cuh` is this file's twin: the same operations in the same order.

use bytemuck::{Pod, Zeroable};

use super::stencil::{LINKS, LOAD, SINK, WEIGHT};
use halite_device::mirror;
use halite_grid::Block;

/// A cell's properties are its conductivities along x, y and z, and then these.
pub const SOURCE: usize = 3;
pub const CAPACITY: usize = 4;
pub const PROPERTIES: usize = 5;

/// A node's flags. It has a `CutRow`.
pub const CUT: u8 = 1;
pub const FIXED: u8 = 2;
/// It has an `Exchange`.
pub const EXPOSED: u8 = 4;
pub const IN_VOID: u8 = 8;
/// The upper bits of the flags are its part's fate: 0, a place among the held temperatures, or `DROPPED`.
pub const FATE_SHIFT: u8 = 4;
pub const DROPPED: u8 = 15;

/// A run of stairs is followed, and a step is measured, for so many voxels.
pub const STAIR_REACH: isize = 8;

mirror! {
    /// All is 0 in a void. A property that is NaN varies from cell to cell.
    #[derive(Default, Pod, Zeroable)]
    pub struct Properties as Properties {
        pub values: [f64; PROPERTIES],
    }

    /// The resistance of unit area between two materials.
    #[derive(Pod, Zeroable)]
    pub struct Interface as Interface {
        /// From `pair_key`.
        pub key: usize,
        pub resistance: f64,
    }

    /// Heat enters a node through a boundary at the rate load − film · T.
    #[derive(Pod, Zeroable)]
    pub struct Exchange as Exchange {
        pub node: usize,
        pub boundary: usize,
        pub film: f64,
        pub load: f64,
        /// The surface is warmer than the node by this times that rate.
        pub resistance: f64,
    }

    /// H, b, G toward −x, +x, −y and so on, C, and the solid volume. A node exists if that is not 0.
    #[derive(Default, Pod, Zeroable)]
    pub struct Terms as Terms {
        pub sink: f64,
        pub load: f64,
        pub links: [f64; 6],
        pub capacity: f64,
        pub volume: f64,
    }

    #[derive(Pod, Zeroable)]
    pub struct CutRow as CutRow {
        pub node: usize,
        pub terms: Terms,
    }

    /// What all nodes of a block share.
    pub struct Metric as Metric {
        /// From a node's offset to its upper neighbor's.
        pub steps: [usize; 3],
        /// To each cell that its terms depend on: those that it is a corner of, or else its neighbors and itself.
        pub around: [isize; 8],
        pub spacing: [f64; 3],
        /// Of a cell's faces.
        pub areas: [f64; 3],
        /// The part of a cell's volume that each of its nodes has, and what that makes of a conductivity.
        pub share: f64,
        pub per_conductivity: [f64; 3],
        /// How far an imposed mean gradient lets the temperature fall over one cell.
        pub fall: [f64; 3],
        pub periodic: [bool; 3],
        pub on_nodes: bool,
    }
}

#[inline]
pub fn pair_key(first: u16, second: u16) -> usize {
    usize::from(first.min(second)) << 16 | usize::from(first.max(second))
}

impl Metric {
    /// `gradient` is the axis along which the temperature falls by 1 K/m on average, if any.
    pub fn new(block: &Block, gradient: Option<usize>) -> Self {
        use std::array::from_fn;
        let (grid, view) = (block.grid, block.view_from([0; 3]));
        let (steps, dimensions) = ([1, view.row, view.plane], grid.dimensions);
        let around = from_fn(|n| match grid.on_nodes {
            true => -((0..dimensions).map(|axis| steps[axis] * (!n >> axis & 1)).sum::<usize>() as isize),
            false if n < 2 * dimensions => [-1, 1][n % 2] * steps[n / 2] as isize,
            false => 0,
        });
        let share = grid.cell_volume() / if grid.on_nodes { f64::from(1 << dimensions) } else { 1.0 };
        Self {
            steps,
            around,
            spacing: grid.spacing,
            areas: grid.spacing.map(|spacing| grid.cell_volume() / spacing),
            share,
            per_conductivity: grid.spacing.map(|spacing| 2.0 * share / (spacing * spacing)),
            fall: from_fn(|axis| if gradient == Some(axis) { grid.spacing[axis] } else { 0.0 }),
            periodic: grid.periodic,
            on_nodes: grid.on_nodes,
        }
    }

    #[inline]
    pub fn neighbor(&self, node: usize, link: usize) -> usize {
        if link.is_multiple_of(2) { node - self.steps[link / 2] } else { node + self.steps[link / 2] }
    }
}

/// A body in the host's memory. Cells and nodes are offsets into its stored block.
pub struct Rule<'a> {
    pub block: &'a Block,
    pub metric: &'a Metric,
    pub materials: &'a [u16],
    /// By material, with a void at the end.
    pub table: &'a [Properties],
    pub varying: [&'a [f64]; PROPERTIES],
    pub flags: &'a [u8],
    /// These three are sorted.
    pub interfaces: &'a [Interface],
    pub exchanges: &'a [Exchange],
    pub cut_rows: &'a [CutRow],
}

impl Rule<'_> {
    /// A cell's place in the table.
    #[inline]
    pub fn entry(&self, cell: usize) -> usize {
        usize::from(self.materials[cell]).min(self.table.len() - 1)
    }

    #[inline]
    pub fn property(&self, cell: usize, property: usize) -> f64 {
        let value = self.table[self.entry(cell)].values[property];
        if value.is_nan() { self.varying[property][cell] } else { value }
    }

    #[inline]
    pub fn is_solid(&self, cell: usize) -> bool {
        self.table[self.entry(cell)].values[0] != 0.0
    }

    #[inline]
    pub fn is_dropped(&self, node: usize) -> bool {
        self.flags[node] >> FATE_SHIFT == DROPPED
    }

    #[inline]
    pub fn exists(&self, node: usize) -> bool {
        let is_solid = |&to: &isize| self.is_solid(node.wrapping_add_signed(to));
        match self.flags[node] & CUT {
            _ if self.is_dropped(node) => false,
            0 => self.is_solid(node) || self.metric.on_nodes && self.metric.around.iter().any(is_solid),
            _ => self.cut_row(node).volume != 0.0,
        }
    }

    fn on_corner(&self, node: usize) -> Terms {
        let (Metric { around, share, per_conductivity, .. }, mut terms) = (self.metric, Terms::default());
        for (corner, &to) in around[..1 << self.block.grid.dimensions].iter().enumerate() {
            let cell = node.wrapping_add_signed(to);
            if self.is_solid(cell) {
                for (axis, factor) in self.block.grid.used(per_conductivity).iter().enumerate() {
                    terms.links[2 * axis + (corner >> axis & 1)] += self.property(cell, axis) * factor;
                }
                terms.load += self.property(cell, SOURCE) * share;
                terms.capacity += self.property(cell, CAPACITY) * share;
                terms.volume += share;
            }
        }
        terms
    }

    fn at_center(&self, cell: usize) -> Terms {
        if !self.is_solid(cell) {
            return Terms::default();
        }
        let (volume, mut links) = (self.metric.share, [0.0; 6]);
        for (link, conductance) in links.iter_mut().enumerate().take(2 * self.block.grid.dimensions) {
            let (axis, other) = (link / 2, self.metric.neighbor(cell, link));
            if self.is_solid(other) {
                let half = |cell| 0.5 * self.metric.spacing[axis] / self.property(cell, axis);
                // A fixed region has its temperature right up to its surface.
                let resistance = match [cell, other].map(|cell| self.flags[cell] & FIXED != 0) {
                    [true, false] => half(other),
                    [false, true] => half(cell),
                    _ => half(cell) + half(other) + self.contact(cell, other),
                };
                *conductance = self.metric.areas[axis] / resistance;
            }
        }
        let [load, capacity] = [SOURCE, CAPACITY].map(|property| self.property(cell, property) * volume);
        Terms { sink: 0.0, load, links, capacity, volume }
    }

    #[inline]
    fn contact(&self, cell: usize, other: usize) -> f64 {
        let key = pair_key(self.materials[cell], self.materials[other]);
        let found = self.interfaces.binary_search_by_key(&key, |interface| interface.key);
        found.map_or(0.0, |n| self.interfaces[n].resistance)
    }

    fn cut_row(&self, node: usize) -> &Terms {
        &self.cut_rows[self.cut_rows.partition_point(|row| row.node < node)].terms
    }

    /// A link that is `plain` unless either of its nodes has a row.
    #[inline]
    fn link(&self, node: usize, link: usize, plain: f64) -> f64 {
        let other = self.metric.neighbor(node, link);
        match [node, other].map(|node| self.flags[node] & CUT != 0) {
            [true, _] => self.cut_row(node).links[link],
            [false, true] => self.cut_row(other).links[link ^ 1],
            _ => plain,
        }
    }

    /// Of one of the block's own nodes, without its surface.
    pub fn inner_terms(&self, node: usize) -> Terms {
        if self.is_dropped(node) {
            return Terms::default();
        }
        let plain = if self.metric.on_nodes { self.on_corner(node) } else { self.at_center(node) };
        if self.cut_rows.is_empty() {
            return plain;
        }
        let mut terms = if self.flags[node] & CUT != 0 { *self.cut_row(node) } else { plain };
        for link in 0..2 * self.block.grid.dimensions {
            terms.links[link] = self.link(node, link, plain.links[link]);
        }
        terms
    }

    pub fn terms(&self, node: usize) -> Terms {
        let mut terms = self.inner_terms(node);
        if self.flags[node] & EXPOSED != 0 {
            let first = self.exchanges.partition_point(|exchange| exchange.node < node);
            for exchange in self.exchanges[first..].iter().take_while(|exchange| exchange.node == node) {
                terms.sink += exchange.film;
                terms.load += exchange.load;
            }
        }
        terms
    }

    /// A node's lane of a brick, for temperatures less `offset`.
    pub fn columns(&self, node: usize, terms: &Terms, offset: f64) -> [f64; LINKS + 7] {
        let (mut columns, dimensions) = ([0.0; _], self.block.grid.dimensions);
        if terms.volume == 0.0 {
            return columns;
        }
        columns[SINK] = terms.sink;
        columns[LOAD] = terms.load - terms.sink * offset;
        columns[WEIGHT] = if self.flags[node] & FIXED == 0 { 1.0 } else { -0.0 };
        // On a periodic axis of one cell, a node's links lead back to itself.
        for axis in (0..dimensions).filter(|&axis| self.block.axes[axis].total > 1) {
            let [lower, upper] = [terms.links[2 * axis], terms.links[2 * axis + 1]];
            columns[LOAD] += self.metric.fall[axis] * (lower - upper);
            columns[LINKS + 2 * axis..][..2].copy_from_slice(&[lower, upper]);
        }
        columns[LINKS + 2 * dimensions] = terms.capacity;
        columns
    }

    /// The nodes that share a cell.
    pub fn corners(&self, cell: usize) -> impl Iterator<Item = usize> {
        let count = if self.metric.on_nodes { 1 << self.block.grid.dimensions } else { 1 };
        let offset = |n: usize| (0..3).map(|axis| self.metric.steps[axis] * (n >> axis & 1)).sum::<usize>();
        (0..count).map(move |corner| cell + offset(corner))
    }

    /// The flux along an axis through the global cell `place`, given how far the temperature falls from a node
    /// to the next. With unknowns at the centers, it lacks what passes through exposed faces.
    pub fn flux(&self, cell: usize, place: [isize; 3], axis: usize, fall: impl Fn(usize) -> f64) -> f64 {
        let (metric, dimensions) = (self.metric, self.block.grid.dimensions);
        if !metric.on_nodes {
            let links = self.inner_terms(cell).links;
            let flows = links[2 * axis] * fall(cell - metric.steps[axis]) + links[2 * axis + 1] * fall(cell);
            return flows / (2.0 * metric.areas[axis]);
        }
        let edges = || self.corners(cell).enumerate().filter(|(corner, _)| corner >> axis & 1 == 0);
        let count = f64::from(1 << (dimensions - 1));
        if self.is_dropped(cell) {
            return 0.0;
        }
        if self.corners(cell).all(|node| self.flags[node] & CUT == 0) {
            let falls = edges().fold(0.0, |sum, (_, node)| sum + fall(node));
            let per_fall = 1.0 / (count * metric.spacing[axis]);
            return if self.is_solid(cell) { self.property(cell, axis) * falls * per_fall } else { 0.0 };
        }
        // A cut cell has no one conductivity, so it takes the mean flux of the links along its edges.
        let mut flows = 0.0;
        for (corner, node) in edges() {
            let plain = self.on_corner(node).links[2 * axis + 1];
            let mut flow = self.link(node, 2 * axis + 1, plain) * fall(node);
            for across in (0..dimensions).filter(|&across| across != axis && !metric.periodic[across]) {
                let index = place[across] + (corner >> across & 1) as isize;
                // On the grid's side, a node's box is half as wide.
                flow *= if index == 0 || index == self.block.axes[across].total - 1 { 2.0 } else { 1.0 };
            }
            flows += flow;
        }
        flows / (count * metric.areas[axis])
    }
}

/// The cosine between an exposed face of a voxel and the surface that its stairs stand for. `normal` is twice the
/// face's axis, plus one if it looks up. `is_solid` is asked about voxels that are counted from the face's own.
pub fn stair_weight(
    normal: usize,
    dimensions: usize,
    spacing: [f64; 3],
    is_solid: impl Fn([isize; 3]) -> bool,
) -> f64 {
    let (axis, up, mut square) = (normal / 2, [-1, 1][normal % 2], 1.0);
    let count = |holds: &dyn Fn(isize) -> bool| (1..=STAIR_REACH).take_while(|&n| holds(n)).count() as isize;
    for tangent in (0..dimensions).filter(|&tangent| tangent != axis) {
        let filled = |along: isize, height: isize| {
            let mut offset = [0; 3];
            (offset[tangent], offset[axis]) = (along, height * up);
            is_solid(offset)
        };
        let [before, after] = [-1, 1].map(|way| {
            let run = count(&|n| filled(n * way, 0) && !filled(n * way, 1));
            let (last, next) = (run * way, (run + 1) * way);
            let rise = count(&|n| filled(next, n) && !filled(last, n));
            let drop = count(&|n| filled(last, 1 - n) && !filled(next, 1 - n));
            (
                run,
                if run == STAIR_REACH {
                    0
                } else if rise > 0 {
                    rise
                } else {
                    -drop
                },
            )
        });
        // A long run that ends at a tall wall is the face of a box, and no stair.
        let length = 1 + before.0 + after.0;
        let [before, after] =
            [before.1, after.1].map(|step| if length.min(step.abs()) <= 2 { step } else { 0 });
        let slope = (after - before) as f64 * spacing[axis] / ((2 * length) as f64 * spacing[tangent]);
        square += slope * slope;
    }
    1.0 / f64::sqrt(square)
}
