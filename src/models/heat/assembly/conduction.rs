//! Sets the links and depths of the nodes beside cut cells again, where conductivities depend on the temperature.

use super::Assembly;
use crate::circuit::Resistor;
use crate::cut_rows::Branch;
use crate::rule::CutRow;
use crate::slab::GRAIN;
use halite_base::Result;
use halite_device::Real;
use halite_model::Backend;

/// What depends on the temperatures, and the host's copy of the rows if any of their links does.
#[derive(Default)]
pub struct Circuits {
    pub branches: Vec<Branch>,
    pub depths: Vec<(usize, Resistor)>,
    pub rows: Vec<CutRow>,
}

impl<B: Backend, T: Real> Assembly<B, T> {
    /// From temperatures with their halos. The pieces' films are left to the caller.
    pub fn conduct_cuts(&mut self, temperatures: &B::Buffer<T>) -> Result<()> {
        let (Circuits { branches, depths, rows }, design) = (&mut self.circuits, &self.params.design);
        let ends = branches.iter().flat_map(|it| [it.node, self.body.metric.neighbor(it.node, it.link)]);
        let ends = self.backend.gather(temperatures, &Vec::from_iter(ends))?;
        let conductances = self.pool.map(branches.len(), GRAIN, |n| {
            branches[n].resistor.conductance_at(design, [0, 1].map(|end| ends[2 * n + end].to_f64()))
        });
        let (mut conductances, mut row) = (conductances.into_iter(), 0);
        for link in branches.chunk_by(|a, b| (a.node, a.link) == (b.node, b.link)) {
            row += rows[row..].iter().take_while(|row| row.node < link[0].node).count();
            rows[row].terms.links[link[0].link] = conductances.by_ref().take(link.len()).sum();
        }
        self.backend.write(&mut self.body.cut_rows, 0, rows)?;

        let nodes = self.backend.gather(temperatures, &Vec::from_iter(depths.iter().map(|depth| depth.0)))?;
        let values =
            self.pool.map(depths.len(), GRAIN, |n| depths[n].1.resistance_at(design, nodes[n].to_f64()));
        // Both lists are in the order of their nodes. Plain nodes have only pieces, and dropped ones only depths.
        let mut pieces = self.boundary_nodes.pieces.iter_mut().peekable();
        for (&(node, _), depth) in depths.iter().zip(values) {
            while pieces.next_if(|piece| piece.node < node).is_some() {}
            if let Some(piece) = pieces.next_if(|piece| piece.node == node) {
                piece.depth = depth;
            }
        }
        Ok(())
    }
}
