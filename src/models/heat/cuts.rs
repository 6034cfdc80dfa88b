//! Geometry finer than the grid: the equations of the nodes beside a cell in which a shape ends.
//!
//! A node's *box* reaches half a cell each way. Bundles of rays along each axis pass through the boxes, and are
//! intersected exactly with the shapes. Three passes trace them anew, so that none is stored:
//!
//! 1. `marks` finds the nodes that the plain rule would get wrong;
//! 2. `survey` measures the volumes and the surface in their boxes, and chooses each one's home;
//! 3. `links` gives the conductances between them.
//!
//! Every value is a function of the global node alone, so no split of the lattice changes a bit.
//! Positions are in cells unless they are called points, and normals are unit vectors in space.

mod bundle;
mod conductivity;
mod line;
mod links;
mod marks;
mod masks;
mod node_set;
mod pieces;
mod rows;
mod scene;
mod survey;

use self::conductivity::Conductivities;
use self::scene::Scene;
pub use self::scene::follows_grid;
use super::cut_rows::Rows;
use super::params::Params;
use halite_base::Result;
use halite_comm::Comm;
use halite_device::cpu::Pool;
use halite_grid::Region;

type Place = [isize; 3];

/// The rows among `nodes`, which include this rank's `own`. Collective.
pub fn rows(comm: &Comm, pool: &Pool, params: &Params, own: &Region, nodes: &Region) -> Result<Rows> {
    if follows_grid(params) {
        return Ok(Rows::default());
    }
    let mut scene = comm.agree(Scene::new(pool, params, nodes))?;
    let set = marks::mark(comm, pool, &mut scene, own)?;
    let rows = Conductivities::open(pool, &scene).and_then(|conductivities| {
        let boxes = survey::survey(pool, &scene, &conductivities, &set);
        let links = links::connect(pool, &scene, &conductivities, &set, &boxes);
        let rows = rows::gather(pool, &scene, &conductivities, &set, &boxes, &links);
        conductivities.into_verdict().map(|()| rows)
    });
    comm.agree(rows)
}
