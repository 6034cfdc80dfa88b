//! Geometry finer than the grid: the equations of the nodes beside a cell in which a shape ends.
//!
//! A node's *box* reaches half a cell each way. Bundles of rays along each axis pass through the boxes, and are
//! intersected exactly with the shapes. Three passes trace them anew, so that none is stored:
//!
//! 1. `marks` finds the nodes that the plain rule would get wrong;
//! 2. `survey` measures the volumes and the surface in their boxes, and chooses each one's home, which `homes` may change;
//! 3. `links` gives the conductances between them.
//!
//! Every value is a function of the global node alone, so no split of the lattice changes a bit.
//! Positions are in cells unless they are called points, and normals are unit vectors in space.

mod bundle;
mod conductivity;
mod gauges;
mod homes;
mod line;
mod links;
mod marks;
mod masks;
mod node_set;
mod pieces;
mod rows;
mod scene;
mod survey;

use self::conductivity::{Conductivities, Law};
use self::gauges::Reader;
use self::homes::Homes;
use self::masks::Masks;
use self::node_set::NodeSet;
pub use self::scene::follows_grid;
use self::scene::{CELL_MARGIN, Scene, hull};
use self::survey::{NODES, NodeBox};
use super::cut_rows::Rows;
use super::params::Params;
use halite_base::Result;
use halite_comm::Comm;
use halite_device::cpu::Pool;
use halite_grid::Region;

type Place = [isize; 3];

/// What a survey has found, which does not change with the temperatures.
pub struct Cuts {
    nodes: Region,
    masks: Masks,
    /// By figure.
    rays: Vec<usize>,
    set: NodeSet,
    boxes: Vec<NodeBox>,
}

/// The rows among `nodes`, which include this rank's `own`. A nonlinear case gets its survey too. Collective.
pub fn rows(
    comm: &Comm,
    pool: &Pool,
    params: &Params,
    own: &Region,
    nodes: &Region,
) -> Result<(Rows, Option<Cuts>)> {
    if follows_grid(params) {
        return Ok((Rows::default(), None));
    }
    let cells = params.grid.case_cells();
    let masks = comm.agree(Masks::read(pool, &params.design, cells, hull(&cells, nodes, CELL_MARGIN)))?;
    let mut scene = Scene::new(params, nodes, &masks);
    let set = marks::mark(comm, pool, &mut scene, own)?;
    let conductivities = comm.agree(Conductivities::open(pool, &scene, None))?;
    let mut boxes = survey::survey(pool, &scene, &conductivities, &set);
    homes::house_loads(comm, pool, &scene, (&set, &mut boxes), own)?;
    let homes = Homes { scene: &scene, set: &set, boxes: &boxes };
    let rows = comm.agree(rows_of(pool, homes, conductivities, Some(own)))?;
    if !params.design.is_nonlinear() {
        // One thread would take long to free so many lists.
        pool.for_chunks(&mut boxes, NODES, 1, |_, boxes| boxes.fill_with(NodeBox::default));
        return Ok((rows, None));
    }
    let rays = scene.figures.iter().map(|figure| figure.rays).collect();
    Ok((rows, Some(Cuts { nodes: *nodes, masks, rays, set, boxes })))
}

impl Cuts {
    /// The same nodes, shares and pieces in the same order, with the links and depths of other conductivities.
    pub fn conduct(&self, pool: &Pool, params: &Params, law: &Law<'_>) -> Result<Rows> {
        let mut scene = Scene::new(params, &self.nodes, &self.masks);
        scene.figures.iter_mut().zip(&self.rays).for_each(|(figure, &rays)| figure.rays = rays);
        let homes = Homes { scene: &scene, set: &self.set, boxes: &self.boxes };
        rows_of(pool, homes, Conductivities::open(pool, &scene, Some(law))?, None)
    }
}

/// With the taps and gauges of the nodes that are `read`.
fn rows_of(
    pool: &Pool,
    homes: Homes<'_>,
    conductivities: Conductivities<'_>,
    read: Option<&Region>,
) -> Result<Rows> {
    let Homes { scene, set, boxes } = homes;
    let links = links::connect(pool, scene, &conductivities, set, boxes);
    let mut rows = rows::gather(pool, scene, &conductivities, set, boxes, &links);
    if let Some(own) = read {
        let reader = || Reader { homes, links: &links, conductivity: conductivities.access() };
        let gauges = pool.map(boxes.len().div_ceil(NODES), 1, |chunk| {
            let nodes =
                (chunk * NODES..boxes.len()).take(NODES).filter(|&node| own.contains(set.places[node]));
            let mut reader = reader();
            Vec::from_iter(nodes.filter_map(|node| reader.gauge(node)))
        });
        (rows.taps, rows.gauges) = (reader().taps(own), gauges.concat());
    }
    conductivities.into_verdict().map(|()| rows)
}
