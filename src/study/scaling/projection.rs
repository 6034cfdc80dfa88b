//! What a study would give on ranks that are not here, from the times of one rank's block and a model of the link.

use std::collections::BTreeSet;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{Plan, cases, split_name};
use halite_base::text::{counted, joined};
use halite_base::{Error, Result};
use halite_case::tables::MAX_STEPS;
use halite_driver::emulation::{self, StepTimes};
use halite_driver::{Case, Machine};
use halite_exchange::HaloOptions;

const MOST_RANKS: usize = 4096;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Link {
    pub latency_seconds: f64,
    /// Of one rank, in each direction, over all its neighbors.
    pub bytes_per_second: f64,
}

#[derive(Serialize, Deserialize)]
pub struct Projection {
    pub link: Link,
    pub device: String,
    pub rows: Vec<Row>,
}

/// All times are for one step.
#[derive(Clone, Serialize, Deserialize)]
pub struct Row {
    pub ranks: usize,
    split: String,
    cells: u64,
    message_bytes: usize,
    exchanges_per_step: f64,
    pack_seconds: f64,
    interior_seconds: f64,
    unpack_seconds: f64,
    border_seconds: f64,
    link_seconds: f64,
    pub projected_seconds: f64,
    pub projected_efficiency: f64,
    pub measured_seconds: Option<f64>,
    /// Of the projected time, relative to the measured one.
    pub error: Option<f64>,
}

impl Link {
    /// The time on the wire, and that of the whole step. The interior hides the wire as far as it lasts.
    fn step(self, times: &StepTimes, ranks: usize, reductions: u32) -> [f64; 2] {
        let message = if times.message_bytes == 0 {
            0.0
        } else {
            self.latency_seconds + times.message_bytes as f64 / self.bytes_per_second
        };
        let (wire, reducing) = (
            times.exchanges * message,
            f64::from(reductions) * (ranks as f64).log2().ceil() * self.latency_seconds,
        );
        [wire, times.whole + (wire - times.interior).max(0.0) + reducing]
    }
}

impl Plan {
    pub fn check_projectable(&self) -> Result<u32> {
        self.case.model.scaling().reductions.ok_or_else(|| {
            Error::refused("--project models steps that only exchange halos with neighbors, and this case takes others; measure this case instead")
        })
    }

    /// For the powers of two and the counts that were run, in the first variant. Adds it to the stored study.
    pub fn project(mut self, machine: &Machine, link: Link, folder: &Path) -> Result<()> {
        let endless = cases::timed(&self.case, MAX_STEPS >> 12)?;
        let counts: BTreeSet<usize> = (0..=MOST_RANKS.ilog2())
            .map(|power| 1 << power)
            .chain(self.design.ranks.iter().copied())
            .collect();
        let (mut rows, mut gaps) = (Vec::<Row>::new(), Vec::new());
        for ranks in counts {
            match self.project_one(machine, &endless, link, ranks) {
                Ok(mut row) => {
                    if let Some(first) = rows.first() {
                        let ratio = row.projected_seconds / first.projected_seconds;
                        row.projected_efficiency =
                            self.study.mode.efficiency(ranks as f64 / first.ranks as f64, ratio);
                    }
                    log::info!("projected {}", counted(ranks, "rank"));
                    rows.push(row);
                }
                Err(error) => gaps.push((ranks, error)),
            }
        }
        let counts = joined(gaps.iter().map(|gap| gap.0), ", ");
        self.study.warnings.extend(
            gaps.first().map(|(_, error)| {
                format!("there is no projection for {counts} ranks; for the first, {error}")
            }),
        );
        self.study.projection =
            (!rows.is_empty()).then(|| Projection { link, device: machine.device_name().name, rows });
        self.study.write(folder)
    }

    fn project_one(&self, machine: &Machine, case: &Case, link: Link, ranks: usize) -> Result<Row> {
        let ((case, split), reductions) = (self.design.size(case, ranks)?, self.check_projectable()?);
        let halos = HaloOptions { route: None, overlap: self.design.variants[0].overlap };
        // The first rank has the most cells and any seam, and the middle one the most neighbors.
        let candidates = BTreeSet::from([0, split.rank_at(split.parts.map(|parts| parts / 2))]);
        let timings: Vec<_> = candidates
            .into_iter()
            .map(|rank| emulation::time_steps(machine, &case, split, rank, halos))
            .collect();
        // One of them may lie in a void, and refuse to start.
        let stepped = timings.iter().flatten().map(|&times| (times, link.step(&times, ranks, reductions)));
        let (times, [link_seconds, projected_seconds]) =
            match stepped.max_by(|a, b| a.1[1].total_cmp(&b.1[1])) {
                Some(slowest) => slowest,
                None => return Err(timings[0].clone().expect_err("none has succeeded")),
            };
        Ok(Row {
            ranks,
            split: split_name(&split),
            cells: split.grid.case_cells().cells(),
            message_bytes: times.message_bytes,
            exchanges_per_step: times.exchanges,
            pack_seconds: times.pack,
            interior_seconds: times.interior,
            unpack_seconds: times.unpack,
            border_seconds: times.border,
            link_seconds,
            projected_seconds,
            projected_efficiency: 1.0,
            measured_seconds: None,
            error: None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_step_gains_the_wire_time_that_its_interior_cannot_hide_and_its_reductions() {
        let link = Link { latency_seconds: 1.0, bytes_per_second: 4.0 };
        let times = |interior, message_bytes| StepTimes {
            whole: 20.0,
            interior,
            exchanges: 2.0,
            message_bytes,
            ..StepTimes::default()
        };
        assert_eq!(link.step(&times(5.0, 0), 1, 1), [0.0, 20.0]);
        assert_eq!(link.step(&times(9.0, 12), 2, 0), [8.0, 20.0]);
        assert_eq!(link.step(&times(5.0, 12), 2, 0), [8.0, 23.0]);
        // A tree of five ranks has three levels.
        assert_eq!(link.step(&times(5.0, 12), 5, 2), [8.0, 29.0]);
    }
}
