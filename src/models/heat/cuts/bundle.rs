//! The rays along an axis through one column of boxes.
//!
//! The column's cross-section is divided into even strips each way, and again at each face that lies along the grid, so
//! that a layer along the grid is measured exactly, however thin. A ray runs down the middle of each part.

use std::array::from_fn;

use super::Place;
use super::line::{Coat, Line, Snap};
use super::node_set::NodeSet;
use super::scene::{Role, Scene};
use halite_case::ray::{Crossing, Hits, Ray, Span, dot};
use halite_case::solid::Shaft;
use halite_case::{Form, Point, Shape};
use halite_device::cpu::Pool;
use halite_grid::Region;

/// A mesh with more flat faces across a column than this is taken for a curved one.
const MOST_MESH_FACES: usize = 16;
/// A node's links and pieces look this many cells along a ray.
const SIGHT: isize = 4;

/// One ray of a bundle. Its `line` counts cells along the axis.
#[derive(Clone, Default)]
pub struct Strand {
    /// From the column's middle in cells, and the square of that as a length.
    pub offset: Point,
    pub distance: f64,
    /// The area that it stands for.
    pub section: f64,
    /// That of the boxes' lower octants which it passes through.
    pub octant: usize,
    /// Whether its strip touches the nodes.
    pub is_central: bool,
    pub line: Line,
}

/// A thread uses one for column after column, so that it seldom allocates.
pub struct Bundle<'a> {
    scene: &'a Scene<'a>,
    pub axis: usize,
    /// The column's node with index 0.
    pub column: Place,
    /// Whether a boundary's shape may end within the column.
    pub has_selector: bool,
    /// By cell along the axis: whether to look up its masks. Those in which a ray crosses a shape always are.
    pub needs_masks: Vec<bool>,
    strands: Vec<Strand>,
    count: usize,
    figures: Vec<usize>,
    shafts: Vec<(usize, Shaft<'a>)>,
    /// By shaft and ray.
    hits: Vec<Vec<Hits>>,
    /// Along each axis across the column: the strips' edges in cells, and their middles as lengths.
    edges: [Vec<f64>; 2],
    middles: [Vec<f64>; 2],
    /// By a strand's octant.
    coats: [Vec<Coat>; 8],
}

impl<'a> Bundle<'a> {
    pub fn new(scene: &'a Scene<'a>, axis: usize) -> Self {
        Self {
            scene,
            axis,
            column: [0; 3],
            has_selector: false,
            needs_masks: vec![false; if scene.masks.is_empty() { 0 } else { scene.cells[axis] as usize }],
            strands: Vec::new(),
            count: 0,
            figures: Vec::new(),
            shafts: Vec::new(),
            hits: Vec::new(),
            edges: Default::default(),
            middles: Default::default(),
            coats: Default::default(),
        }
    }

    pub fn strands(&self) -> &[Strand] {
        &self.strands[..self.count]
    }

    /// The position at which a strand is `at` cells along the axis.
    #[inline]
    pub fn position(&self, strand: &Strand, at: f64) -> Point {
        let middle = self.scene.position_of(self.column);
        from_fn(|axis| if axis == self.axis { at } else { middle[axis] + strand.offset[axis] })
    }

    fn across(&self) -> [usize; 2] {
        [1, 2].map(|next| (self.axis + next) % 3)
    }

    fn direction(&self) -> Point {
        from_fn(|axis| f64::from(axis == self.axis))
    }

    fn between(&self, from: isize, to: isize) -> Span {
        let [enter, leave] = [from, to].map(|at| Crossing { at: at as f64, normal: self.direction() });
        Span { enter, leave }
    }

