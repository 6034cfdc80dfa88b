//! What the schedules give for a step, the limits on that, and the sub-steps that deep domains need.

use crate::flow::Advection;
use crate::params::{MAX_SUBSTEPS, Params};
use crate::schedule::Schedule;
use halite_base::Result;
use halite_case::Section;

const MAX_COURANT: f64 = 0.6;
/// Beyond this, centered advection amplifies waves enough to change the morphology.
const MAX_SAFE_CENTERED_COURANT: f64 = 0.1;
const MAX_STIFFNESS: f64 = 2.0;
/// A ramp that ends at zero may miss it by rounding.
const LEAST_ROUNDED_ZERO: f64 = -1e-15;
/// The steps at which schedules are checked before a run.
const CHECKED_STEPS: u64 = 10_000;

/// What a step needs, or why the run cannot take it.
pub type Allowed<T> = std::result::Result<T, String>;

/// The values that hold for one step, and for the frame before it.
pub struct Conditions {
    /// In each cell along its axis, or one value.
    pub tau: Vec<f64>,
    pub noise: f64,
    pub electric_strength: f64,
    /// Of the fastest row in the whole step. The last frame has no step after it, and so 0.
    pub courant: f64,
}

/// How close the steps come to the scheme's limits.
#[derive(Clone, Copy, Debug, Default)]
pub struct Margins {
    pub stiffness: f64,
    pub courant: f64,
    /// The most that a step takes. Affinities that must be sampled may add to them.
    pub substeps: u32,
}

impl Margins {
    /// The limit that is broken, and a dt that passes.
    fn breach(&self, params: &Params) -> Option<String> {
        let (Self { stiffness, courant, .. }, dt) = (*self, params.clock.dt);
        let cause = if stiffness >= MAX_STIFFNESS || stiffness.is_nan() {
            format!(
                "the scheme is unstable, as dt*(Q(dQ - tau_e) + b + 4*electric_strength) is {stiffness:.4}, not below 2"
            )
        } else if courant > MAX_COURANT && params.flow.follows_formula() {
            // No dt helps a jump.
            return Some(format!(
                "shear_strain changes too fast, as the largest Courant number is {courant:.4}, above {MAX_COURANT}; \
                 spread that change over {} times as many steps, as a ramp if it is a jump",
                (courant / MAX_COURANT).ceil()
            ));
        } else if courant > MAX_COURANT {
            format!(
                "the flow is too fast, as the largest Courant number is {courant:.4}, above {MAX_COURANT}"
            )
        } else {
            return None;
        };
        // Two digits round by at most a twentieth, which the margin covers.
        let passing = 0.94 * dt / (stiffness / MAX_STIFFNESS).max(courant / MAX_COURANT);
        Some(match format!("{passing:.1e}").parse::<f64>() {
            Ok(passing) if passing > 0.0 => format!("{cause}; dt = {passing:?} passes"),
            _ => format!("{cause}; the coefficients are too large for any dt"),
        })
    }
}

impl Conditions {
    fn at(params: &Params, step: u64, is_taken: bool) -> Self {
        let time = params.clock.moment(step).time;
        let strength = |schedule: &Schedule| match schedule.at(time) {
            LEAST_ROUNDED_ZERO..0.0 => 0.0,
            value => value,
        };
        Self {
            tau: params.tau.line_at(&params.grid, time),
            noise: strength(&params.noise),
            electric_strength: strength(&params.electric_strength),
            courant: if is_taken { params.flow.max_courant(step) } else { 0.0 },
        }
    }

    pub fn checked(params: &Params, step: u64) -> Allowed<Self> {
        let conditions = Self::at(params, step, step < params.clock.steps);
        if let Some((key, cause)) = conditions.unusable(params, step) {
            return Err(format!("copolymer.{key} {cause}"));
        }
        match conditions.margins(params).breach(params) {
            Some(cause) => Err(format!("at step {step} {cause}")),
            None => Ok(conditions),
        }
    }

    /// A key whose value is out of its range, and what is wrong with it.
    fn unusable(&self, params: &Params, step: u64) -> Option<(&'static str, String)> {
        let tau = self.tau.iter().copied().find(|tau| !tau.is_finite()).unwrap_or(0.0);
        let values = [
            ("tau", tau, f64::MIN),
            ("noise", self.noise, 0.0),
            ("electric_strength", self.electric_strength, 0.0),
            ("shear_strain", self.courant, 0.0),
        ];
        let (key, value, least) =
            values.into_iter().find(|&(_, value, least)| !(least..=f64::MAX).contains(&value))?;
        let range = if least < 0.0 || key == "shear_strain" {
            "finite"
        } else {
            "finite and 0 or more, as with max(0, ...)"
        };
        let time = params.clock.moment(step).time;
        Some((key, format!("is {value} in step {step}, at t = {time}; give a formula that stays {range}")))
    }

    /// The least and the greatest τe.
    fn effective_taus(&self, params: &Params) -> [f64; 2] {
        let range =
            self.tau.iter().fold([f64::MAX, f64::MIN], |[low, high], &tau| [low.min(tau), high.max(tau)]);
        range.map(|tau| params.melt.effective_tau(tau))
    }

