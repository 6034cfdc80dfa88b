//! A checked case, and the block and the memory that it gives each rank.

use std::array::from_fn;
use std::rc::Rc;

use crate::cuda::SCRATCH_BYTES;
use crate::kernels::MAX_SCALARS;
use crate::lowering::Lowering;
use crate::outputs::Outputs;
use crate::pass::Bank;
use crate::schemes::Scheme;
use crate::system::{KEYS, System};
use crate::timing::Timing;
use halite_base::Result;
use halite_case::{Limit, Section, tables};
use halite_domains::{self as domains, Domains, Mask};
use halite_grid::{Block, Boundary, Grid, Precision, Split};
use halite_model::{Model, Needs, Outline};

const MAX_STEPS_PER_PASS: usize = 16;
/// By the number of axes: how deep halos may grow for the sake of fewer passes.
const MAX_FUSED_RIMS: [usize; 3] = [16, 16, 8];
/// Likewise, the widest rim for which a Runge–Kutta step is always one pass.
const MAX_UNSPLIT_RIMS: [usize; 3] = [8, 8, 2];

pub struct Case {
    pub system: System,
    pub timing: Timing,
    pub outputs: Outputs,
    pub outline: Outline,
    /// Of one whole step in one pass.
    step_rim: usize,
    step_scalars: usize,
}

#[derive(Clone)]
pub struct Equations(pub Rc<Case>);

pub fn read(root: &mut Section<'_>, precision: Precision) -> Result<Box<dyn Model>> {
    let (grid, origin) = read_grid(root)?;
    let (system, mut warnings) = (System::read(root, grid, origin)?, Vec::new());
    let timing = Timing::read(root, &system, &mut warnings)?;
    let outputs = Outputs::of(&system);
    let state = outputs.state(&system, origin, precision);
    let (output, contents) = outputs.choose(root, &system, &state)?;
    warnings.extend(
        system.particles.iter().filter_map(|(.., settings)| Domains::memory_warning(&contents, settings)),
    );
    let length = timing.length();
    system.curves.iter().try_for_each(|curve| curve.check_covers(length.time.unwrap_or(0.0)))?;

    // The shape of a pass does not depend on the length of its step.
    let step = Lowering { system: &system, scheme: timing.scheme, dt: Case::ANY_DT }.steps(1, 1.0, true).pass;
    if step.scalars > MAX_SCALARS {
        let cause = format!(
            "a step may use at most {MAX_SCALARS} values that vary in time, and this has {}; join some",
            step.scalars
        );
        return Err(root.table("equations", &KEYS)?.refuse("parameters", cause));
    }
    let reach = system.symbols.reach(&system.right_sides());
    let limits = [("reach".into(), grid.used(&reach).into())].into_iter().collect();
    let outline = Outline { length, output, contents, state, halo: 1, limits, warnings };
    let mut case =
        Case { system, timing, outputs, outline, step_rim: widest(step.rim()), step_scalars: step.scalars };
    case.outline.halo = case.halo(usize::from(!case.may_split_steps()));
    Ok(Box::new(Equations(case.into())))
}

fn read_grid(root: &mut Section<'_>) -> Result<(Grid, [f64; 3])> {
    let table = &mut root.table("grid", &["shape", "spacing", "size", "origin"])?;
    if !(table.has("spacing") || table.has("size")) {
        table.record("spacing", 1.0);
    }
    let grid = tables::sized_cells_along(table, 1..=3)?;
    let origin = tables::per_axis_within(table, "origin", grid.dimensions, Limit::Any)?.unwrap_or_default();
    Ok((grid, from_fn(|axis| origin.get(axis).copied().unwrap_or(0.0))))
}

fn widest(triple: [usize; 3]) -> usize {
    triple.into_iter().fold(0, usize::max)
}

impl Case {
    /// Stands in for a step that is not known yet. It is no factor that lowering would leave out.
    pub const ANY_DT: f64 = 0.123;

    pub fn lowering(&self, dt: f64) -> Lowering<'_> {
        Lowering { system: &self.system, scheme: self.timing.scheme, dt }
    }

    pub fn precision(&self) -> Precision {
        self.outline.state.precision
    }

    /// Whether a backend may take each substep in a pass of its own, which needs two more copies of the fields.
    pub fn may_split_steps(&self) -> bool {
        self.timing.scheme.substeps().len() > 1
            && self.step_rim > MAX_UNSPLIT_RIMS[self.system.grid.dimensions - 1]
    }

    /// The most steps that a pass may take. A halo holds cells of the nearest blocks alone.
    pub fn most_steps_per_pass(&self, split: &Split) -> usize {
        let thicknesses = (0..3)
            .filter(|&axis| split.parts[axis] > 1)
            .map(|axis| split.grid.shape[axis] / split.parts[axis]);
        let rim = thicknesses.fold(MAX_FUSED_RIMS[split.grid.dimensions - 1], usize::min);
        let most =
            (rim / self.step_rim.max(1)).min(MAX_SCALARS / self.step_scalars.max(1)).min(MAX_STEPS_PER_PASS);
        most.max(usize::from(!self.may_split_steps()))
    }

    /// For passes of so many steps, or with 0 of one substep.
    pub fn halo(&self, steps_per_pass: usize) -> usize {
        let substep = widest(self.system.symbols.reach(&self.system.right_sides()));
        (steps_per_pass * self.step_rim).max(substep).max(widest(self.system.reach_of_analyses())).max(1)
    }

    pub fn block(
        &self,
        split: &Split,
        rank: usize,
        self_exchange: [bool; 3],
        steps_per_pass: usize,
    ) -> Block {
        let boundaries = from_fn(|axis| match (self.system.walls[axis], self_exchange[axis]) {
            (true, _) => Boundary::Wall,
            (_, true) => Boundary::PeriodicByMessage,
            _ => Boundary::Periodic,
        });
        Block::new(split, rank, boundaries, self.halo(steps_per_pass))
    }

    /// How many arrays a bank holds.
    pub fn arrays_in(&self, bank: Bank, steps_per_pass: usize) -> usize {
        let is_needed = match (bank, self.timing.scheme) {
            (Bank::Coefficients, _) => return self.system.coefficients.len(),
            (Bank::Current | Bank::Next, _) | (Bank::Other, Scheme::Leapfrog) => true,
            (Bank::NextOther, Scheme::Leapfrog) => steps_per_pass > 1,
            (Bank::Other | Bank::NextOther, _) => steps_per_pass == 0,
            (Bank::Halved, scheme) => !matches!(scheme, Scheme::Leapfrog | Scheme::Map),
        };
        usize::from(is_needed) * self.system.fields.len()
    }

    /// Whichever way the backend takes its steps.
    pub fn memory(&self, split: &Split) -> Needs {
        let (most, bytes) = (self.most_steps_per_pass(split), self.precision().bytes());
        let block = self.block(split, 0, [false; 3], most);
        let arrays = |steps| Bank::ALL.map(|bank| self.arrays_in(bank, steps)).into_iter().sum::<usize>();
        let arrays = arrays(most).max(arrays(usize::from(!self.may_split_steps())));
        let mask =
            if domains::outputs::has_any(&self.outline.contents) { Mask::bytes(&block.local()) } else { 0 };
        let fields = arrays * block.stored() * bytes;
        let exchanged = self.system.fields.len() + self.system.coefficients.len();
        Needs {
            fields: (fields + mask + SCRATCH_BYTES.min(fields)) as u64,
            messages: (2 * exchanged * (block.stored() - block.local().cells()) * bytes) as u64,
        }
    }
}