    /// Traces the column that holds a node.
    pub fn trace(&mut self, mut node: Place) {
        node[self.axis] = 0;
        (self.column, self.count, self.has_selector) = (node, 0, false);
        // A box that lies across a periodic side has a part at each end of the grid.
        let [first, second] = self.across().map(|axis| {
            let ([low, high], period) = (self.scene.box_along(axis, node), self.scene.cells[axis] as f64);
            match low < 0.0 && axis < self.scene.grid.dimensions {
                true => [Some(([low + period, period], period)), Some(([0.0, high], 0.0))],
                false => [Some(([low, high], 0.0)), None],
            }
        });
        for (second, second_shift) in second.into_iter().flatten() {
            for (first, first_shift) in first.into_iter().flatten() {
                self.divide([first, second]);
                self.add_strands([first_shift, second_shift]);
            }
        }
    }

    /// Finds the figures that meet a rectangle across the axis, and divides it into strips.
    fn divide(&mut self, rectangle: [[f64; 2]; 2]) {
        let (scene, across, mut cells) = (self.scene, self.across(), Region::of_size([1; 3]));
        for (axis, [low, high]) in across.into_iter().zip(rectangle) {
            cells = cells.with(axis, low as isize..high as isize + 1);
        }
        scene.find_figures(&cells.with(self.axis, 0..scene.cells[self.axis]), &mut self.figures);
        self.edges = std::mem::take(&mut self.edges).map(|mut edges| {
            edges.clear();
            edges
        });
        self.shafts.clear();
        let mut faces = std::mem::take(&mut self.middles);
        faces.iter_mut().for_each(Vec::clear);
        let mut add_face = |axis: usize, length: f64| {
            let Some(side) = across.iter().position(|&it| it == axis && axis < scene.grid.dimensions) else {
                return 0;
            };
            let (at, [low, high]) = (length / scene.spacing[axis], rectangle[side]);
            if low < at && at < high && !faces[side].contains(&at) {
                faces[side].push(at);
            }
            faces[side].len()
        };

        let (mut rays, mut figures) =
            (1 + usize::from(scene.grid.on_nodes), std::mem::take(&mut self.figures));
        let lengths = [0, 1].map(|side| rectangle[side].map(|at| at * scene.spacing[across[side]]));
        figures.retain(|&index| {
            let figure = &scene.figures[index];
            if !figure.shapes.iter().all(|shape| self.may_meet(shape, lengths)) {
                return false;
            }
            let mut is_curved = figure.shapes.iter().any(|shape| !shape.is_flat(scene.grid.dimensions));
            if let Some(composite) = figure.composite {
                let shaft = composite.shaft(self.axis, lengths, scene.grid.dimensions);
                if shaft.is_empty() {
                    return false;
                }
                for plane in shaft.planes() {
                    let is_full = plane.is_some_and(|(axis, at)| add_face(axis, at) > MOST_MESH_FACES);
                    is_curved |= plane.is_none() || is_full;
                    if is_full {
                        break;
                    }
                }
                self.shafts.push((index, shaft));
            }
            for (axis, at) in figure.shapes.iter().flat_map(|shape| shape.flat_faces(scene.grid.dimensions)) {
                add_face(axis, at);
            }
            rays = rays.max(if is_curved { figure.rays } else { 0 });
            self.has_selector |= figure.role == Role::Boundary;
            figure.role != Role::Boundary
        });
        self.figures = figures;

        for (side, axis) in across.into_iter().enumerate() {
            let ([low, high], edges) = (rectangle[side], &mut self.edges[side]);
            if axis >= scene.grid.dimensions {
                edges.extend([-0.5, 0.5]);
            } else {
                let strips = ((high - low) * rays as f64) as usize;
                edges.extend((0..=strips).map(|strip| low + strip as f64 / rays as f64));
            }
            for &face in &faces[side] {
                if edges.iter().all(|edge| (edge - face).abs() * scene.spacing[axis] > scene.tolerance) {
                    edges.insert(edges.partition_point(|&edge| edge < face), face);
                }
            }
            faces[side].clear();
            faces[side].extend(edges.windows(2).map(|ends| ends[0].midpoint(ends[1]) * scene.spacing[axis]));
        }
        self.middles = faces;
    }

