//! The assembler's passes in the host's threads. Where a segment's nodes are alike, they take them all at once.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU32};

use xxhash_rust::xxh3::xxh3_128;

use super::*;
use crate::body::{Regions, UNPAINTED};
use crate::rule::{CUT, DROPPED, EXPOSED, FATE_SHIFT, FIXED, IN_VOID, Rule, SOURCE, stair_weight};
use crate::stencil::{LANES, LINKS, segments_in_row};
use halite_device::cpu::{Cpu, HostBuffer, Pool};

/// The nodes that are worth a thread's while.
const GRAIN: usize = 1 << 12;

impl HasAssembler for Cpu {
    fn assembler<T: Real>(&self, _: usize) -> Result<Box<dyn Assembler<Self, T>>> {
        Ok(Box::new(self.clone()))
    }
}

/// With the block's own nodes.
fn rule_of(body: &Body<Cpu>) -> (Rule<'_>, Slab) {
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
    fn cells_around(&self) -> &[isize] {
        let dimensions = self.block.grid.dimensions;
        &self.metric.around[..if self.metric.on_nodes { 1 << dimensions } else { 2 * dimensions + 1 }]
    }

    /// Whether one material lies all around a segment.
    fn is_inside(&self, first: usize) -> bool {
        let materials = |&to: &isize| &self.materials[first.wrapping_add_signed(to)..][..LANES];
        self.cells_around().iter().all(|to| materials(to) == [self.materials[first]; LANES])
    }

    /// Whether a segment's nodes have the same terms, and their neighbors are linked as they are.
    fn is_uniform(&self, first: usize) -> bool {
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
    fn each_run(&self, nodes: Range<usize>, visit: &mut dyn FnMut(Range<usize>, &Terms)) {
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

    fn nodes_of_segment(&self, nodes: &Slab, segment: usize) -> Range<usize> {
        let in_row = segments_in_row(self.block);
        let (row, i) = (nodes.row_start(segment / in_row), segment % in_row * LANES);
        row + i..row + nodes.size[0].min(i + LANES)
    }

    /// Its columns must be 0 beforehand.
    fn set_brick(&self, nodes: Range<usize>, offset: f64, brick: &mut [[f64; LANES]]) {
        self.each_run(nodes.clone(), &mut |run, terms| {
            for (column, value) in brick.iter_mut().zip(self.columns(run.start, terms, offset)) {
                column[run.start - nodes.start..run.end - nodes.start].fill(value);
            }
        });
    }
}

/// What each thread has made of its share of a slab's rows, each given by its offsets, from what `start` gives it.
fn fold_rows<S: Send>(
    pool: &Pool,
    slab: &Slab,
    start: impl Fn() -> S + Sync,
    add: impl Fn(&mut S, Range<usize>) + Sync,
) -> Vec<S> {
    let idle = Mutex::new(Vec::new());
    let lock = || idle.lock().expect("a panic ends the job");
    pool.for_ranges(slab.rows(), GRAIN / slab.size[0].max(1), &|rows| {
        let taken = lock().pop();
        let mut state = taken.unwrap_or_else(&start);
        rows.map(|row| slab.row_start(row)).for_each(|first| add(&mut state, first..first + slab.size[0]));
        lock().push(state);
    });
    idle.into_inner().expect("a panic ends the job")
}

/// Runs `work(row, offset, values)` on each of a slab's rows in an array, and gives the first fault that it finds in one.
fn write_rows<V: Send>(
    pool: &Pool,
    slab: &Slab,
    values: &mut [V],
    work: impl Fn(usize, usize, &mut [V]) -> Option<usize> + Sync,
) -> Option<usize> {
    let last = slab.rows().checked_sub(1).filter(|_| slab.cells() > 0)?;
    let (span, height) = (slab.start..slab.row_start(last) + slab.size[0], slab.plane / slab.row);
    let faults = pool.map_chunks(&mut values[span], slab.row, GRAIN / slab.row, |n, values| {
        let row = (n % height < slab.size[1]).then_some(n / height * slab.size[1] + n % height)?;
        work(row, slab.row_start(row), &mut values[..slab.size[0]]).map(|x| row * slab.size[0] + x)
    });
    faults.into_iter().flatten().next()
}

fn no_sums(count: usize) -> Vec<ExactSum> {
    vec![ExactSum::default(); count]
}

fn total(count: usize, shares: impl Iterator<Item = Vec<ExactSum>>) -> Vec<ExactSum> {
    shares.fold(no_sums(count), |sums, share| {
        sums.into_iter().zip(share).map(|(sum, more)| sum.plus(more)).collect()
    })
}

/// The sum of a run's equal terms, as exact as if they were added one by one.
fn add_run(sum: &mut ExactSum, term: f64, run: &Range<usize>) {
    let (count, product) = (run.len() as f64, term * run.len() as f64);
    sum.add(product);
    if run.len() > 1 {
        sum.add(term.mul_add(count, -product));
    }
}

/// Threads that only read a flag do not contend for it.
fn raise(flag: &AtomicU8) {
    if flag.load(Relaxed) == 0 {
        flag.store(1, Relaxed);
    }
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
        let varies = rule.varying[..=SOURCE].iter().any(|values| !values.is_empty());
        let start = || (vec![0; entries], no_sums(SOURCE + 1));
        let shares = fold_rows(&self.pool, &cells, start, |(corners, sums), row| {
            for cell in row.filter(|&cell| rule.is_solid(cell)) {
                let plain = || rule.corners(cell).filter(|&node| rule.flags[node] & CUT == 0).count();
                let (entry, count) =
                    (rule.entry(cell), if rule.cut_rows.is_empty() { all_corners } else { plain() });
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
        let (rule, nodes) = (Rule { exchanges: &[], ..rule_of(body).0 }, rule_of(body).1);
        let (stored, origin, count) = (body.block.stored_region(), body.block.origin(), body.block.stored());
        let (mut gaps, mut parts) = (
            self.zeros::<u32>(count)?,
            Parts::<Cpu> { roots: self.zeros(count)?, fates: self.zeros(count)? },
        );
        let (gaps, fates) = (gaps.atomics(), parts.fates.atomics());
        let loaded = fold_rows(&self.pool, &nodes, Vec::new, |loaded: &mut Vec<usize>, row| {
            let (place, mut is_marked) = (stored.cell_at(row.start), false);
            rule.each_run(row.clone(), &mut |run, terms| {
                let is_linked = |axis: usize| terms.links[2 * axis] != 0.0;
                for axis in
                    (0..3).filter(|&axis| is_linked(axis) && (place[axis] > origin[axis] || axis == 0))
                {
                    let other = run.start - rule.metric.steps[axis];
                    if axis > 0 || run.start > row.start {
                        join(gaps, [run.start, other]);
                    }
                }
                (run.start + 1..run.end)
                    .filter(|_| is_linked(0))
                    .for_each(|node| join(gaps, [node, run.start]));
                // One node of each stretch that is linked along x is enough to mark its part.
                is_marked &= is_linked(0);
                loaded.extend((terms.load != 0.0 && !is_marked).then_some(run.start));
                is_marked |= terms.load != 0.0;
            });
        });
        loaded.concat().into_iter().for_each(|node| fates[root_of(gaps, node)].store(LOADED, Relaxed));
        write_rows(&self.pool, &nodes, &mut parts.roots, |_, first, roots| {
            roots.iter_mut().zip(first..).for_each(|(root, node)| *root = root_of(gaps, node) as u32);
            None
        });
        Ok(parts)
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

    fn cell_field(
        &self,
        body: &Body<Cpu>,
        field: CellField,
        state: &HostBuffer<T>,
        to: &mut HostBuffer<T>,
    ) -> Result<()> {
        let (rule, stored, state) = (rule_of(body).0, body.block.stored_region(), &state[..]);
        write_rows(&self.pool, &Slab::new(&body.block.own_cells(), &stored), to, |_, first, to| {
            let [x, y, z] = stored.cell_at(first);
            for ((to, cell), x) in to.iter_mut().zip(first..).zip(x..) {
                *to = T::from_f64(match field {
                    CellField::Flux(axis) => rule.flux(cell, [x, y, z], axis, |node| {
                        state[node].to_f64() - state[node + rule.metric.steps[axis]].to_f64()
                            + rule.metric.fall[axis]
                    }),
                    _ if rule.materials[cell] == UNPAINTED
                        || (rule.is_solid(cell) && rule.is_dropped(cell)) =>
                    {
                        -1.0
                    }
                    _ => rule.materials[cell].into(),
                });
            }
            None
        });
        Ok(())
    }

    fn integrate(&self, body: &Body<Cpu>, state: &HostBuffer<T>, wants_links: bool) -> Result<Vec<ExactSum>> {
        let ((rule, nodes), state) = (rule_of(body), &state[..]);
        let axes = if wants_links { body.block.grid.dimensions } else { 0 };
        let shares = fold_rows(
            &self.pool,
            &nodes,
            || no_sums(5),
            |sums, row| {
                rule.each_run(row, &mut |run, terms| {
                    for node in run.filter(|_| terms.volume != 0.0) {
                        let value = state[node].to_f64();
                        sums[0].add(terms.volume * value);
                        for axis in 0..axes {
                            let fall = value - state[node + rule.metric.steps[axis]].to_f64()
                                + rule.metric.fall[axis];
                            sums[1].add(terms.links[2 * axis + 1] * fall * fall);
                            sums[2 + axis].add(terms.links[2 * axis + 1] * fall);
                        }
                    }
                });
            },
        );
        Ok(total(5, shares.into_iter()))
    }

    fn extremes(&self, body: &Body<Cpu>, state: &HostBuffer<T>) -> Result<Extremes> {
        let ((rule, nodes), state) = (rule_of(body), &state[..]);
        let shares = fold_rows(
            &self.pool,
            &nodes,
            || NO_VALUES,
            |range, row| {
                for (node, value) in row.clone().zip(&state[row]).map(|(node, value)| (node, value.to_f64()))
                {
                    if (value < range[0] || value > range[1])
                        && rule.flags[node] & IN_VOID == 0
                        && rule.exists(node)
                    {
                        *range = widened(*range, [value; 2]);
                    }
                }
            },
        );
        Ok(shares.into_iter().fold(NO_VALUES, widened))
    }

    fn flows(
        &self,
        exchanges: &HostBuffer<Exchange>,
        timed: Option<&HostBuffer<f64>>,
        (values, offset): (&HostBuffer<T>, f64),
        boundaries: usize,
    ) -> Result<(Vec<ExactSum>, Vec<Extremes>)> {
        let (exchanges, timed, values) = (&exchanges[..], timed.map(|timed| &timed[..]), &values[..]);
        let list = Slab { start: 0, row: GRAIN, plane: 0, size: [GRAIN, exchanges.len().div_ceil(GRAIN), 1] };
        let start = || (no_sums(boundaries), vec![NO_VALUES; boundaries]);
        let shares = fold_rows(&self.pool, &list, start, |(sums, ranges), row| {
            for n in row.start..row.end.min(exchanges.len()) {
                let Exchange { node, boundary, film, load, resistance } = exchanges[n];
                let value = values[node].to_f64();
                let inflow = (load - film * offset) - film * value + timed.map_or(0.0, |timed| timed[n]);
                sums[boundary].add(inflow);
                ranges[boundary] = widened(ranges[boundary], [value + resistance * inflow; 2]);
            }
        });
        let ranges =
            (0..boundaries).map(|n| shares.iter().map(|share| share.1[n]).fold(NO_VALUES, widened)).collect();
        Ok((total(boundaries, shares.into_iter().map(|share| share.0)), ranges))
    }
}
