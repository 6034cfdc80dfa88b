//! One thread's march through a tile.

mod ghosts;

use std::cell::RefCell;
use std::ops::Range;

use super::arrays::Tile;
use super::machine::{MAX_CHUNK, Machine, Widened};
use super::plan::{NUMBERS, Number, Plan};
use super::prefetch::Prefetcher;
use super::schedule::Routine;
use super::schedule::Task;
use crate::pass::{Array, Draw, DrawKind, Pass, Source, StageId};
use halite_device::Real;
use halite_device::cpu::simd::{Simd, widened};
use halite_grid::{Axis, Block, Boundary, X};
use halite_numerics::normal::normal_pair;
use halite_numerics::random::{philox, symmetric_uniform};

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
struct Line([u64; 8]);

/// A thread's working memory, which grows to fit the largest plan.
struct Scratch {
    memory: Vec<Line>,
    places: Vec<usize>,
    /// The global index of each column of a plane.
    columns: Vec<u64>,
    widened: Box<Widened>,
    prefetcher: Prefetcher,
}

thread_local! {
    static SCRATCH: RefCell<Scratch> = RefCell::new(Scratch {
        memory: Vec::new(),
        places: Vec::new(),
        columns: Vec::new(),
        widened: Box::new([[0.0; MAX_CHUNK]; 4]),
        prefetcher: Prefetcher::default(),
    });
}

/// What all tiles of a launch share.
pub struct March<'a, T> {
    pub pass: &'a Pass,
    pub plan: &'a Plan,
    pub block: &'a Block,
    pub simd: Simd,
    pub profiles: &'a [Vec<T>],
    pub scalars: &'a [T],
    pub seed: u64,
    pub step: u64,
    pub raise_peak: &'a dyn Fn(usize, u64),
}

/// Indices are the block's local ones: i along x, j across the rows of a plane, and k along the march.
struct Walker<'a, T> {
    march: &'a March<'a, T>,
    plan: &'a Plan,
    tile: Tile<'a, T>,
    machine: Machine<'a, T>,
    columns: &'a [u64],
}

impl<T: Real> March<'_, T> {
    pub fn run(&self, tile: Tile<'_, T>) {
        SCRATCH.with_borrow_mut(|Scratch { memory, places, columns, widened, prefetcher }| {
            let (plan, first) = (self.plan, tile.cells.start[X] - self.plan.rim[X] as isize);
            memory.resize(
                memory.len().max((plan.memory * size_of::<T>()).div_ceil(size_of::<Line>())),
                Line([0; 8]),
            );
            places.clone_from(&plan.places);
            columns.clear();
            if plan
                .tasks
                .iter()
                .any(|task| task.routine.as_ref().is_some_and(|routine| !routine.draws.is_empty()))
            {
                columns.extend((first..).take(plan.stride).map(|i| self.block.axes[X].global(i) as u64));
            }
            let machine = Machine {
                simd: self.simd,
                memory: bytemuck::cast_slice_mut(memory),
                places,
                widened,
                prefetcher,
            };
            Walker { march: self, plan, tile, machine, columns }.walk();
        });
    }
}

/// Whether the block has a wall at that end of an axis.
fn has_wall(axis: &Axis, side: usize) -> bool {
    axis.boundary == Boundary::Wall && axis.ends_lattice(side)
}

/// Where a cell is stored along an axis, unless it lies beyond a wall.
#[inline]
fn slot(axis: &Axis, index: isize) -> Option<usize> {
    match index {
        _ if (0..axis.cells).contains(&index) => Some((index + axis.halo) as usize),
        _ if has_wall(axis, usize::from(index > 0)) => None,
        _ if axis.halo > 0 => Some((index + axis.halo) as usize),
        // A division would take longer than the rest of a cell's work.
        _ if (-axis.cells..2 * axis.cells).contains(&index) => Some(axis.slot(index)),
        _ => Some(index.rem_euclid(axis.cells) as usize),
    }
}

