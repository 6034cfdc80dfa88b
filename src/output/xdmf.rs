//! `fields.xdmf`, which shows the frames of `fields.h5` to ParaView and VisIt.
//!
//! It holds only numbers and plain names, so nothing in it needs escaping.

mod arrays;

use std::path::PathBuf;

use super::folder::{FIELDS_NAME, XDMF, XDMF_HEAD};
use super::{Contents, Folder, Quantity, Support, disk};
use halite_base::Result;
use halite_base::text::joined;
use halite_grid::{Grid, X, Y};

const FRAME_START: &str = "<Grid Name=\"lattice\"";
const TAIL: &str = "</Grid>\n</Domain></Xdmf>\n";

/// Drops the later frames from a folder's file. It needs no case, whose input files may be gone.
pub fn keep_frames(folder: &Folder, frames: usize) -> Result<()> {
    let text = std::fs::read_to_string(folder.xdmf_path()).unwrap_or_default();
    let first_dropped = text.match_indices(FRAME_START).nth(frames);
    first_dropped
        .map_or(Ok(()), |(end, _)| XDMF.write(&folder.xdmf_path(), format!("{}{TAIL}", &text[..end])))
}

pub struct Xdmf {
    path: PathBuf,
    contents: Contents,
    times: Vec<f64>,
    tail_start: u64,
}

impl Xdmf {
    pub fn create(folder: &Folder, contents: &Contents, times: Vec<f64>) -> Result<Self> {
        let mut contents = contents.clone();
        contents.fields.retain(|field| matches!(field.support, Support::Lattice | Support::Cells));
        let mut xdmf = Self { path: folder.xdmf_path(), contents, times, tail_start: 0 };
        xdmf.rewrite()?;
        Ok(xdmf)
    }

    /// Leaves the earlier frames' text alone, so that many frames cost no more than linear time.
    pub fn append(&mut self, time: f64) -> Result<()> {
        self.times.push(time);
        let frame = self.frame(self.times.len() - 1);
        disk::write_at(&self.path, self.tail_start, format!("{frame}{TAIL}").as_bytes())?;
        self.tail_start += frame.len() as u64;
        Ok(())
    }

    /// Gives every frame the final frame count.
    pub fn finish(mut self) -> Result<()> {
        self.rewrite()
    }

    fn rewrite(&mut self) -> Result<()> {
        let mut text = format!(
            "{XDMF_HEAD}{}\n<Grid Name=\"frames\" GridType=\"Collection\" CollectionType=\"Temporal\">\n",
            if self.contents.has_lattice() { self.mesh() } else { String::new() }
        );
        text.extend((0..self.times.len()).map(|frame| self.frame(frame)));
        if !self.contents.has_lattice() {
            text += &arrays::grids(&self.contents);
        } else if !self.contents.has_frames {
            text += &self.lattice(0.0, self.contents.all_fields().map(|field| self.attribute(field, None)));
        }
        self.tail_start = text.len() as u64;
        XDMF.write(&self.path, text + TAIL)
    }

    /// The mesh ends at the last node that is stored, which on a periodic axis is one cell short of the side.
    fn meshed_cells(&self) -> Grid {
        Grid { periodic: [false; 3], ..self.contents.grid }.case_cells()
    }

    /// Lists run z, y, x. A 2D mesh needs its node positions, or VTK puts it in the y-z plane.
    fn mesh(&self) -> String {
        let (grid, origin) = (self.meshed_cells(), self.contents.origin);
        // A line is shown as a strip of square cells.
        let strip = Grid { dimensions: 2, spacing: [grid.spacing[X]; 3], ..grid };
        let grid = if grid.dimensions == 1 { strip } else { grid };
        let nodes = joined(grid.file_shape().iter().map(|cells| cells + 1), " ");
        let numbers = |values: Vec<f64>| {
            format!(
                "<DataItem Dimensions=\"{}\" Precision=\"8\" Format=\"XML\">{}</DataItem>",
                values.len(),
                joined(&values, " ")
            )
        };
        let positions = |axis: usize| {
            numbers((0..=grid.shape[axis]).map(|i| origin[axis] + i as f64 * grid.spacing[axis]).collect())
        };
        let (topology, geometry, items) = match grid.dimensions {
            2 => ("2DRectMesh", "VXVY", positions(X) + &positions(Y)),
            _ => (
                "3DCoRectMesh",
                "ORIGIN_DXDYDZ",
                numbers(origin.into_iter().rev().collect())
                    + &numbers(grid.spacing.into_iter().rev().collect()),
            ),
        };
        format!(
            "<Topology TopologyType=\"{topology}\" Dimensions=\"{nodes}\"/>\n\
             <Geometry GeometryType=\"{geometry}\">{items}</Geometry>"
        )
    }

    fn frame(&self, frame: usize) -> String {
        let changing = self.contents.fields.iter().map(|field| self.attribute(field, Some(frame)));
        self.lattice(
            self.times[frame],
            changing.chain(self.contents.constant_fields.iter().map(|field| self.attribute(field, None))),
        )
    }

    fn lattice(&self, time: f64, attributes: impl Iterator<Item = String>) -> String {
        format!(
            "{FRAME_START} GridType=\"Uniform\"><Time Value=\"{time:?}\"/>\n  \
             <Topology Reference=\"/Xdmf/Domain/Topology[1]\"/><Geometry Reference=\"/Xdmf/Domain/Geometry[1]\"/>\n{}</Grid>\n",
            attributes.collect::<String>()
        )
    }

    fn attribute(&self, field: &Quantity, frame: Option<usize>) -> String {
        let (grid, name) = (self.contents.place_of(field).grid, field.name);
        let (cells, center) = (joined(grid.file_shape(), " "), if grid.on_nodes { "Node" } else { "Cell" });
        let (kind, bytes) =
            if field.is_whole { ("Int", 4) } else { ("Float", self.contents.precision.bytes()) };
        let stored = |shape: &str| {
            format!(
                "<DataItem Dimensions=\"{shape}\" NumberType=\"{kind}\" Precision=\"{bytes}\" Format=\"HDF\">{FIELDS_NAME}:/{name}</DataItem>"
            )
        };
        let shown = if grid.on_nodes || !self.contents.grid.on_nodes { grid } else { self.meshed_cells() };
        let part = joined(shown.file_shape(), " ");
        let values = if frame.is_none() && part == cells {
            stored(&cells)
        } else {
            let axes = grid.dimensions + usize::from(frame.is_some());
            let (zeros, ones) = (" 0".repeat(axes - 1), " 1".repeat(axes));
            let [one_frame, all_frames] =
                [1, self.times.len()].map(|count| frame.map_or(String::new(), |_| format!("{count} ")));
            format!(
                "<DataItem ItemType=\"HyperSlab\" Dimensions=\"{part}\">\n    \
                 <DataItem Dimensions=\"3 {axes}\" NumberType=\"Int\" Format=\"XML\">{}{zeros} {ones}  {one_frame}{part}</DataItem>\n    \
                 {}\n  </DataItem>",
                frame.unwrap_or(0),
                stored(&format!("{all_frames}{cells}"))
            )
        };
        format!("  <Attribute Name=\"{name}\" Center=\"{center}\">{values}</Attribute>\n")
    }
}
