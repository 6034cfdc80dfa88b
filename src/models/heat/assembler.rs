//! The passes over a body that each backend implements: those that set up its equations, and those that read its results.

mod cpu;
mod cuda;

use bytemuck::{Pod, Zeroable};

use super::body::Body;
use super::rule::{Exchange, Terms};
use super::slab::Slab;
use halite_base::Result;
use halite_device::{Device, Real, mirror};
use halite_model::Backend;
use halite_numerics::ExactSum;

/// What `Assembler::list_nodes` wants of a material: the nodes of its exposed faces, or all that it touches.
pub const FACES: u8 = 1;
pub const NODES: u8 = 2;
/// What is known of a connected part. The upper bits are those that its nodes' flags get.
pub const LOADED: u8 = 1;
pub const KEPT: u8 = 2;

mirror! {
    /// The cells of a slab's row that a material's shapes hold. It paints those whose marks have its label.
    #[derive(Pod, Zeroable)]
    pub struct Span as Span {
        pub start: u32,
        pub end: u32,
        pub material: u32,
        pub label: u32,
    }

    /// A node, and the materials at `Metric::around`.
    #[derive(Pod, Zeroable)]
    pub struct Around as Around {
        pub node: usize,
        pub materials: [u16; 8],
    }

    /// An exposed face of a voxel, which is counted from a slab's corner.
    #[derive(Pod, Zeroable)]
    pub struct Stair as Stair {
        pub cell: [i32; 3],
        pub normal: i32,
    }

    /// By a part's fate, the temperature that it starts at.
    pub struct Held as Held {
        pub temperatures: [f64; 16],
    }
}

/// The values in a mask that pick materials. A value's place in the sorted list is its label.
pub struct Palette<B: Device> {
    pub values: B::Buffer<f64>,
    /// By label: the last material that it picks everywhere, if any.
    pub materials: B::Buffer<u16>,
    /// Flags that painting sets: by label, and by the material of a span.
    pub labels_met: B::Buffer<u8>,
    pub materials_met: B::Buffer<u8>,
}

/// One slab of one mask, or of the materials without any, whose marks are all 0.
pub struct Stroke<'a, B: Device> {
    pub slab: Slab,
    /// Whether the canvas holds nothing yet.
    pub is_blank: bool,
    pub marks: Option<&'a B::Buffer<f64>>,
    /// Where each row's spans start, and where the last ones end.
    pub row_starts: &'a [u32],
    pub spans: &'a [Span],
}

/// Which nodes to list. None that has a cut row is.
pub struct Wanted<'a, B: Device> {
    /// `FACES` and `NODES`, by a material's place in the table.
    pub materials: &'a B::Buffer<u8>,
    /// A bit for each side of the grid whose exposed faces are wanted.
    pub sides: u32,
    pub all: bool,
}

/// The connected parts of a block, each known by its lowest node. No link across the block's faces counts.
pub struct Parts<B: Device> {
    /// By node.
    pub roots: B::Buffer<u32>,
    /// By root. At first it says only which have a source.
    pub fates: B::Buffer<u8>,
}

pub struct Sharing<B: Device> {
    /// By segment, its brick.
    pub index: B::Buffer<u32>,
    /// For each of `count` bricks, a segment that has it.
    pub owners: B::Buffer<u32>,
    pub count: usize,
}

pub struct Measures {
    pub nodes: u64,
    pub unknowns: u64,
    /// The least C/D of a free node.
    pub explicit_limit: f64,
    /// The volume; and for SOR, the free nodes' sinks with their links to fixed ones, and their diagonals.
    pub sums: Vec<ExactSum>,
}

/// The least and the largest of some values. Of none, the first is the larger.
pub type Extremes = [f64; 2];
pub const NO_VALUES: Extremes = [f64::INFINITY, f64::NEG_INFINITY];