impl<T: Real> Walker<'_, T> {
    /// The tile's cells along an axis, with a rim.
    fn range(&self, axis: usize, rim: [usize; 3]) -> Range<isize> {
        self.tile.cells.start[axis] - rim[axis] as isize..self.tile.cells.end[axis] + rim[axis] as isize
    }

    /// A cell's position in a plane.
    fn position(&self, i: isize, j: isize) -> usize {
        let [left, bottom] = [X, self.plan.axes[0]].map(|axis| self.range(axis, self.plan.rim).start);
        (j - bottom) as usize * self.plan.stride + (i - left) as usize
    }

    /// The positions from the start of a plane's first row to the last cell within a rim.
    fn positions(&self, rim: [usize; 3]) -> Range<usize> {
        let (left, rows) = (self.range(X, self.plan.rim).start, self.range(self.plan.axes[0], rim));
        self.position(left, rows.start)..self.position(self.range(X, rim).end, rows.end - 1)
    }

    fn profile(&self, profile: usize, index: isize) -> T {
        self.march.profiles[profile]
            [(index + self.plan.rim[self.march.pass.profiles[profile].axis] as isize) as usize]
    }

    fn walk(mut self) {
        let (plan, march) = (self.plan, self.plan.axes[1]);
        self.set_fixed_values();
        let run_in = plan.tasks.iter().map(|task| task.lead + task.rim[march]).max().unwrap_or(0);
        for tick in self.tile.cells.start[march] - run_in as isize..self.tile.cells.end[march] {
            if plan.prefetches {
                self.foresee(tick + 1);
            }
            for task in &plan.tasks {
                for &stage in &task.stages {
                    // The oldest plane becomes the newest.
                    let ring = &mut self.machine.places[plan.rings[stage].clone()];
                    let oldest = ring[ring.len() - 1];
                    ring.iter_mut().fold(oldest, |newer, place| std::mem::replace(place, newer));
                }
                let k = tick + task.lead as isize;
                if self.range(march, task.rim).contains(&k) {
                    self.perform(task, k);
                }
            }
        }
    }

    /// Lists the memory that a tick will read and write.
    fn foresee(&mut self, tick: isize) {
        let (pass, mut computed) = (self.march.pass, 0);
        self.machine.prefetcher.clear();
        for task in &self.plan.tasks {
            let k = tick + task.lead as isize;
            match task.stages.first().map(|&stage| pass.stages[stage].source) {
                Some(Source::Array(array)) => self.foresee_plane(array, task.rim, k),
                _ => computed += self.positions(task.rim).len(),
            }
            for &(array, _) in task.outputs.iter().filter_map(|output| pass.stores.get(output.0)) {
                self.foresee_plane(array, [0; 3], k);
            }
        }
        self.machine.prefetcher.spread_over(computed);
    }

    fn foresee_plane(&mut self, array: Array, rim: [usize; 3], k: isize) {
        if self.range(self.plan.axes[1], rim).contains(&k) {
            let (x, direct) = (&self.march.block.axes[X], self.stored_columns(rim));
            for j in self.range(self.plan.axes[0], rim) {
                let Some(first) = self.row_start(j, k).map(|row| row + (direct.start + x.halo) as usize)
                else {
                    continue;
                };
                self.machine.prefetcher.add(self.tile.addresses(array, first..first + direct.len()));
            }
        }
    }

    /// The numbers and the profiles that hold for the whole tile.
    fn set_fixed_values(&mut self) {
        let (plan, rows) = (self.plan, self.plan.axes[0]);
        for (value, number) in self.machine.memory[plan.places[NUMBERS]..].iter_mut().zip(&plan.numbers) {
            *value = match *number {
                Number::Constant(bits) => T::from_f64(f64::from_bits(bits)),
                Number::Scalar(scalar) => self.march.scalars[scalar],
                Number::Profile(_) => T::ZERO,
            };
        }
        for &(profile, place) in &plan.profiles {
            let (is_along_x, columns) =
                (self.march.pass.profiles[profile].axis == X, self.range(X, plan.rim));
            for j in self.range(rows, plan.rim) {
                for (index, i) in
                    (plan.places[place] + self.position(columns.start, j)..).zip(columns.clone())
                {
                    self.machine.memory[index] = self.profile(profile, if is_along_x { i } else { j });
                }
            }
        }
    }

    fn perform(&mut self, task: &Task, k: isize) {
        if let Some(routine) = &task.routine {
            routine.draws.iter().for_each(|&(draw, place)| self.draw(draw, place, task.rim, k));
            self.run(routine, self.positions(task.rim), k);
        } else {
            self.load(task.stages[0], k);
        }
        for &stage in &task.stages {
            if self.march.pass.stages[stage].depth != [0; 3] {
                self.set_ghosts(stage, k);
            }
        }
        if self.range(self.plan.axes[1], [0; 3]).contains(&k) {
            task.outputs.iter().for_each(|&(output, place)| self.put_out(output, place, k));
        }
    }

    fn run(&mut self, routine: &Routine, positions: Range<usize>, k: isize) {
        for &(number, profile) in &routine.profiles {
            self.machine.memory[self.plan.places[NUMBERS] + number] = self.profile(profile, k);
        }
        self.machine.run(&routine.program, positions);
    }

    /// The y and z of a row.
    fn row_at<I>(&self, j: I, k: I) -> [I; 2] {
        if self.plan.axes[0] < self.plan.axes[1] { [j, k] } else { [k, j] }
    }

    /// Where a row is stored in an array, unless it lies beyond a wall.
    #[inline]
    fn row_start(&self, j: isize, k: isize) -> Option<usize> {
        let ([x, y, z], [row, plane]) = (&self.march.block.axes, self.row_at(j, k));
        Some((slot(z, plane)? * y.stored() + slot(y, row)?) * x.stored())
    }

    /// The columns within a rim that an array holds side by side.
    fn stored_columns(&self, rim: [usize; 3]) -> Range<isize> {
        let (columns, stored) = (self.range(X, rim), self.march.block.axes[X].padded_range());
        columns.start.max(stored.start)..columns.end.min(stored.end)
    }

    /// Copies a plane of an array, but for what lies beyond walls.
    fn load(&mut self, stage: StageId, k: isize) {
        let (x, rim) = (&self.march.block.axes[X], self.march.pass.stages[stage].rim);
        let (columns, direct) = (self.range(X, rim), self.stored_columns(rim));
        for j in self.range(self.plan.axes[0], rim) {
            let Some(from) = self.row_start(j, k) else { continue };
            let to = self.machine.places[self.plan.rings[stage].start] + self.position(columns.start, j);
            let target = &mut self.machine.memory[to..][..columns.len()];
            let first = from + (direct.start + x.halo) as usize;
            target[(direct.start - columns.start) as usize..][..direct.len()]
                .copy_from_slice(self.tile.read(stage, first..first + direct.len()));
            for i in (columns.start..direct.start).chain(direct.end..columns.end) {
                if let Some(column) = slot(x, i) {
                    target[(i - columns.start) as usize] =
                        self.tile.read(stage, from + column..from + column + 1)[0];
                }
            }
        }
    }

    fn draw(&mut self, Draw { stream, later, kind }: Draw, place: usize, rim: [usize; 3], k: isize) {
        let (&March { block, seed, simd, .. }, [rows, march]) = (self.march, self.plan.axes);
        let (step, left) = (self.march.step.wrapping_add(later.into()), self.range(X, self.plan.rim).start);
        for j in self.range(rows, rim) {
            let [y, z] = self.row_at(block.axes[rows].global(j), block.axes[march].global(k));
            let (row, position) =
                (block.grid.cell_number([0, y, z]) + (u64::from(stream) << 56), self.position(left, j));
            let (first, second) = self.machine.memory.split_at_mut(self.plan.places[place + 1]);
            let values = first[self.plan.places[place] + position..]
                .iter_mut()
                .zip(&mut second[position..])
                .zip(self.columns);
            widened(
                simd,
                #[inline(always)]
                || match kind {
                    DrawKind::Uniform => {
                        for ((value, _), column) in values {
                            *value = T::from_f64(
                                (symmetric_uniform(philox::<10>(seed, step, row + column)) + 1.0) / 2.0,
                            );
                        }
                    }
                    DrawKind::Normal(number) => {
                        for ((first, second), column) in values {
                            let [a, b, c, d] = philox::<10>(seed, step, row + column);
                            let pair = if number == 0 { [a, b] } else { [c, d] };
                            let pair = normal_pair(pair[0], pair[1]);
                            (*first, *second) = (T::from_f32(pair[0]), T::from_f32(pair[1]));
                        }
                    }
                },
            );
        }
    }

    fn put_out(&mut self, output: usize, place: usize, k: isize) {
        let columns = self.range(X, [0; 3]);
        let mut peak = 0;
        for j in self.range(self.plan.axes[0], [0; 3]) {
            let [y, z] = self.row_at(j, k);
            let values = &self.machine.memory[self.plan.places[place] + self.position(columns.start, j)..]
                [..columns.len()];
            if self.march.pass.peaks.is_empty() {
                self.tile.row_mut(output, y, z).copy_from_slice(values);
            } else {
                peak = widened(
                    self.march.simd,
                    #[inline(always)]
                    || {
                        values.iter().fold(
                            peak,
                            #[inline(always)]
                            |peak, value| value.to_f64().abs().to_bits().max(peak),
                        )
                    },
                );
            }
        }
        if peak > 0 {
            (self.march.raise_peak)(output, peak);
        }
    }
}
