//! Joining the parts that ranks found into particles, and measuring those.

use std::array::from_fn;

use rayon::slice::ParallelSliceMut;

use super::space::{Image, Point, Space};
use halite_device::cpu::Pool;
use halite_grid::{Grid, X, Y, Z};
use halite_numerics::eigen;

/// The default `mixed_size`, as a multiple of the median size.
const MIXED_RATIO: f64 = 1.5;
const PAIRS: [[usize; 2]; 6] = [[X, X], [X, Y], [X, Z], [Y, Y], [Y, Z], [Z, Z]];

/// Connected cells of one slab.
#[repr(C)]
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
pub struct Part {
    size: u64,
    /// The number of its first cell. A part may have ghosts alone.
    first_cell: u64,
    /// Of its cells' indices, and of their products by `PAIRS`.
    sums: [i128; 3],
    products: [i128; 6],
}

impl Part {
    pub const EMPTY: Self = Self { size: 0, first_cell: u64::MAX, sums: [0; 3], products: [0; 6] };

    #[inline]
    pub fn add_run(&mut self, grid: &Grid, first: [isize; 3], length: u32) {
        let ([x, y, z], count) = (first.map(|index| index as i64), i64::from(length));
        let times = |a: i64, b: i64| i128::from(a) * i128::from(b);
        let (steps, last) = (count * (count - 1) / 2, 2 * count - 1);
        let step_squares = if steps % 3 == 0 { times(steps / 3, last) } else { times(steps, last / 3) };
        let sums = [count * x + steps, count * y, count * z];
        for (product, [a, b]) in self.products.iter_mut().zip(PAIRS) {
            *product += times(sums[a], [x, y, z][b]);
        }
        self.products[0] += times(steps, x) + step_squares;
        self.sums = from_fn(|axis| self.sums[axis] + i128::from(sums[axis]));
        self.size += u64::from(length);
        self.first_cell = self.first_cell.min(grid.cell_number(first));
    }
}

/// A rank's part `own` touches part `other` of `rank`, as that lies in `image`.
#[repr(C)]
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, bytemuck::Pod, bytemuck::Zeroable)]
pub struct Join {
    pub own: u32,
    pub rank: u32,
    pub other: u32,
    pub image: Image,
}

#[derive(Clone, Copy, Debug)]
pub struct Particle {
    pub size: u64,
    /// NaN if it percolates.
    pub center: Point,
    pub is_mixed: bool,
    /// Zero unless it is mixed.
    pub arm: Point,
}

impl Particle {
    pub fn percolates(&self) -> bool {
        self.center[X].is_nan()
    }
}

/// Disjoint sets of parts, in which each knows the image that puts it beside the others.
struct Assembly {
    /// Each part's parent, and its image as seen from that.
    links: Vec<(usize, Image)>,
    /// For the roots.
    percolates: Vec<bool>,
}

impl Assembly {
    fn root(&mut self, mut part: usize) -> (usize, Image) {
        let mut image = [0; 3];
        while self.links[part].0 != part {
            let (parent, own) = self.links[part];
            let (grandparent, further) = self.links[parent];
            self.links[part] = (grandparent, from_fn(|axis| own[axis] + further[axis]));
            (part, image) = (grandparent, from_fn(|axis| image[axis] + own[axis] + further[axis]));
        }
        (part, image)
    }

    fn join(&mut self, own: usize, other: usize, image: Image) {
        let ((own, own_image), (other, other_image)) = (self.root(own), self.root(other));
        let between: Image = from_fn(|axis| own_image[axis] + image[axis] - other_image[axis]);
        if own == other {
            self.percolates[own] |= between != [0; 3];
        } else {
            let (root, child, image) =
                if own < other { (own, other, between) } else { (other, own, between.map(|boxes| -boxes)) };
            self.links[child] = (root, image);
            self.percolates[root] |= self.percolates[child];
        }
    }
}

/// What rank 0 knows of a frame.
pub struct Census {
    /// In the order of their labels.
    pub particles: Vec<Particle>,
    /// NaN if it follows the median of no particles.
    pub mixed_size: f64,
}

