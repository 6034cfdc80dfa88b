//! What a viewer is shown: meshes, the pieces that its processes share out, and the values on them.

use std::array::from_fn;

use crate::{Array, Contents, Quantity, Support};
use halite_base::text::excerpt;
use halite_grid::{Grid, Precision, Region, X, Y, Z};

/// One process can hold a mesh of this many cells, and filters work best on a mesh that is whole.
const MAX_WHOLE_CELLS: usize = 1 << 27;
const PIECE_CELLS: usize = 1 << 24;
/// Every process reads the text of all pieces.
const MAX_PIECES: usize = 1024;
/// Of an axis that gives an attribute for each of its places.
const MAX_PLACES: usize = 100;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// The lattice of a 3D run, with its spacing.
    Even([f64; 3]),
    /// That of a 1D or 2D run. It needs its nodes' positions, or VTK puts it in the y-z plane.
    Flat,
    /// Its nodes are the coordinates of arrays.
    Listed,
}

pub struct Mesh {
    pub name: String,
    pub kind: Kind,
    /// Of the nodes along x, y and z.
    pub positions: [Vec<f64>; 3],
    /// Their nodes. Neighbors share those between them.
    pub pieces: Vec<Region>,
    pub attributes: Vec<Attribute>,
}

pub struct Attribute {
    pub name: String,
    /// In `fields.h5`.
    pub data_set: &'static str,
    /// Those of the data set, slowest first, with their lengths. That of frames is 0.
    pub axes: Vec<(Role, usize)>,
    pub is_on_nodes: bool,
    /// `None` for whole numbers.
    pub precision: Option<Precision>,
}

/// What an axis of a data set is to a viewer.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Step,
    Along(usize),
    At(usize),
}

impl Mesh {
    fn new(name: String, kind: Kind, positions: [Vec<f64>; 3], attributes: Vec<Attribute>) -> Self {
        let pieces = pieces(positions.each_ref().map(Vec::len));
        Self { name, kind, positions, pieces, attributes }
    }

    /// The axes that a reader is told of, slowest first.
    pub fn axes(&self) -> &'static [usize] {
        if self.kind == Kind::Flat { &[Y, X] } else { &[Z, Y, X] }
    }
}

pub fn of(contents: &Contents) -> Vec<Mesh> {
    if contents.has_lattice() {
        return vec![of_lattice(contents)];
    }
    let mut drawn: Vec<_> = contents.arrays.iter().filter_map(|array| drawn_axes(contents, array)).collect();
    drawn.sort();
    drawn.dedup();
    drawn.iter().map(|axes| of_arrays(contents, axes)).collect()
}

fn of_lattice(contents: &Contents) -> Mesh {
    // The mesh ends at the last node that is stored, which on a periodic axis is one cell short of the side.
    let cells = Grid { periodic: [false; 3], ..contents.grid }.case_cells();
    // A line of cells is shown as a strip of square ones.
    let is_strip = cells.dimensions == 1 && !contents.grid.on_nodes;
    let cells =
        if is_strip { Grid { dimensions: 2, spacing: [cells.spacing[X]; 3], ..cells } } else { cells };
    let positions = from_fn(|axis| {
        let nodes = if axis < cells.dimensions { cells.shape[axis] + 1 } else { 1 };
        (0..nodes).map(|node| contents.origin[axis] + node as f64 * cells.spacing[axis]).collect()
    });

    let attribute = |field: &Quantity| {
        let (grid, has_time) = (contents.place_of(field).grid, contents.fields.contains(field));
        let of_grid = (0..grid.dimensions).rev().map(|axis| (Role::Along(axis), grid.shape[axis]));
        Attribute {
            name: field.name.into(),
            data_set: field.name,
            axes: has_time.then_some((Role::Step, 0)).into_iter().chain(of_grid).collect(),
            is_on_nodes: grid.on_nodes,
            precision: (!field.is_whole).then_some(contents.precision),
        }
    };
    // A run with frames has its final fields only at its end.
    let final_fields = if contents.has_frames { &[][..] } else { &contents.final_fields };
    let fields = contents.fields.iter().chain(&contents.constant_fields).chain(final_fields);
    let shown = fields.filter(|field| matches!(field.support, Support::Lattice | Support::Cells));
    let kind = if cells.dimensions == 3 { Kind::Even(cells.spacing) } else { Kind::Flat };
    Mesh::new("lattice".into(), kind, positions, shown.map(attribute).collect())
}

