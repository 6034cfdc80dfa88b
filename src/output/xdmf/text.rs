//! The XML of one step. Each has its meshes in full, as the reader of XDMF 3 cannot follow a reference.

use super::meshes::{Attribute, Kind, Mesh};
use super::views::{View, positions_name};
use crate::folder::VIEWS_NAME;
use halite_base::text::joined;
use halite_grid::{Precision, Region};

/// Of the outermost grid of each frame.
pub const FRAME_NAME: &str = "lattice";

pub fn step(meshes: &[Mesh], step: usize, time: f64) -> String {
    let time = format!("<Time Value=\"{time:?}\"/>");
    let is_lattice = meshes.iter().any(|mesh| mesh.kind != Kind::Listed);
    if let [mesh @ Mesh { pieces, .. }] = meshes
        && let ([whole], true) = (&pieces[..], is_lattice)
    {
        return grid(FRAME_NAME, &time, mesh, whole, step);
    }
    let mut grids = String::new();
    for mesh in meshes {
        for (number, piece) in mesh.pieces.iter().enumerate() {
            let name =
                if mesh.pieces.len() > 1 { format!("{}_{number}", mesh.name) } else { mesh.name.clone() };
            grids += &grid(&name, "", mesh, piece, step);
        }
    }
    let name = if is_lattice { FRAME_NAME } else { "item" };
    format!(
        "<Grid Name=\"{name}\" GridType=\"Collection\" CollectionType=\"Spatial\">{time}\n{grids}</Grid>\n"
    )
}

fn grid(name: &str, time: &str, mesh: &Mesh, piece: &Region, step: usize) -> String {
    let (axes, nodes) = (mesh.axes().iter().copied(), piece.size());
    let numbers = |number: &dyn Fn(usize) -> f64| {
        let numbers = joined(axes.clone().map(number), " ");
        format!("<DataItem Dimensions=\"3\" Precision=\"8\" Format=\"XML\">{numbers}</DataItem>")
    };
    let listed = || {
        let list = |axis| stored(&positions_name(mesh, piece, axis), &[nodes[axis]], Some(Precision::F64));
        axes.clone().rev().map(list).collect()
    };
    let (topology, geometry, items) = match mesh.kind {
        Kind::Even(spacing) => {
            let corner = numbers(&|axis| mesh.positions[axis][piece.start[axis] as usize]);
            ("3DCoRectMesh", "ORIGIN_DXDYDZ", corner + &numbers(&|axis| spacing[axis]))
        }
        Kind::Flat => ("2DRectMesh", "VXVY", listed()),
        Kind::Listed => ("3DRectMesh", "VXVYVZ", listed()),
    };
    let attribute = |attribute: &Attribute| {
        let (view, center) =
            (View::of(mesh, attribute, piece, step), if attribute.is_on_nodes { "Node" } else { "Cell" });
        let values = stored(&view.name, &view.shape, attribute.precision);
        format!("  <Attribute Name=\"{}\" Center=\"{center}\">{values}</Attribute>\n", attribute.name)
    };
    format!(
        "<Grid Name=\"{name}\" GridType=\"Uniform\">{time}<Topology TopologyType=\"{topology}\" Dimensions=\"{}\"/>\n  \
         <Geometry GeometryType=\"{geometry}\">{items}</Geometry>\n{}</Grid>\n",
        joined(axes.clone().map(|axis| nodes[axis]), " "),
        mesh.attributes.iter().map(attribute).collect::<String>()
    )
}

fn stored(name: &str, shape: &[usize], precision: Option<Precision>) -> String {
    let (kind, bytes) = precision.map_or(("Int", 4), |precision| ("Float", precision.bytes()));
    format!(
        "<DataItem Dimensions=\"{}\" NumberType=\"{kind}\" Precision=\"{bytes}\" Format=\"HDF\">{VIEWS_NAME}:/{name}</DataItem>",
        joined(shape, " ")
    )
}
