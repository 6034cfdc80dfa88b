//! Geometry finer than the grid: the equations of the nodes beside a cell in which a shape ends.
//!
//! A node's *box* reaches half a cell each way. Bundles of rays along each axis pass through the boxes, and are
//! intersected exactly with the shapes. No ray is stored, so each pass traces those that it needs:
//!
//! 1. `marks` finds the nodes that the plain rule would get wrong;
//! 2. `survey` measures the volumes and the surface in their boxes, and chooses each one's home, which `homes` may change;
//! 3. `links` gives the conductances between them, which within one solid follow from the survey alone.
//!
//! Every value is a function of the global node alone, so no split of the lattice changes a bit.
//! Positions are in cells unless they are called points, and normals are unit vectors in space.

mod bundle;
mod conductivity;
mod depths;
mod gauges;
mod homes;
mod line;
mod links;
mod marks;
mod masks;
mod node_box;
mod node_set;
mod pieces;
mod rows;
mod scene;
mod skins;
mod survey;

use self::conductivity::Conductivities;
use self::homes::Homes;
use self::masks::Masks;
use self::node_box::NodeBox;
pub use self::scene::follows_grid;
use self::scene::{CELL_MARGIN, NODES, Scene, hull};
use self::skins::Skins;
use super::body::Regions;
use super::cut_rows::Rows;
use super::params::Params;
use super::selectors::Selectors;
use halite_base::Result;
use halite_comm::Comm;
use halite_device::cpu::Pool;
use halite_grid::{Block, Region};

type Place = [isize; 3];

/// Those that a block's rows may depend on.
pub fn cells_near(block: &Block) -> Region {
    hull(&block.grid.case_cells(), &block.grown(1), CELL_MARGIN)
}

/// Those of a block's nodes, and of the nodes next to it. Collective.
pub fn rows(
    comm: &Comm,
    pool: &Pool,
    params: &Params,
    selectors: &Selectors<'_>,
    block: &Block,
) -> Result<Rows> {
    if follows_grid(params) {
        return Ok(Rows::default());
    }
    let masks = comm.agree(Masks::read(pool, &params.design, params.grid.case_cells(), cells_near(block)))?;
    let mut scene = Scene::new(params, block, &masks, selectors);
    let set = marks::mark(comm, pool, &mut scene)?;
    let (scene, set) = (&scene, &set);
    let conductivities = comm.agree(Conductivities::open(pool, scene))?;
    let mut boxes = survey::survey(pool, scene, &conductivities, set);
    let unhoused = homes::house_thin_parts(comm, pool, scene, set, &mut boxes)?;

    let homes = Homes { scene, set, boxes: &boxes };
    let mut links = links::connect(pool, homes, &conductivities);
    let skins = Skins::find(comm, pool, homes, &conductivities, &unhoused)?;
    skins.hang(scene, set, &mut boxes, &mut links);
    let rows = rows::gather(pool, Homes { scene, set, boxes: &boxes }, &conductivities, &links, &skins);
    // One thread would take long to free so many lists.
    pool.for_chunks(&mut boxes, NODES, 1, |_, boxes| boxes.fill_with(NodeBox::default));
    comm.agree(conductivities.into_verdict()).map(|()| rows)
}
