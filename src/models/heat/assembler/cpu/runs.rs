//! Runs of nodes that have the same terms, which a pass takes all at once, and exact sums over them.

use std::ops::Range;

use crate::body::{Body, Regions};
use crate::rule::{CUT, EXPOSED, FIXED, Rule, Terms};
use crate::slab::Slab;
use crate::stencil::{LANES, segments_in_row};
use halite_device::cpu::Cpu;
use halite_numerics::ExactSum;

/// With the block's own nodes.
pub fn rule_of(body: &Body<Cpu>) -> (Rule<'_>, Slab) {
    let rule = Rule {
        block: &body.block,
        metric: &body.metric,
        materials: &body.materials,
        table: &body.table,
        varying: std::array::from_fn(|property| body.varying(property).map_or(&[][..], |values| values)),
        flags: &body.flags,
        interfaces: &body.interfaces,
        exchanges: &body.exchanges,
        cut_rows: &body.cut_rows,
    };
    (rule, Slab::new(&body.block.own_nodes(), &body.block.stored_region()))
}

impl Rule<'_> {
    pub fn cells_around(&self) -> &[isize] {
        let dimensions = self.block.grid.dimensions;
        &self.metric.around[..if self.metric.on_nodes { 1 << dimensions } else { 2 * dimensions + 1 }]
    }

    /// Whether one material lies all around a segment.
    pub fn is_inside(&self, first: usize) -> bool {
        let materials = |&to: &isize| &self.materials[first.wrapping_add_signed(to)..][..LANES];
        self.cells_around().iter().all(|to| materials(to) == [self.materials[first]; LANES])
    }

    /// Whether a segment's nodes have the same terms, and their neighbors are linked as they are.
    pub fn is_uniform(&self, first: usize) -> bool {
        let flags = |node: usize| &self.flags[node..][..LANES];
        let is_plain = |link| {
            flags(self.metric.neighbor(first, link)).iter().fold(0, |all, flags| all | flags) & (CUT | FIXED)
                == 0
        };
        self.is_inside(first)
            && !self.table[self.entry(first)].values.iter().any(|value| value.is_nan())
            && flags(first) == [self.flags[first] & !EXPOSED; LANES]
            && (0..2 * self.block.grid.dimensions).all(is_plain)
    }

    /// Visits the nodes of a stretch of a row with their terms, in runs that have the same.
    pub fn each_run(&self, nodes: Range<usize>, visit: &mut dyn FnMut(Range<usize>, &Terms)) {
        let mut first = nodes.start;
        while first < nodes.end {
            let is_like_first = |&next: &usize| {
                self.is_uniform(next)
                    && (self.materials[next], self.flags[next]) == (self.materials[first], self.flags[first])
            };
            let whole = (first..nodes.end.saturating_sub(LANES - 1)).step_by(LANES);
            first = match whole.take_while(is_like_first).last() {
                Some(last) => {
                    visit(first..last + LANES, &self.terms(first));
                    last + LANES
                }
                None => {
                    let end = nodes.end.min(first + LANES);
                    (first..end).for_each(|node| visit(node..node + 1, &self.terms(node)));
                    end
                }
            };
        }
    }

    pub fn nodes_of_segment(&self, nodes: &Slab, segment: usize) -> Range<usize> {
        let in_row = segments_in_row(self.block);
        let (row, i) = (nodes.row_start(segment / in_row), segment % in_row * LANES);
        row + i..row + nodes.size[0].min(i + LANES)
    }

    /// Its columns must be 0 beforehand.
    pub fn set_brick(&self, nodes: Range<usize>, offset: f64, brick: &mut [[f64; LANES]]) {
        self.each_run(nodes.clone(), &mut |run, terms| {
            for (column, value) in brick.iter_mut().zip(self.columns(run.start, terms, offset)) {
                column[run.start - nodes.start..run.end - nodes.start].fill(value);
            }
        });
    }
}

pub fn no_sums(count: usize) -> Vec<ExactSum> {
    vec![ExactSum::default(); count]
}

pub fn total(count: usize, shares: impl Iterator<Item = Vec<ExactSum>>) -> Vec<ExactSum> {
    shares.fold(no_sums(count), |sums, share| {
        sums.into_iter().zip(share).map(|(sum, more)| sum.plus(more)).collect()
    })
}

/// The sum of a run's equal terms, as exact as if they were added one by one.
pub fn add_run(sum: &mut ExactSum, term: f64, run: &Range<usize>) {
    let (count, product) = (run.len() as f64, term * run.len() as f64);
    sum.add(product);
    if run.len() > 1 {
        sum.add(term.mul_add(count, -product));
    }
}