    /// The damping of the shortest wave in a whole step, where the potential has the slope −`curvature`. From 2
    /// on, that wave grows instead.
    fn damping(&self, params: &Params, curvature: f64) -> f64 {
        let largest_eigenvalue = if params.grid.dimensions == 3 { 1.2 } else { 4.0 / 3.0 };
        let diffusive = largest_eigenvalue * (params.melt.d * largest_eigenvalue + curvature);
        params.clock.dt * (diffusive + params.melt.b + 4.0 * self.electric_strength)
    }

    fn margins(&self, params: &Params) -> Margins {
        Margins {
            stiffness: self.damping(params, -self.effective_taus(params)[0]),
            courant: self.courant,
            substeps: 1,
        }
    }

    /// Those that the case fixes, or else those that the rule gives.
    pub fn substeps(&self, params: &Params, affinities: [f64; 2], step: u64) -> Allowed<u32> {
        match params.substeps.map_or_else(|| self.needed_substeps(params, affinities), f64::from) {
            count if count <= f64::from(MAX_SUBSTEPS) => Ok(count as u32),
            count => Err(format!(
                "step {step} would need {count} sub-steps, and the most is {MAX_SUBSTEPS}; lower run.dt, tau or the affinities"
            )),
        }
    }

    /// How many sub-steps keep the deepest domains from flipping, where the affinity lies within `affinities`.
    ///
    /// The constants were fitted to random cases; `docs/copolymer.md` states the rule.
    fn needed_substeps(&self, params: &Params, affinities: [f64; 2]) -> f64 {
        let (melt, u, v) = (&params.melt, params.melt.u, params.melt.effective_v());
        let curvature = |tau: f64, h: f64| {
            let depth = tau + v * v / (3.0 * u) - h / 2.0;
            let plateau = largest_root(depth / u, (h * (melt.f - v / (6.0 * u)) / u).abs());
            (h / 2.0 - tau).max(1.1 * (3.0 * u * plateau * plateau - depth) - 3.0 * (melt.d * melt.b).sqrt())
        };
        let pairings = self
            .effective_taus(params)
            .map(|tau| [0.0, affinities[0], affinities[1]].map(|h| curvature(tau, h)));
        let damping = self.damping(params, pairings.into_iter().flatten().fold(f64::MIN, f64::max));
        if damping < MAX_STIFFNESS { 1.0 } else { (0.6 * damping).ceil() }
    }
}

/// The largest root of r³ − p r − q, for q ≥ 0. Newton's method falls to it from above.
fn largest_root(p: f64, q: f64) -> f64 {
    let mut root = p.max(0.0).sqrt() + libm::cbrt(q);
    while let next = root - (root * (root * root - p) - q) / (3.0 * root * root - p)
        && next < root
    {
        root = next;
    }
    root
}

/// Refuses a case that breaks a limit at any of the steps that are checked beforehand.
pub fn check(params: &Params, root: &mut Section<'_>, warnings: &mut Vec<String>) -> Result<Margins> {
    let (flow, steps) = (&params.flow, params.clock.steps);
    let count = if params.varies_in_time() { steps.min(CHECKED_STEPS) } else { 0 };
    let checked = |n: u64| (u128::from(n) * u128::from(steps) / u128::from(count)) as u64;
    let spread = (0..count).map(|n| (checked(n), true));
    // Steady and oscillating flows are fastest as they start or half a period later, even if the run ends before.
    let half_period = flow.oscillation().map_or(0, |oscillation| oscillation.steps / 2);
    let fastest = [0, half_period].map(|later| flow.first_step.saturating_add(later));

    let affinities = params.plain_affinities();
    let mut worst = Margins { stiffness: f64::MIN, courant: 0.0, substeps: 1 };
    for (step, is_taken) in spread.chain([(if count > 0 { steps } else { 0 }, false)]) {
        let conditions = Conditions::at(params, step, is_taken);
        if let Some((key, cause)) = conditions.unusable(params, step) {
            return Err(crate::params::melt_table(root)?.refuse(key, cause));
        }
        match conditions.substeps(params, affinities, step) {
            Ok(substeps) => worst.substeps = worst.substeps.max(substeps),
            Err(cause) => return Err(crate::params::run_table(root)?.refuse("dt", cause)),
        }
        let Margins { stiffness, courant, .. } = conditions.margins(params);
        worst.stiffness = if stiffness.is_nan() { f64::INFINITY } else { worst.stiffness.max(stiffness) };
        worst.courant = worst.courant.max(courant);
    }
    let between =
        (0..count).filter(|_| flow.follows_formula()).map(|n| flow.fast_step(checked(n)..checked(n + 1)));
    worst.courant = between.chain(fastest).map(|step| flow.max_courant(step)).fold(worst.courant, f64::max);
    if let Some(cause) = worst.breach(params) {
        return Err(crate::params::run_table(root)?.refuse("dt", cause));
    }
    if flow.advection == Some(Advection::Centered) && worst.courant > MAX_SAFE_CENTERED_COURANT {
        warnings.push(format!(
            "centered advection amplifies waves at a Courant number of {:.3}, above \
             {MAX_SAFE_CENTERED_COURANT}; use advection = \"quartic\", or a smaller dt",
            worst.courant
        ));
    }
    Ok(worst)
}
