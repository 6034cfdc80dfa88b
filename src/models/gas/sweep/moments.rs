//! From u and q at the marched nodes to the flow rates and the fields of the output.

use super::physics::Layout;
use halite_numerics::ExactSum;

/// Twice the means of u and q.
pub fn rates(layout: &Layout, moments: &[f64]) -> [f64; 2] {
    [moments, &moments[layout.nodes()..]].map(|nodes| {
        let mean = |cell| layout.cell_mean(cell, |node| nodes[layout.node(node)]);
        let row = |j: usize| (0..layout.nx).map(|i| mean([i, j])).sum::<f64>();
        2.0 * (0..layout.rows()).map(row).collect::<ExactSum>().value() / layout.cells() as f64
    })
}

/// The moments at every `refinement`th node along x.
///
/// The equations see only the cells' means, so a zigzag from node to node goes undamped. It is tiny beside u, but not beside
/// a dense gas's q, from which the weights (1, 2, 1)/4 remove it.
pub fn fields(layout: &Layout, mut moments: Vec<f64>, refinement: usize) -> Vec<f64> {
    let (heat_flux, row) = (&mut moments[layout.nodes()..], layout.nx + 1);
    heat_flux.chunks_mut(row).for_each(|nodes| smooth(nodes, 1));
    smooth(heat_flux, row);
    moments.chunks(row).flat_map(|nodes| nodes.iter().step_by(refinement)).copied().collect()
}

/// Each value that has neighbors `stride` before and after it.
fn smooth(values: &mut [f64], stride: usize) {
    let mut before = values[..stride].to_vec();
    for (n, place) in (stride..values.len() - stride).zip((0..stride).cycle()) {
        let neighbors = std::mem::replace(&mut before[place], values[n]) + values[n + stride];
        values[n] = values[n] / 2.0 + neighbors / 4.0;
    }
}
