//! How a load or a temperature depends on t, and the times at which a step reads it.

use halite_base::Result;
use halite_case::{Formula, Point, TimeFunction};

/// Times that differ by less than this share of dt count as the same.
pub const SAME_TIME: f64 = 1e-6;
/// A value beside a jump is read this share of `SAME_TIME` away, where rounding cannot put it on the other side.
const BESIDE: f64 = 1e-3;
/// The two Gauss points lie 1/√12 of an interval from its middle.
const GAUSS: f64 = 0.288_675_134_594_812_9;

#[derive(Clone, Debug)]
pub enum Timing {
    /// A formula in x, y and z, if any, times a function of t. The formula is sampled only once.
    Product(Option<Formula>, TimeFunction),
    General(Formula),
}

/// What a step takes of a function of t.
#[derive(Clone, Copy, Debug)]
pub enum When {
    At(f64),
    /// These two differ from `At` only at a jump.
    Before(f64),
    After(f64),
    /// Its least-squares line over a span, at a share of that span. At ½ this is its mean.
    Line([f64; 2], f64),
}

/// A time, and the weight of the value at that time.
pub type Sample = [f64; 2];

/// Where a function is not smooth within one step. Both lists ascend.
#[derive(Clone, Debug, Default)]
pub struct Breaks {
    pub jumps: Vec<f64>,
    bends: Vec<f64>,
}

impl Timing {
    /// Of a formula in x, y, z and t.
    pub fn of_formula(key: &str, formula: &Formula) -> Self {
        let Some([shape, course]) = formula.factors("t") else { return Self::General(formula.clone()) };
        let varies = ["x", "y", "z"].iter().any(|axis| formula.uses(axis));
        Self::Product(varies.then_some(shape), TimeFunction::of_formula(key.into(), course))
    }

    /// The part that depends on t alone.
    pub fn course(&self) -> Option<&TimeFunction> {
        if let Self::Product(_, course) = self { Some(course) } else { None }
    }

    pub fn check_covers(&self, end: f64) -> Result<()> {
        self.course().map_or(Ok(()), |course| course.check_covers(end))
    }

    /// The part that varies in space.
    pub fn formula(&self) -> Option<&Formula> {
        match self {
            Self::Product(shape, _) => shape.as_ref(),
            Self::General(formula) => Some(formula),
        }
    }

    /// The weighted sum of that part's values.
    pub fn sum_at(&self, [x, y, z]: Point, samples: &[Sample]) -> f64 {
        let value = |time| self.formula().map_or(1.0, |formula| formula.evaluate([x, y, z, time]));
        samples.iter().fold(0.0, |sum, &[time, weight]| sum + weight * value(time))
    }

    /// With the jumps at both ends of the step.
    pub fn breaks(&self, [start, end]: [f64; 2]) -> Breaks {
        let slack = SAME_TIME * (end - start);
        let (from, to) = ((start - slack).max(0.0), end + slack);
        match self {
            Self::Product(_, course) => {
                Breaks { jumps: course.jumps(from, to), bends: course.points(start, end) }
            }
            Self::General(formula) => Breaks { jumps: formula.jumps("t", from, to), bends: Vec::new() },
        }
    }
}

impl Breaks {
    /// A line is integrated over `parts` equal intervals, which are cut again at the breaks.
    pub fn samples(&self, when: When, dt: f64, parts: usize) -> Vec<Sample> {
        let near = |time: f64| self.jumps.iter().filter(move |&&jump| (jump - time).abs() <= SAME_TIME * dt);
        let beside = |jump: f64| (BESIDE * SAME_TIME * dt).max(4.0 * f64::EPSILON * jump);
        let time = match when {
            When::At(time) => time,
            When::Before(time) => near(time).next().map_or(time, |&jump| (jump - beside(jump)).max(0.0)),
            When::After(time) => near(time).next_back().map_or(time, |&jump| jump + beside(jump)),
            When::Line(span, place) => return self.line(span, place, parts),
        };
        vec![[time, 1.0]]
    }

    fn line(&self, [start, end]: [f64; 2], place: f64, parts: usize) -> Vec<Sample> {
        let breaks = self.jumps.iter().chain(&self.bends).map(|time| (time - start) / (end - start));
        let mut cuts: Vec<f64> = (0..=parts).map(|part| part as f64 / parts as f64).collect();
        cuts.extend(breaks.filter(|cut| (0.0..1.0).contains(cut)));
        cuts.sort_by(f64::total_cmp);
        cuts.dedup();
        let points = cuts.windows(2).flat_map(|part| {
            let width = part[1] - part[0];
            [-GAUSS, GAUSS].map(|side| (part[0] + (0.5 + side) * width, width / 2.0))
        });
        let sample = |(share, weight): (f64, f64)| {
            [start + share * (end - start), weight * (1.0 + 12.0 * (place - 0.5) * (share - 0.5))]
        };
        points.map(sample).collect()
    }
}
