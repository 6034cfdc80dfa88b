//! The model's benchmarks.

use halite_model::study::{Sizing, Workload};

pub fn workloads(_sizing: &Sizing) -> Vec<Workload> {
    Vec::new()
}
