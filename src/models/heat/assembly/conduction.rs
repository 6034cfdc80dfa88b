//! Sets the links and depths of the nodes beside cut cells again, where conductivities depend on the temperature.

use super::Assembly;
use crate::body::Regions;
use crate::case_fields::FieldId;
use halite_base::Result;
use halite_case::Point;
use halite_device::Real;
use halite_model::Backend;

/// A field's value at a point and at the temperature of a stored node, unless it does not depend on that.
pub type AtNode<'a> = dyn Fn(FieldId, Point, usize) -> Option<f64> + Sync + 'a;

impl<B: Backend, T: Real> Assembly<B, T> {
    /// `conductivity` is asked about the own nodes and those next to them. The pieces' films are left to the caller.
    pub fn conduct_cuts(&mut self, conductivity: &AtNode<'_>) -> Result<()> {
        let (Some(cuts), stored) = (&self.cuts, self.body.block.stored_region()) else { return Ok(()) };
        let law = |field, point, node| conductivity(field, point, stored.index_of(node));
        let rows = cuts.conduct(&self.pool, &self.params, &law)?;
        let mut cut_rows = self.backend.read(&self.body.cut_rows, 0..rows.nodes.len())?.into_owned();
        cut_rows.iter_mut().zip(&rows.nodes).for_each(|(row, node)| row.terms.links = node.links);
        self.backend.write(&mut self.body.cut_rows, 0, &cut_rows)?;
        let pieces = &mut self.boundary_nodes.pieces;
        for faces in rows.pieces.chunk_by(|a, b| a.place == b.place) {
            let node = stored.index_of(faces[0].place);
            let first = pieces.partition_point(|piece| piece.node < node);
            let own = pieces[first..].iter_mut().take_while(|piece| piece.node == node);
            own.zip(faces).for_each(|(piece, face)| piece.depth = face.depth);
        }
        Ok(())
    }
}
