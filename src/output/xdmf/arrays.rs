//! The real arrays of a run, on meshes whose nodes are their coordinates. A viewer's time steps through
//! the run's items.

use super::FIELDS_NAME;
use crate::{Array, ArrayAxis, Contents};
use halite_base::text::joined;

/// The file grows with their number, so it shows only the first.
const MAX_ITEMS: usize = 10_000;
const MAX_PLACES: usize = 100;

pub fn grids(contents: &Contents) -> String {
    let mut meshes: Vec<Vec<&str>> =
        contents.arrays.iter().filter_map(|array| mesh_of(contents, array)).collect();
    meshes.sort();
    meshes.dedup();
    let items = contents.item_axis.map_or(1, |name| contents.axis(name).coordinates.len());
    let step = |item: usize| {
        let parts: String = meshes.iter().map(|mesh| grid(contents, mesh, item)).collect();
        format!(
            "<Grid Name=\"item\" GridType=\"Collection\" CollectionType=\"Spatial\"><Time Value=\"{item}\"/>\n{parts}</Grid>\n"
        )
    };
    (0..items.min(MAX_ITEMS)).map(step).collect()
}

/// The axes that an array is drawn over.
fn mesh_of(contents: &Contents, array: &Array) -> Option<Vec<&'static str>> {
    let drawn = array.axes.iter().copied().filter(|name| contents.axis(name).drawn_along.is_some());
    Some(drawn.collect::<Vec<_>>()).filter(|axes| !axes.is_empty() && !array.is_complex)
}

fn grid(contents: &Contents, mesh: &[&'static str], item: usize) -> String {
    let along = |direction| {
        mesh.iter().map(|name| contents.axis(name)).find(|axis| axis.drawn_along == Some(direction))
    };
    let nodes =
        joined([2, 1, 0].map(|direction| along(direction).map_or(1, |axis| axis.coordinates.len())), " ");
    let positions = |axis: Option<&ArrayAxis>| match axis {
        Some(axis) => stored(axis.quantity.name, &[axis.coordinates.len()], 8),
        None => "<DataItem Dimensions=\"1\" Format=\"XML\">0</DataItem>".into(),
    };
    let arrays = contents.arrays.iter().filter(|array| mesh_of(contents, array).as_deref() == Some(mesh));
    format!(
        "<Grid Name=\"{}\" GridType=\"Uniform\"><Topology TopologyType=\"3DRectMesh\" Dimensions=\"{nodes}\"/>\n  \
         <Geometry GeometryType=\"VXVYVZ\">{}</Geometry>\n{}</Grid>\n",
        joined(mesh.iter().rev(), "_"),
        joined([0, 1, 2].map(along).map(positions), ""),
        arrays.map(|array| attributes(contents, array, &nodes, item)).collect::<String>()
    )
}

/// An axis that is neither drawn nor the items' gives one attribute for each of its places.
fn attributes(contents: &Contents, array: &Array, nodes: &str, item: usize) -> String {
    let (name, shape) = (array.quantity.name, contents.shape_of(array));
    let is_drawn = |axis: &str| contents.axis(axis).drawn_along.is_some();
    let other = array.axes.iter().position(|&axis| !is_drawn(axis) && Some(axis) != contents.item_axis);
    let attribute = |place: usize| {
        let (starts, counts): (Vec<_>, Vec<_>) = (array.axes.iter().zip(&shape))
            .map(|(&axis, &length)| match is_drawn(axis) {
                true => (0, length),
                false => (if Some(axis) == contents.item_axis { item } else { place }, 1),
            })
            .unzip();
        format!(
            "  <Attribute Name=\"{name}{}\" Center=\"Node\"><DataItem ItemType=\"HyperSlab\" Dimensions=\"{nodes}\">\n    \
             <DataItem Dimensions=\"3 {}\" NumberType=\"Int\" Format=\"XML\">{} {} {}</DataItem>\n    {}</DataItem></Attribute>\n",
            other.map_or(String::new(), |_| format!("_{place}")),
            shape.len(),
            joined(starts, " "),
            " 1".repeat(shape.len()),
            joined(counts, " "),
            stored(name, &shape, contents.precision.bytes())
        )
    };
    (0..other.map_or(1, |index| shape[index].min(MAX_PLACES))).map(attribute).collect()
}

fn stored(name: &str, shape: &[usize], bytes: usize) -> String {
    format!(
        "<DataItem Dimensions=\"{}\" NumberType=\"Float\" Precision=\"{bytes}\" Format=\"HDF\">{FIELDS_NAME}:/{name}</DataItem>",
        joined(shape, " ")
    )
}
