//! The laws of Amdahl (1967) and Gustafson (1988), fitted to a series.

use super::figures::Series;
use super::{Mode, Study};
use halite_base::text::{counted, rounded};

/// The serial share of the baseline's time, by the law that suits a mode.
#[derive(Clone, Copy)]
pub struct Fit {
    pub law: Mode,
    pub serial: f64,
}

impl Fit {
    pub fn name(self) -> &'static str {
        if self.law == Mode::Strong { "Amdahl" } else { "Gustafson" }
    }

    pub fn speedup(self, growth: f64) -> f64 {
        match self.law {
            Mode::Strong => 1.0 / (self.serial + (1.0 - self.serial) / growth),
            Mode::Weak => growth - self.serial * (growth - 1.0),
        }
    }

    /// The growth at which the efficiency has fallen to this.
    fn growth_at(self, efficiency: f64) -> Option<f64> {
        let growth = match self.law {
            Mode::Strong => 1.0 + (1.0 / efficiency - 1.0) / self.serial,
            Mode::Weak => self.serial / (self.serial - 1.0 + efficiency),
        };
        Some(growth).filter(|&growth| self.serial > 0.0 && growth.is_finite() && growth >= 1.0)
    }
}

impl Series {
    /// Each row's growth and speedup, from the first.
    fn gains(&self) -> impl Iterator<Item = [f64; 2]> {
        let first = &self.rows[0];
        self.rows
            .iter()
            .map(move |row| [self.along.count(row) / self.along.count(first), row.speedup / first.speedup])
    }

    /// By least squares, in the form of the law that is linear in the serial share. `None` if that is no share.
    pub fn fit(&self, law: Mode) -> Option<Fit> {
        let points = self.gains().skip(1).map(|[growth, speedup]| match law {
            Mode::Strong => [1.0 - 1.0 / growth, 1.0 / speedup - 1.0 / growth],
            Mode::Weak => [growth - 1.0, growth - speedup],
        });
        let [products, squares] = points.fold([0.0; 2], |sums, [x, y]| [sums[0] + x * y, sums[1] + x * x]);
        Some(Fit { law, serial: products / squares }).filter(|fit| (0.0..=1.0).contains(&fit.serial))
    }

    /// The fits, and the size that keeps the study's efficiency, in words.
    pub fn verdict(&self, study: &Study) -> Option<String> {
        let (along, law) = (self.along, self.along.law(study));
        let keeping =
            self.gains().take_while(|[growth, speedup]| speedup / growth >= study.efficiency).count();
        let kept = self.rows[..keeping].last().filter(|_| self.rows.len() > 1)?;
        let measured = format!(
            "An efficiency of {}% is kept up to {}, with {} cells on each",
            rounded(100.0 * study.efficiency, 3),
            counted(along.count(kept) as usize, along.noun()),
            kept.cells / (kept.ranks as u64 * along.count_per_rank(kept))
        );
        let Some(fit) = self.fit(law) else {
            return Some(format!(
                "No serial share fits: more {}s gained nothing, or more than their number. {measured}.",
                along.noun()
            ));
        };
        let share = |fit: Fit| format!("{} by {}'s law", rounded(fit.serial, 2), fit.name());
        let other = self.fit(if law == Mode::Strong { Mode::Weak } else { Mode::Strong });
        let other = other.map_or(String::new(), |other| {
            format!(" ({}, which is meant for the other kind of study)", share(other))
        });
        let limit = match fit.growth_at(study.efficiency) {
            Some(growth) => {
                let most = (growth * along.count(&self.rows[0])) as usize;
                format!("by {}'s fit, up to {}", fit.name(), counted(most, along.noun()))
            }
            None => format!("{}'s fit sets no limit", fit.name()),
        };
        Some(format!("The serial share is {}{other}. {measured}; {limit}.", share(fit)))
    }
}