#[inline]
pub fn widened([least, most]: Extremes, [low, high]: Extremes) -> Extremes {
    [least.min(low), most.max(high)]
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CellField {
    Material,
    Flux(usize),
}

/// A fault is the first place, in a slab's C order, whose value is unusable.
pub trait Assembler<B: Device, T: Real>: Meter<B, T> {
    /// Gives each cell the later of its material and those that the stroke picks.
    fn paint(
        &self,
        canvas: &mut B::Buffer<u16>,
        stroke: &Stroke<'_, B>,
        palette: &mut Palette<B>,
    ) -> Result<()>;

    /// Copies dense values to the cells whose materials are `wanted`. They must be finite, and more than `above`.
    fn copy_where(
        &self,
        body: &Body<B>,
        values: (Slab, &B::Buffer<f64>),
        wanted: &B::Buffer<u8>,
        above: f64,
        to: &mut B::Buffer<f64>,
    ) -> Result<Option<usize>>;

    /// By material, the corners of its cells that have no cut row and are not dropped; and over those, the sums of the varying
    /// conductivities and sources.
    fn count_cells(&self, body: &Body<B>) -> Result<(Vec<u64>, Vec<ExactSum>)>;

    /// In any order.
    fn list_nodes(&self, body: &Body<B>, nodes: Slab, wanted: &Wanted<'_, B>) -> Result<Vec<Around>>;

    /// Beyond the slab, the canvas is taken to go on as at its edge.
    fn weigh_stairs(
        &self,
        body: &Body<B>,
        canvas: (Slab, &B::Buffer<u16>),
        stairs: &[Stair],
    ) -> Result<Vec<f64>>;

    /// Of some own nodes, without their surface.
    fn terms_at(&self, body: &Body<B>, nodes: &[usize]) -> Result<Vec<Terms>>;

    fn find_parts(&self, body: &Body<B>) -> Result<Parts<B>>;

    /// Flags each node with its part's fate. The fault is an own node whose part is neither kept nor may be dropped.
    fn settle(&self, body: &mut Body<B>, parts: &Parts<B>, may_drop: bool) -> Result<Option<usize>>;

    /// `sor_inertia` is what an implicit step multiplies C by, if SOR's sums are wanted.
    fn measure(&self, body: &Body<B>, sor_inertia: Option<f64>) -> Result<Measures>;

    /// Gives equal segments one brick.
    fn share_bricks(&self, body: &Body<B>) -> Result<Sharing<B>>;

    /// Sets bricks of `columns` from the segments that own them, for temperatures less `offset`.
    fn fill_bricks(
        &self,
        body: &Body<B>,
        owners: &B::Buffer<u32>,
        columns: usize,
        offset: f64,
        bricks: &mut B::Buffer<T>,
    ) -> Result<()>;

    /// Sets each node to its dense value, or to `held` if there are none or its part has a fate; to NaN if it does not exist.
    fn start(
        &self,
        body: &Body<B>,
        values: (Slab, Option<&B::Buffer<f64>>),
        held: Held,
        to: &mut B::Buffer<T>,
    ) -> Result<Option<usize>>;
}

/// The passes that read results.
pub trait Meter<B: Device, T: Real> {
    /// The state's halos must be filled, here and in `integrate` if that `wants_links`.
    fn cell_field(
        &self,
        body: &Body<B>,
        field: CellField,
        state: &B::Buffer<T>,
        to: &mut B::Buffer<T>,
    ) -> Result<()>;

    /// The sums of volume times value; and over the links, of G times the fall squared, and of the flows along x, y and z.
    fn integrate(&self, body: &Body<B>, state: &B::Buffer<T>, wants_links: bool) -> Result<Vec<ExactSum>>;

    /// Over the nodes that exist, and do not lie in a void.
    fn extremes(&self, body: &Body<B>, state: &B::Buffer<T>) -> Result<Extremes>;

    /// By boundary: the heat that enters where the temperature is a value plus `offset`, with any that is `timed` for
    /// each exchange; and the extremes of its surface, less `offset`.
    fn flows(
        &self,
        exchanges: &B::Buffer<Exchange>,
        timed: Option<&B::Buffer<f64>>,
        values: (&B::Buffer<T>, f64),
        boundaries: usize,
    ) -> Result<(Vec<ExactSum>, Vec<Extremes>)>;
}

pub trait HasAssembler: Backend {
    fn assembler<T: Real>(&self, dimensions: usize) -> Result<Box<dyn Assembler<Self, T>>>;
}