/// Those of a real array.
fn drawn_axes(contents: &Contents, array: &Array) -> Option<Vec<&'static str>> {
    let drawn = array.axes.iter().copied().filter(|name| contents.axis(name).drawn_along.is_some());
    Some(drawn.collect::<Vec<_>>()).filter(|axes| !axes.is_empty() && !array.is_complex)
}

fn of_arrays(contents: &Contents, axes: &[&'static str]) -> Mesh {
    let positions = from_fn(|direction| {
        let axis = axes.iter().map(|name| contents.axis(name)).find(|it| it.drawn_along == Some(direction));
        axis.map_or(vec![0.0], |axis| (0..axis.coordinates.len()).map(|n| axis.coordinates.at(n)).collect())
    });
    let arrays = contents.arrays.iter().filter(|array| drawn_axes(contents, array).as_deref() == Some(axes));
    let name = axes.iter().rev().copied().collect::<Vec<_>>().join("_");
    Mesh::new(name, Kind::Listed, positions, arrays.flat_map(|array| attributes(contents, array)).collect())
}

/// An axis that is neither drawn nor the items' gives one attribute for each of its places.
fn attributes(contents: &Contents, array: &Array) -> Vec<Attribute> {
    let (name, shape) = (array.quantity.name, contents.shape_of(array));
    let role = |axis: &str, place: usize| match contents.axis(axis).drawn_along {
        Some(direction) => Role::Along(direction),
        None if Some(axis) == contents.item_axis => Role::Step,
        None => Role::At(place),
    };
    let other = array.axes.iter().position(|axis| role(axis, 0) == Role::At(0));
    let attribute = |place: usize| Attribute {
        name: other.map_or(name.into(), |_| format!("{name}_{place}")),
        data_set: name,
        axes: array.axes.iter().map(|axis| role(axis, place)).zip(shape.iter().copied()).collect(),
        is_on_nodes: true,
        precision: Some(contents.precision),
    };
    (0..other.map_or(1, |index| shape[index].min(MAX_PLACES))).map(attribute).collect()
}

/// Rows stay whole, so that a piece is read in long runs.
fn pieces(nodes: [usize; 3]) -> Vec<Region> {
    let cells = Region::of_size(nodes.map(|count| (count - 1).max(1)));
    let usual = if cells.cells() > MAX_WHOLE_CELLS { PIECE_CELLS } else { MAX_WHOLE_CELLS };
    let most = cells_asked_for().unwrap_or(usual).max(cells.cells().div_ceil(MAX_PIECES));
    let mut size = cells.size();
    while size.iter().product::<usize>() > most && size[Y].max(size[Z]) > 1 {
        let axis = if size[Z] >= size[Y] { Z } else { Y };
        size[axis] = size[axis].div_ceil(2);
    }
    let with_last_node = |piece: Region| {
        Region::new(from_fn(|axis| piece.start[axis]..(piece.end[axis] + 1).min(nodes[axis] as isize)))
    };
    cells.pieces(size).map(with_last_node).collect()
}

fn cells_asked_for() -> Option<usize> {
    let text = std::env::var("HALITE_XDMF_CELLS").ok().filter(|text| !text.is_empty())?;
    let cells = text.parse::<f64>().ok().filter(|&cells| cells >= 1.0);
    if cells.is_none() {
        log::warn!(
            "HALITE_XDMF_CELLS is `{}`, which is ignored; set it to a number of cells",
            excerpt(&text)
        );
    }
    cells.map(|cells| cells as usize)
}
