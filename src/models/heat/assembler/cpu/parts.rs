//! The connected parts of a block.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use super::runs::rule_of;
use crate::assembler::{LOADED, Parts};
use crate::body::{Body, Regions};
use crate::rule::Rule;
use crate::slab::{fold_rows, write_rows};
use halite_base::Result;
use halite_device::Device;
use halite_device::cpu::Cpu;

pub fn find(cpu: &Cpu, body: &Body<Cpu>) -> Result<Parts<Cpu>> {
    let (rule, nodes) = (Rule { exchanges: &[], ..rule_of(body).0 }, rule_of(body).1);
    let (stored, origin, count) = (body.block.stored_region(), body.block.origin(), body.block.stored());
    let (mut gaps, mut parts) =
        (cpu.zeros::<u32>(count)?, Parts::<Cpu> { roots: cpu.zeros(count)?, fates: cpu.zeros(count)? });
    let (gaps, fates) = (gaps.atomics(), parts.fates.atomics());
    let loaded = fold_rows(&cpu.pool, &nodes, Vec::new, |loaded: &mut Vec<usize>, row| {
        let (place, mut is_marked) = (stored.cell_at(row.start), false);
        rule.each_run(row.clone(), &mut |run, terms| {
            let is_linked = |axis: usize| terms.links[2 * axis] != 0.0;
            for axis in (0..3).filter(|&axis| is_linked(axis) && (place[axis] > origin[axis] || axis == 0)) {
                let other = run.start - rule.metric.steps[axis];
                if axis > 0 || run.start > row.start {
                    join(gaps, [run.start, other]);
                }
            }
            (run.start + 1..run.end).filter(|_| is_linked(0)).for_each(|node| join(gaps, [node, run.start]));
            // One node of each stretch that is linked along x is enough to mark its part.
            is_marked &= is_linked(0);
            loaded.extend((terms.load != 0.0 && !is_marked).then_some(run.start));
            is_marked |= terms.load != 0.0;
        });
    });
    loaded.concat().into_iter().for_each(|node| fates[root_of(gaps, node)].store(LOADED, Relaxed));
    write_rows(&cpu.pool, &nodes, &mut parts.roots, |_, first, roots| {
        roots.iter_mut().zip(first..).for_each(|(root, node)| *root = root_of(gaps, node) as u32);
        None
    });
    Ok(parts)
}

/// Union-find without locks. Each node keeps how far below it its parent lies, so zeros are roots.
fn root_of(gaps: &[AtomicU32], mut node: usize) -> usize {
    while let gap @ 1.. = gaps[node].load(Relaxed) {
        let further = gaps[node - gap as usize].load(Relaxed);
        if further > 0 {
            gaps[node].store(gap + further, Relaxed);
        }
        node -= (gap + further) as usize;
    }
    node
}

fn join(gaps: &[AtomicU32], mut pair: [usize; 2]) {
    loop {
        pair = pair.map(|node| root_of(gaps, node));
        let (later, gap) = (pair[0].max(pair[1]), pair[0].abs_diff(pair[1]) as u32);
        if gap == 0 || gaps[later].compare_exchange(0, gap, Relaxed, Relaxed).is_ok() {
            return;
        }
    }
}
