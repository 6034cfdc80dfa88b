//! Splits one block at its weak links.

use super::graph::Graph;
use halite_numerics::Forest;

/// A link is strong from this part of a node's largest on.
const STRONG: f64 = 0.25;
/// Smoothing alone settles a node whose sink is this many times its links.
const DOMINANT: f64 = 4.0;

/// Room for splitting one block. Nodes are known by their place in it.
#[derive(Default)]
pub struct Splitter {
    /// Each node's largest link; `None` if it is left out.
    largest: Vec<Option<f64>>,
    /// The links within the block, in the order of their first node.
    inner: Vec<(usize, usize, f64)>,
    is_alone: Vec<bool>,
    forest: Forest,
    /// The outcome: the first node of each kept node's group, and the node, sorted.
    pub groups: Vec<(usize, usize)>,
}

impl Splitter {
    pub fn split(&mut self, graph: &impl Graph, is_free: &[bool], nodes: &[usize]) -> &[(usize, usize)] {
        let Self { largest, inner, is_alone, forest, groups } = self;
        largest.clear();
        inner.clear();
        for (own, &node) in nodes.iter().enumerate() {
            let (mut grounded, mut sum, mut most) = (0.0, 0.0, 0f64);
            let mut add = |other: usize, link: f64| match is_free[other] {
                false => grounded += link,
                true => {
                    (sum, most) = (sum + link, most.max(link));
                    if (nodes[0]..=nodes[nodes.len() - 1]).contains(&other) {
                        inner.extend(nodes.binary_search(&other).map(|other| (own, other, link)));
                    }
                }
            };
            let sink = if is_free[node] { graph.row(node, &mut add) } else { 0.0 };
            largest.push((sink + grounded < DOMINANT * sum).then_some(most));
        }
        forest.reset(nodes.len());
        is_alone.clear();
        is_alone.resize(nodes.len(), true);
        inner.retain(|&(own, other, link)| {
            let Some((first, second)) = largest[own].zip(largest[other]) else { return false };
            if own < other && link >= STRONG * first.max(second) {
                forest.join(own, other);
                (is_alone[own], is_alone[other]) = (false, false);
            }
            true
        });
        for links in inner.chunk_by(|a, b| a.0 == b.0).filter(|links| is_alone[links[0].0]) {
            let strongest = links.iter().min_by(|a, b| b.2.total_cmp(&a.2).then(a.1.cmp(&b.1)));
            if let Some(&(own, other, _)) =
                strongest.filter(|(own, _, link)| largest[*own].is_some_and(|most| *link >= STRONG * most))
            {
                forest.join(own, other);
            }
        }
        groups.clear();
        groups.extend(
            (0..nodes.len()).filter(|&own| largest[own].is_some()).map(|own| (forest.root(own), own)),
        );
        groups.sort_unstable();
        groups
    }
}