    /// False only if no ray within a rectangle meets the shape.
    fn may_meet(&self, shape: &Shape, rectangle: [[f64; 2]; 2]) -> bool {
        let (mut origin, mut square) = ([0.0; 3], 0.0);
        for (axis, [low, high]) in self.across().into_iter().zip(rectangle) {
            if axis < self.scene.grid.dimensions {
                origin[axis] = low.midpoint(high);
                square += (high - low).powi(2) / 4.0;
            }
        }
        let radius = square.sqrt() + self.scene.tolerance;
        let least = shape.half_sizes.into_iter().fold(f64::INFINITY, f64::min);
        let around = match shape.form {
            Form::Ball => {
                Shape { half_sizes: shape.half_sizes.map(|half| half + half * radius / least), ..*shape }
            }
            _ => shape.grown(radius),
        };
        around.trace(&Ray { origin, direction: self.direction() }).is_some()
    }

    /// One for each pair of strips. These lie at an image of the column, which is `shifts` cells away.
    fn add_strands(&mut self, shifts: [f64; 2]) {
        let (scene, axis, across) = (self.scene, self.axis, self.across());
        let (first, width) = (self.count, self.middles[0].len());
        let rays = width * self.middles[1].len();
        self.count += rays;
        self.strands.resize_with(self.strands.len().max(self.count), Strand::default);
        self.hits.resize_with(self.hits.len().max(self.shafts.len()), Vec::new);
        for ((_, shaft), hits) in self.shafts.iter().zip(&mut self.hits) {
            hits.resize_with(hits.len().max(rays), Hits::default);
            shaft.trace([&self.middles[0], &self.middles[1]], scene.spacing[axis], &mut hits[..rays]);
        }
        self.find_coats(rays);

        let snap = Snap { tolerance: scene.tolerance / scene.spacing[axis], is_in_cells: true };
        let middle = scene.position_of(self.column);
        let mut strands = std::mem::take(&mut self.strands);
        for (row, strands) in strands[first..self.count].chunks_mut(width).enumerate() {
            for (column, strand) in strands.iter_mut().enumerate() {
                (strand.offset, strand.section, strand.octant, strand.is_central) = ([0.0; 3], 1.0, 0, true);
                for (side, strip) in [column, row].into_iter().enumerate() {
                    let other = across[side];
                    let [low, high] =
                        [0, 1].map(|end| self.edges[side][strip + end] - shifts[side] - middle[other]);
                    strand.offset[other] = (low + high) / 2.0;
                    strand.section *= (high - low) * scene.spacing[other];
                    strand.octant |= usize::from(scene.grid.on_nodes && low + high > 0.0) << other;
                    strand.is_central &= low <= 0.0 && 0.0 <= high;
                }
                strand.distance = dot(scene.lengths(strand.offset), scene.lengths(strand.offset));
                let (ray, index) = (self.ray(column, row), row * width + column);
                strand.line.clear();
                for coat in &self.coats[if scene.masks.is_empty() { 0 } else { strand.octant }] {
                    strand.line.paint(scene, coat, &ray, self.hits_of(coat.figure, index), snap);
                }
                if scene.grid.periodic[axis] {
                    strand.line.repeat(scene.cells[axis] as f64, self.direction());
                }
                strand.line.join_equal_stretches();
            }
        }
        self.strands = strands;
    }

    #[inline]
    fn ray(&self, column: usize, row: usize) -> Ray {
        let (mut ray, [first, second]) = (Ray { origin: [0.0; 3], direction: [0.0; 3] }, self.across());
        (ray.origin[first], ray.origin[second]) = (self.middles[0][column], self.middles[1][row]);
        ray.direction[self.axis] = self.scene.spacing[self.axis];
        ray
    }

    #[inline]
    fn hits_of(&self, figure: usize, ray: usize) -> Option<&Hits> {
        let shaft = self.shafts.binary_search_by_key(&figure, |shaft| shaft.0).ok()?;
        Some(&self.hits[shaft][ray])
    }

