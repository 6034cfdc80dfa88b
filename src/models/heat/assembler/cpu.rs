//! The assembler's passes in the host's threads.

mod meter;
mod parts;
mod runs;

use std::collections::HashMap;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use xxhash_rust::xxh3::xxh3_128;

use self::runs::{add_run, no_sums, rule_of, total};
use super::*;
use crate::body::{Regions, UNPAINTED};
use crate::rule::{CUT, DROPPED, FATE_SHIFT, FIXED, SOURCE, stair_weight};
use crate::slab::{GRAIN, fold_rows, write_rows};
use crate::stencil::{LANES, LINKS, segments_in_row};
use halite_device::cpu::{Cpu, HostBuffer};

impl HasAssembler for Cpu {
    fn assembler<T: Real>(&self, _: usize) -> Result<Box<dyn Assembler<Self, T>>> {
        Ok(Box::new(self.clone()))
    }
}

/// Threads that only read a flag do not contend for it.
fn raise(flag: &AtomicU8) {
    if flag.load(Relaxed) == 0 {
        flag.store(1, Relaxed);
    }
}

impl<T: Real> Assembler<Cpu, T> for Cpu {
    fn paint(
        &self,
        canvas: &mut HostBuffer<u16>,
        stroke: &Stroke<'_, Cpu>,
        palette: &mut Palette<Cpu>,
    ) -> Result<()> {
        let (values, materials) = (&palette.values[..], &palette.materials[..]);
        let (labels_met, materials_met) = (palette.labels_met.atomics(), palette.materials_met.atomics());
        let (marks, Stroke { slab, is_blank, row_starts, spans, .. }) =
            (stroke.marks.map(|marks| &marks[..]), stroke);
        // Counted from 1, an unpainted cell is 0, and the later material is the larger.
        let cover = |cells: &mut [u16], material: u16| {
            cells
                .iter_mut()
                .for_each(|cell| *cell = cell.wrapping_add(1).max(material.wrapping_add(1)).wrapping_sub(1));
        };
        write_rows(&self.pool, slab, canvas, |row, _, cells| {
            if *is_blank {
                cells.fill(UNPAINTED);
            }
            let (marks, mut end) = (marks.map(|marks| &marks[row * cells.len()..][..cells.len()]), 0);
            while end < cells.len() {
                let (start, mark) = (end, marks.map_or(0.0, |marks| marks[end]));
                end = marks.map_or(cells.len(), |marks| {
                    end + 1 + marks[end + 1..].iter().take_while(|&&next| next == mark).count()
                });
                let label = values.partition_point(|&value| value < mark);
                if values.get(label) != Some(&mark) {
                    continue;
                }
                raise(&labels_met[label]);
                cover(&mut cells[start..end], materials[label]);
                for span in &spans[row_starts[row] as usize..row_starts[row + 1] as usize] {
                    let common = start.max(span.start as usize)..end.min(span.end as usize);
                    if span.label as usize == label && !common.is_empty() {
                        raise(&materials_met[span.material as usize]);
                        cover(&mut cells[common], span.material as u16);
                    }
                }
            }
            None
        });
        Ok(())
    }

    fn copy_where(
        &self,
        body: &Body<Cpu>,
        (slab, values): (Slab, &HostBuffer<f64>),
        wanted: &HostBuffer<u8>,
        above: f64,
        to: &mut HostBuffer<f64>,
    ) -> Result<Option<usize>> {
        let (rule, values, wanted) = (rule_of(body).0, &values[..], &wanted[..]);
        Ok(write_rows(&self.pool, &slab, to, |row, first, cells| {
            (0..cells.len()).filter(|x| wanted[rule.entry(first + x)] != 0).find(|&x| {
                cells[x] = values[row * slab.size[0] + x];
                !cells[x].is_finite() || cells[x] <= above
            })
        }))
    }

    fn count_cells(&self, body: &Body<Cpu>) -> Result<(Vec<u64>, Vec<ExactSum>)> {
        let (rule, cells) =
            (rule_of(body).0, Slab::new(&body.block.own_cells(), &body.block.stored_region()));
        let (entries, all_corners) = (rule.table.len(), rule.corners(0).count());
        let is_cut = rule.flags.iter().fold(0, |all, flags| all | flags) & CUT != 0;
        let varies = rule.varying[..=SOURCE].iter().any(|values| !values.is_empty());
        let start = || (vec![0; entries], no_sums(SOURCE + 1));
        let shares = fold_rows(&self.pool, &cells, start, |(corners, sums), row| {
            for cell in row.filter(|&cell| rule.is_solid(cell) && !rule.is_dropped(cell)) {
                let plain = || rule.corners(cell).filter(|&node| rule.flags[node] & CUT == 0).count();
                let (entry, count) = (rule.entry(cell), if is_cut { plain() } else { all_corners });
                corners[entry] += count as u64;
                for property in
                    (0..=SOURCE).take_while(|_| varies).filter(|&it| rule.table[entry].values[it].is_nan())
                {
                    sums[property].add(rule.varying[property][cell] * count as f64);
                }
            }
        });
        let corners = (0..entries).map(|entry| shares.iter().map(|share| share.0[entry]).sum()).collect();
        Ok((corners, total(SOURCE + 1, shares.into_iter().map(|share| share.1))))
    }