/// Gives the labels of each rank's parts, and the particles.
pub fn assemble(
    pool: &Pool,
    space: &Space,
    parts: &[Vec<Part>],
    joins: &[Vec<Join>],
    mixed_size: Option<f64>,
) -> (Vec<Vec<i32>>, Census) {
    let all: Vec<&Part> = parts.iter().flatten().collect();
    let starts: Vec<usize> =
        parts.iter().scan(0, |next, list| Some(std::mem::replace(next, *next + list.len()))).collect();
    let links = (0..all.len()).map(|part| (part, [0; 3])).collect();
    let mut assembly = Assembly { links, percolates: vec![false; all.len()] };
    for (start, joins) in starts.iter().zip(joins) {
        for &Join { own, rank, other, image } in joins {
            assembly.join(start + own as usize, starts[rank as usize] + other as usize, image);
        }
    }
    let placed: Vec<(usize, Image)> = (0..all.len()).map(|part| assembly.root(part)).collect();
    let mut first_cells = vec![u64::MAX; all.len()];
    for (part, &(root, _)) in all.iter().zip(&placed) {
        first_cells[root] = first_cells[root].min(part.first_cell);
    }
    // By the particle's first cell, and then by the part's.
    let mut order: Vec<_> =
        (0..all.len()).map(|n| (first_cells[placed[n].0], all[n].first_cell, n)).collect();
    pool.install(|| order.par_sort_unstable());
    let members: Vec<_> = order.chunk_by(|a, b| a.0 == b.0).collect();
    let parts_of = |particle: usize| members[particle].iter().map(|member| member.2);

    let (mut labels, mut sizes) = (vec![0; all.len()], vec![0; members.len()]);
    for (particle, size) in sizes.iter_mut().enumerate() {
        for part in parts_of(particle) {
            labels[part] = particle as i32 + 1;
            *size += all[part].size;
        }
    }
    let percolates = |particle: usize| assembly.percolates[placed[members[particle][0].2].0];
    let bounded_sizes = (0..sizes.len()).filter(|&n| !percolates(n)).map(|n| sizes[n]);
    let mixed_size = mixed_size.unwrap_or_else(|| MIXED_RATIO * median(bounded_sizes.collect()));
    let particles = pool.map(sizes.len(), 1, |particle| {
        let (size, parts) = (sizes[particle], parts_of(particle).map(|part| (all[part], placed[part].1)));
        match percolates(particle) {
            true => Particle { size, center: [f64::NAN; 3], is_mixed: false, arm: [f64::NAN; 3] },
            false => measure(space, parts, size, size as f64 > mixed_size),
        }
    });
    let of_ranks = starts.iter().zip(parts).map(|(&start, list)| labels[start..][..list.len()].to_vec());
    (of_ranks.collect(), Census { particles, mixed_size })
}

fn median(mut sizes: Vec<u64>) -> f64 {
    if sizes.is_empty() {
        return f64::NAN;
    }
    let [low, high] = [(sizes.len() - 1) / 2, sizes.len() / 2].map(|n| *sizes.select_nth_unstable(n).1);
    (low + high) as f64 / 2.0
}

/// The first member has the particle's first cell, which all is measured from. A cell has a fourth
/// coordinate, its images along y, so that the offset enters only after the sums, which are exact.
fn measure<'a>(
    space: &Space,
    members: impl Iterator<Item = (&'a Part, Image)> + Clone,
    size: u64,
    is_mixed: bool,
) -> Particle {
    let (first, home) = members.clone().next().expect("a particle has a part");
    let origin = space.grid.region().cell_at(first.first_cell as usize);
    let (mut sums, mut products) = ([0i128; 4], [[0i128; 4]; 4]);
    for (part, image) in members {
        let boxes = |axis: usize| i128::from(image[axis] - home[axis]);
        let shift: [i128; 4] = from_fn(|n| {
            if n < 3 { boxes(n) * space.grid.shape[n] as i128 - origin[n] as i128 } else { boxes(Y) }
        });
        let own: [i128; 4] = from_fn(|n| part.sums.get(n).copied().unwrap_or(0));
        let shifted: [i128; 4] = from_fn(|n| own[n] + i128::from(part.size) * shift[n]);
        sums = from_fn(|n| sums[n] + shifted[n]);
        for (a, b) in (0..4).flat_map(|a| (a..4).map(move |b| (a, b))).filter(|_| is_mixed) {
            let product = PAIRS.iter().position(|&pair| pair == [a, b]).map_or(0, |n| part.products[n]);
            products[a][b] += product + own[a] * shift[b] + shift[a] * shifted[b];
        }
    }
    let sheared = |values: [f64; 4]| [values[X] + space.offset * values[3], values[Y], values[Z]];
    let means = sums.map(|sum| sum as f64 / size as f64);
    let center = space.wrap(from_fn(|axis| origin[axis] as f64 + 0.5 + sheared(means)[axis]));
    let arm = is_mixed.then(|| {
        let covariance =
            |a: usize, b: usize| products[a.min(b)][a.max(b)] as f64 / size as f64 - means[a] * means[b];
        let rows: [Point; 4] = from_fn(|a| sheared(from_fn(|b| covariance(a, b))));
        let (variance, direction) = eigen::largest(from_fn(|b| sheared(from_fn(|a| rows[a][b]))));
        direction.map(|part| 0.5 * (3.0 * variance.max(0.0)).sqrt() * part)
    });
    Particle { size, center, is_mixed, arm: arm.unwrap_or([0.0; 3]) }
}