    /// A material with a mask has a coat for each run of its cells.
    fn find_coats(&mut self, rays: usize) {
        let (scene, axis, within) = (self.scene, self.axis, self.between(0, self.scene.cells[self.axis]));
        let (mut coats, mut needs_masks) =
            (std::mem::take(&mut self.coats), std::mem::take(&mut self.needs_masks));
        let whole = self.figures.iter().map(|&figure| Coat { figure, within });
        let unmasked = whole.clone().filter(|coat| !scene.figures[coat.figure].is_masked);
        coats[0].clear();
        coats[0].extend(unmasked.clone());
        if !scene.masks.is_empty() {
            let width = self.middles[0].len();
            for (coat, ray) in whole.flat_map(|coat| (0..rays).map(move |ray| (coat, ray))) {
                coat.each_span(
                    scene,
                    &self.ray(ray % width, ray / width),
                    self.hits_of(coat.figure, ray),
                    |span| {
                        for at in [span.enter.at - 0.01, span.enter.at, span.leave.at - 0.01, span.leave.at] {
                            needs_masks.get_mut(at as usize).into_iter().for_each(|flag| *flag = true);
                        }
                    },
                );
            }
            let octants = if scene.grid.on_nodes { 1 << scene.grid.dimensions } else { 1 };
            for (octant, coats) in
                coats.iter_mut().enumerate().take(octants).filter(|it| it.0 >> axis & 1 == 0)
            {
                coats.clear();
                coats.extend(unmasked.clone());
                let mut cell = scene.cell_of_octant(self.column, octant);
                for index in
                    (0..).zip(&needs_masks).filter_map(|(index, &is_needed)| is_needed.then_some(index))
                {
                    cell[axis] = index;
                    let within = self.between(index, index + 1);
                    coats.extend(scene.masks.materials_at(cell).map(|figure| Coat { figure, within }));
                }
                coats.sort_by_key(|coat| coat.figure);
                coats.dedup_by(|next, run| {
                    let goes_on = next.figure == run.figure && next.within.enter.at <= run.within.leave.at;
                    run.within.leave = if goes_on { next.within.leave } else { run.within.leave };
                    goes_on
                });
            }
        }
        (self.coats, self.needs_masks) = (coats, needs_masks);
    }
}

/// Calls `visit(bundle, room, node, state)` for the nodes of a set, with the bundle of their column along `axis`.
/// `states` has one for each node that is to be visited, and `room` is a thread's own.
pub fn visit_nodes<'a, T: Send, R>(
    pool: &Pool,
    (scene, set, axis): (&'a Scene<'a>, &NodeSet, usize),
    mut states: Vec<Option<&mut T>>,
    room: impl Fn() -> R + Sync,
    visit: impl Fn(&Bundle<'a>, &mut R, usize, &mut T) + Sync,
) {
    /// A thread takes this many columns at once.
    const COLUMNS: usize = 32;
    let member = |&(column, node): &(usize, usize)| Some((column, node, states[node].take()?));
    let mut members: Vec<_> = set.columns[axis].iter().filter_map(member).collect();
    let mut columns: Vec<_> = members.chunk_by_mut(|a, b| a.0 == b.0).collect();
    pool.for_chunks(&mut columns, COLUMNS, 1, |_, columns| {
        let (mut bundle, mut room) = (Bundle::new(scene, axis), room());
        for members in columns {
            if !scene.masks.is_empty() {
                bundle.needs_masks.fill(false);
                for index in members.iter().map(|member| set.places[member.1][axis]) {
                    let cells =
                        (index - SIGHT..=index + SIGHT).map(|cell| cell.rem_euclid(scene.cells[axis]));
                    cells.for_each(|cell| bundle.needs_masks[cell as usize] = true);
                }
            }
            bundle.trace(set.places[members[0].1]);
            for (_, node, state) in members.iter_mut() {
                visit(&bundle, &mut room, *node, state);
            }
        }
    });
}
