//! The units in which a site charges for a run.

pub const HOUR_SECONDS: f64 = 3600.0;

/// What a run holds while it lasts.
#[derive(Clone, Copy)]
pub struct Holding {
    pub nodes: u64,
    /// Of a run on CPUs.
    pub cores: u64,
    pub gpus: u64,
}

impl Holding {
    /// The node-hours, core-hours and GPU-hours.
    pub fn hours(self, seconds: f64) -> [f64; 3] {
        [self.nodes, self.cores, self.gpus].map(|count| count as f64 * seconds / HOUR_SECONDS)
    }
}
