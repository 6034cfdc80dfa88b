//! Chooses among the ways to march. Only the compiler can tell what a shape spills, so the likely best is compiled,
//! and what that shows corrects the estimates of the others.

use super::cost::{Estimate, Estimator};
use super::march::{self, MarchKernel};
use super::schedule::Schedule;
use super::shape::Shape;
use halite_base::Result;
use halite_device::Real;
use halite_device::cuda::Cuda;

/// Each takes about a second to compile. Usually the first will do.
const MOST_TRIES: usize = 3;
const WORTHWHILE_GAIN: f64 = 1.04;

pub struct Choice<T: Real> {
    /// Which of the schedules.
    pub place: usize,
    pub estimate: Estimate,
    pub kernel: MarchKernel<T>,
}

/// `HALITE_TILES` may give a shape's first few numbers. Where no such shape fits, as with `none`, kernels are plain.
fn is_allowed(Shape { cells, rows, warps, blocks, ahead, unroll, .. }: Shape, wanted: &str) -> bool {
    let mut pairs = wanted.split_terminator(',').zip([cells, rows, warps, blocks, ahead, unroll]);
    pairs.all(|(wanted, number)| wanted.trim().parse() == Ok(number))
}

/// The schedule and the shape that take the fewest cycles for a step, if any can be marched.
pub fn choose<T: Real>(
    cuda: &Cuda,
    estimator: &Estimator<'_>,
    schedules: &[Schedule<'_>],
) -> Result<Option<Choice<T>>> {
    let (wanted, mut untried) = (std::env::var("HALITE_TILES").unwrap_or_default(), Vec::new());
    for (place, schedule) in schedules.iter().enumerate() {
        let allowed = estimator.estimates(schedule).into_iter().filter(|it| is_allowed(it.shape, &wanted));
        untried.extend(allowed.map(|estimate| (place, estimate)));
    }
    let (mut best, mut least_cycles, mut crowding) = (None, f64::INFINITY, 1.0);
    for _ in 0..MOST_TRIES {
        let likely = untried.iter().map(|(_, it)| it.cycles_of_step(it.likely_spill(crowding))).enumerate();
        let Some((next, likely_cycles)) = likely.min_by(|a, b| a.1.total_cmp(&b.1)) else { break };
        if likely_cycles * WORTHWHILE_GAIN > least_cycles {
            break;
        }
        let (place, estimate) = untried.swap_remove(next);
        let kernel = march::compile(cuda, &schedules[place], estimate.shape)?;
        let [registers, spilled] = kernel.registers()?;
        let (steps, shape) = (schedules[place].pass.steps, estimate.shape);
        log::debug!(
            "a march of {steps} steps in {shape:?} takes {registers} registers, and spills {spilled} bytes"
        );
        crowding = estimate.crowding(spilled as f64).max(crowding);
        if estimate.cycles_of_step(spilled as f64) < least_cycles {
            least_cycles = estimate.cycles_of_step(spilled as f64);
            best = Some(Choice { place, estimate, kernel });
        }
    }
    Ok(best)
}