    fn list_nodes(&self, body: &Body<Cpu>, nodes: Slab, wanted: &Wanted<'_, Cpu>) -> Result<Vec<Around>> {
        let (rule, stored, grid) = (rule_of(body).0, body.block.stored_region(), body.block.grid);
        let (by_material, sides, all) = (&wanted.materials[..], wanted.sides, wanted.all);
        let is_on_side = |node: usize| {
            let place = stored.cell_at(node);
            (0..6).any(|side| {
                sides >> side & 1 == 1 && place[side / 2] as usize == side % 2 * (grid.shape[side / 2] - 1)
            })
        };
        let lists = fold_rows(&self.pool, &nodes, Vec::new, |list, row| {
            for first in row.clone().step_by(LANES) {
                let wants_inside =
                    rule.is_solid(first) && (all || by_material[rule.entry(first)] & NODES != 0);
                if first + LANES <= row.end && !wants_inside && rule.is_inside(first) {
                    continue;
                }
                for node in (first..row.end.min(first + LANES)).filter(|&node| rule.flags[node] & CUT == 0) {
                    let (mut materials, mut wants, mut solids) = ([0; 8], 0, 0);
                    for (material, &to) in materials.iter_mut().zip(rule.cells_around()) {
                        let cell = node.wrapping_add_signed(to);
                        *material = rule.materials[cell];
                        wants |= by_material[rule.entry(cell)];
                        solids += usize::from(rule.is_solid(cell));
                    }
                    let has_faces =
                        || solids < rule.cells_around().len() && (wants & FACES != 0 || is_on_side(node));
                    if rule.exists(node) && (all || wants & NODES != 0 || has_faces()) {
                        list.push(Around { node, materials });
                    }
                }
            }
        });
        Ok(lists.concat())
    }

    fn weigh_stairs(
        &self,
        body: &Body<Cpu>,
        (slab, canvas): (Slab, &HostBuffer<u16>),
        stairs: &[Stair],
    ) -> Result<Vec<f64>> {
        let (table, canvas, grid) = (&body.table[..], &canvas[..], body.block.grid);
        Ok(self.pool.map(stairs.len(), GRAIN / LANES, |n| {
            stair_weight(stairs[n].normal as usize, grid.dimensions, grid.spacing, |offset| {
                let index = |axis: usize| {
                    (stairs[n].cell[axis] as isize + offset[axis]).clamp(0, slab.size[axis] as isize - 1)
                        as usize
                };
                let material = canvas[slab.start + index(0) + index(1) * slab.row + index(2) * slab.plane];
                table.get(usize::from(material)).is_some_and(|properties| properties.values[0] != 0.0)
            })
        }))
    }

    fn terms_at(&self, body: &Body<Cpu>, nodes: &[usize]) -> Result<Vec<Terms>> {
        let rule = rule_of(body).0;
        Ok(self.pool.map(nodes.len(), GRAIN, |n| rule.inner_terms(nodes[n])))
    }

    fn find_parts(&self, body: &Body<Cpu>) -> Result<Parts<Cpu>> {
        parts::find(self, body)
    }

    fn settle(&self, body: &mut Body<Cpu>, parts: &Parts<Cpu>, may_drop: bool) -> Result<Option<usize>> {
        let ((rule, nodes), mut flags) = (rule_of(body), self.holding(&body.flags)?);
        let (roots, fates) = (&parts.roots[..], &parts.fates[..]);
        let fault = write_rows(&self.pool, &nodes, &mut flags, |_, first, flags| {
            let mut fault = None;
            for (x, flags) in flags.iter_mut().enumerate().filter(|(x, _)| rule.exists(first + x)) {
                let fate = fates[roots[first + x] as usize];
                fault = fault.or((fate & KEPT == 0 && (fate & LOADED != 0 || !may_drop)).then_some(x));
                *flags |= if fate & KEPT != 0 { fate >> FATE_SHIFT } else { DROPPED } << FATE_SHIFT;
            }
            fault
        });
        body.flags = flags;
        Ok(fault)
    }

