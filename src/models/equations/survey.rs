//! Looking over the lattice: for unusable values, and at the start for the longest stable step.

use crate::case::Case;
use crate::lattice::{Lattice, Ready, Start};
use crate::lowering::{Finding, Terms};
use crate::schemes::Scheme;
use crate::symbols::kinds;
use halite_base::Result;
use halite_base::text::rounded;
use halite_case::formula::Variables;
use halite_device::Real;
use halite_model::Backend;

pub struct Survey<B: Backend, T: Real> {
    ready: Ready<B, T>,
    findings: Vec<Finding>,
    /// What the bounds on the Jacobian depend on.
    variables: Variables,
}

/// A survey's peaks, each with what it means.
pub struct Findings(Vec<(Finding, f64)>);

impl<B: Backend, T: Real> Survey<B, T> {
    /// Collective.
    pub fn new(lattice: &mut Lattice<B, T>, is_start: bool) -> Result<Self> {
        let (lowered, findings, variables) = lattice.case.lowering(Case::ANY_DT).survey(is_start);
        lattice.make_room_for_peaks(findings.len())?;
        Ok(Self { ready: lattice.comm.agree(lattice.prepare(lowered))?, findings, variables })
    }

    /// Whether the limit changes with t.
    pub fn depends_on_time(&self) -> bool {
        self.variables & kinds::TIME != 0
    }

    /// Whether it changes with the fields.
    pub fn depends_on_fields(&self) -> bool {
        self.variables & kinds::FIELDS != 0
    }

    /// Collective.
    pub fn take(&mut self, lattice: &mut Lattice<B, T>, now: Start) -> Result<Findings> {
        let outcome = lattice.run(&mut self.ready, now, 0);
        lattice.comm.or_abort(outcome)?;
        Ok(Findings(self.findings.iter().copied().zip(lattice.take_peaks(self.findings.len())?).collect()))
    }
}

impl Findings {
    /// The first field that is not finite.
    pub fn diverged_field(&self) -> Option<usize> {
        self.0.iter().find_map(|&(finding, peak)| match finding {
            Finding::Field(field) if !peak.is_finite() => Some(field),
            _ => None,
        })
    }

    /// What is wrong with the first value of the case that cannot be used.
    pub fn fault(&self, case: &Case) -> Option<String> {
        let (system, precision) = (&case.system, case.precision().name());
        self.0.iter().find_map(|&(finding, peak)| {
            let key = match finding {
                Finding::Shortfall(index) if peak != 0.0 && !peak.is_nan() => {
                    let key = &system.must_not_be_negative[index].0;
                    return Some(format!("{key} falls to {}; keep it at 0 or more", rounded(-peak, 3)));
                }
                _ if peak.is_finite() => return None,
                Finding::Shortfall(index) => system.must_not_be_negative[index].0.clone(),
                Finding::Coefficient(index) => system.must_be_finite[index].0.clone(),
                Finding::Field(field) => format!("equations.fields.{}.initial", system.fields[field].name),
                Finding::InitialRate(field) => {
                    format!("equations.fields.{}.initial_rate", system.fields[field].name)
                }
                Finding::RightSide(_) | Finding::Sensitivity { .. } => return None,
            };
            let value = if peak.is_nan() { "not a number" } else { "infinite" };
            Some(format!(
                "{key} is {value} in some cells; give every cell a value that is finite in {precision}"
            ))
        })
    }

    /// What is wrong with the first right side that is not finite.
    pub fn fault_of_right_side(&self, case: &Case) -> Option<String> {
        let field = self.0.iter().find_map(|&(finding, peak)| match finding {
            Finding::RightSide(field) if !peak.is_finite() => Some(case.system.fields[field].name),
            _ => None,
        })?;
        let key = if case.timing.scheme == Scheme::Leapfrog { "acceleration" } else { "rate" };
        Some(format!(
            "equations.fields.{field}.{key} is not finite at the start; look for a division by 0, or a root or a \
             logarithm of a negative number, or change the starting values"
        ))
    }

    /// How strongly some `terms` of each right side depend on each field.
    pub fn bounds(&self, case: &Case, terms: Terms) -> Vec<Vec<f64>> {
        let fields = case.system.fields.len();
        let mut bounds = vec![vec![0.0; fields]; fields];
        for &(finding, peak) in &self.0 {
            if let Finding::Sensitivity { of, to, terms: own } = finding
                && own == terms
            {
                bounds[of][to] = peak;
            }
        }
        bounds
    }

    /// The longest step that is sure to be stable for some `terms`, if there is one.
    pub fn step_limit(&self, case: &Case, terms: Terms) -> Option<f64> {
        let bounds = self.bounds(case, terms);
        if !bounds.iter().flatten().all(|bound| bound.is_finite()) {
            return None;
        }
        Some(case.timing.scheme.step_limit(spectral_radius(bounds))).filter(|limit| limit.is_normal())
    }
}

/// Of a matrix with no negative entry. It is the limit of ‖Mⁿ‖^(1/n) (Gelfand 1941), and n doubles in each round.
fn spectral_radius(mut matrix: Vec<Vec<f64>>) -> f64 {
    let (size, mut radius) = (matrix.len(), 1.0);
    for round in 0..64 {
        let norm = matrix.iter().flatten().copied().fold(0.0, f64::max);
        if norm == 0.0 {
            // A nilpotent matrix has vanished by the power of its size. Later, entries only underflow.
            return if round < 7 { 0.0 } else { radius };
        }
        radius *= libm::pow(norm, libm::ldexp(1.0, -round));
        let entry = |i: usize, j: usize| (0..size).map(|k| matrix[i][k] / norm * (matrix[k][j] / norm)).sum();
        matrix = (0..size).map(|i| (0..size).map(|j| entry(i, j)).collect()).collect();
    }
    radius
}
