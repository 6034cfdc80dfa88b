//! Whether a channel's flow is laminar and without inertia, as the linear equations assume.

use super::{Channel, Flow};
use halite_base::text::{counted, joined, rounded};

const TURBULENT_REYNOLDS: f64 = 2000.0;
/// Shares of the pressure drop.
const MOST_INERTIA: f64 = 0.1;
const NOTABLE_INERTIA: f64 = 0.01;
/// A message names so many pairs of pressures.
const MOST_NAMED: usize = 5;

/// The share of a viscous `drop` in pressure that inertia would add: 2.3 dynamic heads at an entrance, and what the
/// expanding gas takes to speed up, until it reaches the speed of sound at the `sonic` pressure.
pub fn inertia([inlet, outlet]: [f64; 2], sonic: f64, drop: f64, has_entrance: bool) -> f64 {
    if drop == 0.0 {
        return 0.0;
    }
    let (high, low) = (inlet.max(outlet), inlet.min(outlet));
    // Without an entrance, a flow that is sonic from its start must not pass for one that never speeds up.
    let (heads, choke) = if has_entrance { (2.3, sonic) } else { (0.0, sonic.min(high / 2.0)) };
    sonic / (high + low) * sonic / drop * (heads + 2.0 * libm::log((high / low.max(choke)).max(1.0)))
}

impl Flow {
    /// Below a Reynolds number of 1 the estimate of inertia does not apply.
    fn exceeds(&self, inertia: f64) -> bool {
        self.reynolds > TURBULENT_REYNOLDS || (self.reynolds > 1.0 && self.inertia > inertia)
    }

    fn describe(&self) -> String {
        let ([inlet, outlet], reynolds) =
            (self.pressures.map(|end| rounded(end, 6)), rounded(self.reynolds, 2));
        let cause = match self.reynolds > TURBULENT_REYNOLDS {
            true => "turbulent".into(),
            false if self.inertia >= 1.0 => "ruled by inertia".into(),
            false => format!("inertia takes {}% of the drop", rounded(100.0 * self.inertia, 2)),
        };
        format!("from {inlet} Pa to {outlet} Pa (Reynolds number {reynolds}, {cause})")
    }

    /// Names the flows that are turbulent, or have more than this share of inertia.
    fn describe_exceeding(flows: &[Self], inertia: f64) -> Option<String> {
        let fast: Vec<&Self> = flows.iter().filter(|flow| flow.exceeds(inertia)).collect();
        let named = joined(fast.iter().take(MOST_NAMED).map(|flow| flow.describe()), ", ");
        match fast.len() {
            0 => None,
            count if count <= MOST_NAMED => Some(named),
            count => Some(format!("{named} and for {}", counted(count - MOST_NAMED, "more pair"))),
        }
    }

    /// Why these flows cannot be given.
    pub fn refusal(flows: &[Self]) -> Option<String> {
        Self::describe_exceeding(flows, MOST_INERTIA).map(|pairs| {
            format!("the flow is not slow {pairs}, and the model holds only for laminar flow without inertia; bring the pressures closer or lower them, or make the channel longer or narrower")
        })
    }

    pub fn warning(flows: &[Self]) -> Option<String> {
        Self::describe_exceeding(flows, NOTABLE_INERTIA).map(|pairs| {
            format!("the model leaves out inertia, so the flow is too high by about that share {pairs}")
        })
    }
}

impl Channel {
    /// Why it can be refused before anything is solved. No section has a lower flow rate than δR²/6 (Pólya 1960).
    pub fn certain_refusal(&self) -> Option<String> {
        let radius = self.radius / self.height;
        // Creep may cancel a part of the flow.
        let least_flows =
            (!self.is_heated).then(|| self.flows(&|delta| [delta * radius * radius / 6.0, 0.0]))?;
        Flow::refusal(&least_flows).map(|cause| format!("even by a low estimate, {cause}"))
    }

    /// Whether it may yet be refused. No convex section has a higher viscous flow rate than 2δR²/3 (Makai 1962), and the slip is generous.
    pub fn may_be_refused(&self, accommodation: f64) -> bool {
        let radius = self.radius / self.height;
        let slip = 4.0 * radius * (2.0 - accommodation) / accommodation;
        Flow::refusal(&self.flows(&|delta| [2.0 / 3.0 * delta * radius * radius + slip, 0.0])).is_some()
    }
}