    fn measure(&self, body: &Body<Cpu>, sor_inertia: Option<f64>) -> Result<Measures> {
        let (rule, nodes) = rule_of(body);
        let start = || Measures { nodes: 0, unknowns: 0, explicit_limit: f64::INFINITY, sums: no_sums(3) };
        let shares = fold_rows(&self.pool, &nodes, start, |found, row| {
            rule.each_run(row, &mut |run, terms| {
                let (exists, links) = (terms.volume != 0.0, &terms.links[..2 * rule.block.grid.dimensions]);
                found.nodes += u64::from(exists) * run.len() as u64;
                add_run(&mut found.sums[0], terms.volume, &run);
                if !exists || rule.flags[run.start] & FIXED != 0 {
                    return;
                }
                let diagonal = links.iter().fold(terms.sink, |sum, link| sum + link);
                found.unknowns += run.len() as u64;
                found.explicit_limit = found.explicit_limit.min(terms.capacity / diagonal);
                if let Some(inertia) = sor_inertia.map(|inertia| terms.capacity * inertia) {
                    let is_fixed =
                        |&link: &usize| rule.flags[rule.metric.neighbor(run.start, link)] & FIXED != 0;
                    let sink = (0..links.len())
                        .filter(is_fixed)
                        .fold(terms.sink + inertia, |sum, link| sum + links[link]);
                    add_run(&mut found.sums[1], sink, &run);
                    add_run(&mut found.sums[2], diagonal + inertia, &run);
                }
            });
        });
        Ok(Measures {
            nodes: shares.iter().map(|share| share.nodes).sum(),
            unknowns: shares.iter().map(|share| share.unknowns).sum(),
            explicit_limit: shares.iter().map(|share| share.explicit_limit).fold(f64::INFINITY, f64::min),
            sums: total(3, shares.into_iter().map(|share| share.sums)),
        })
    }

    fn share_bricks(&self, body: &Body<Cpu>) -> Result<Sharing<Cpu>> {
        let ((rule, nodes), in_row) = (rule_of(body), segments_in_row(&body.block));
        // With 128 bits, no two hashes are equal by chance.
        let mut hashes = self.zeros::<u128>(nodes.rows() * in_row)?;
        self.pool.for_chunks(&mut hashes, in_row, GRAIN / nodes.size[0], |row, hashes| {
            let mut last = None;
            for n in 0..in_row {
                let own = rule.nodes_of_segment(&nodes, row * in_row + n);
                let is_uniform = own.len() == LANES && rule.is_uniform(own.start);
                let kind = is_uniform.then(|| (rule.materials[own.start], rule.flags[own.start]));
                hashes[n] = match std::mem::replace(&mut last, kind) {
                    before if is_uniform && before == kind => hashes[n - 1],
                    _ => {
                        let mut brick = [[0.0; LANES]; LINKS + 7];
                        rule.set_brick(own, 0.0, &mut brick);
                        xxh3_128(bytemuck::cast_slice(&brick))
                    }
                };
            }
        });
        let (mut numbers, mut owners, mut index, mut segment) =
            (HashMap::new(), Vec::new(), self.zeros(hashes.len())?, 0);
        for run in hashes.chunk_by(|a, b| a == b) {
            let number = *numbers.entry(run[0]).or_insert_with(|| {
                owners.push(segment as u32);
                owners.len() as u32 - 1
            });
            index[segment..][..run.len()].fill(number);
            segment += run.len();
        }
        Ok(Sharing { index, owners: self.holding(&owners)?, count: owners.len() })
    }

    fn fill_bricks(
        &self,
        body: &Body<Cpu>,
        owners: &HostBuffer<u32>,
        columns: usize,
        offset: f64,
        bricks: &mut HostBuffer<T>,
    ) -> Result<()> {
        let ((rule, nodes), owners, length) = (rule_of(body), &owners[..], columns * LANES);
        self.pool.for_chunks(&mut bricks[..owners.len() * length], length, GRAIN / LANES, |number, to| {
            let mut brick = [[0.0; LANES]; LINKS + 7];
            rule.set_brick(rule.nodes_of_segment(&nodes, owners[number] as usize), offset, &mut brick);
            to.iter_mut().zip(brick.as_flattened()).for_each(|(to, &value)| *to = T::from_f64(value));
        });
        Ok(())
    }

    fn start(
        &self,
        body: &Body<Cpu>,
        (nodes, values): (Slab, Option<&HostBuffer<f64>>),
        held: Held,
        to: &mut HostBuffer<T>,
    ) -> Result<Option<usize>> {
        let (rule, values) = (rule_of(body).0, values.map(|values| &values[..]));
        Ok(write_rows(&self.pool, &nodes, to, |row, first, to| {
            (0..to.len()).find(|&x| {
                let (fate, exists) =
                    (usize::from(rule.flags[first + x] >> FATE_SHIFT), rule.exists(first + x));
                let given = values.filter(|_| fate == 0).map(|values| values[row * nodes.size[0] + x]);
                let value = given.unwrap_or(held.temperatures[fate]);
                to[x] = T::from_f64(if exists { value } else { f64::NAN });
                exists && !value.is_finite()
            })
        }))
    }
}
