//! The storage and loss moduli of each cycle of an oscillating shear, by least squares.

use serde_json::Value;

use crate::flow::{Flow, Oscillation};
use halite_base::{Context, Result};
use halite_case::Section;
use halite_case::tables::OUTPUT_KEYS;
use halite_output::{Numbers, Quantity, Rows};

pub const MODULI: [Quantity; 2] = [
    Quantity::dimensionless("storage_modulus", "storage modulus G'"),
    Quantity::dimensionless("loss_modulus", "loss modulus G''"),
];
const CYCLE: Quantity = Quantity::count("cycle", "cycle of the oscillation");
const DEFAULT_ENTRIES: u64 = 32;
const LEAST_ENTRIES: u64 = 8;

pub fn table() -> Rows {
    Rows { axis: CYCLE, columns: MODULI.into() }
}

/// Gives `output.series_every` a default that suits the period, and refuses one that leaves too little to fit.
pub fn read_cadence(root: &mut Section<'_>, oscillation: Oscillation) -> Result<()> {
    let (mut output, steps) = (root.table("output", &OUTPUT_KEYS)?, oscillation.steps);
    let every = output.count_or("series_every", 1..=u64::MAX, steps.div_ceil(DEFAULT_ENTRIES))?;
    if steps < LEAST_ENTRIES {
        let cause = format!(
            "has a period of {steps} steps, and the moduli need {LEAST_ENTRIES}; lengthen it, or lower run.dt"
        );
        return Err(crate::params::melt_table(root)?.refuse("oscillation", cause));
    }
    if steps / every < LEAST_ENTRIES {
        let remedy = format!("set it to {} or less", steps / LEAST_ENTRIES);
        let cause = format!("leaves under {LEAST_ENTRIES} entries in a cycle of {steps} steps; {remedy}");
        return Err(output.refuse("series_every", cause));
    }
    Ok(())
}

pub struct Moduli {
    oscillation: Oscillation,
    first_step: u64,
    /// Entries up to this step are not summed. A resumed run may analyze its first step again.
    skipped_step: u64,
    /// The cycle that is being summed, from 1.
    cycle: u64,
    /// Over its entries: the products of 1, sin and cos with 1, sin, cos and the stress.
    sums: [[f64; 4]; 3],
    /// Of the last cycle that was finished.
    pub latest: [f64; 2],
}

impl Moduli {
    pub fn of(flow: &Flow) -> Option<Self> {
        let (oscillation, first_step) = (flow.oscillation()?, flow.first_step);
        Some(Self {
            oscillation,
            first_step,
            skipped_step: first_step,
            cycle: 1,
            sums: Default::default(),
            latest: [f64::NAN; 2],
        })
    }

    /// Takes in the stress of an entry, and adds the rows of the cycles that have ended by then.
    pub fn add(&mut self, step: u64, stress: f64, entry: &mut Numbers) {
        let (steps, period) = (step.saturating_sub(self.first_step), self.oscillation.steps);
        let (first_cycle, mut finished) = (self.cycle, Vec::new());
        while steps > self.cycle * period {
            finished.push(self.finish_cycle());
        }
        if step > self.skipped_step {
            let (sin, cos) = libm::sincos(self.oscillation.phase(steps, 0.0));
            for (sums, factor) in self.sums.iter_mut().zip([1.0, sin, cos]) {
                sums.iter_mut().zip([1.0, sin, cos, stress]).for_each(|(sum, other)| *sum += factor * other);
            }
        }
        if steps == self.cycle * period {
            finished.push(self.finish_cycle());
        }
        entry.add_list(CYCLE, (first_cycle..self.cycle).map(|cycle| cycle as f64).collect());
        for (n, modulus) in MODULI.into_iter().enumerate() {
            entry.add_list(modulus, finished.iter().map(|moduli| moduli[n]).collect());
        }
    }

    fn finish_cycle(&mut self) -> [f64; 2] {
        // Taking out the means removes the constant, and leaves two equations.
        let [ones, of_sin, of_cos] = std::mem::take(&mut self.sums);
        let centered = |row: [f64; 4]| [1, 2, 3].map(|n| row[n] - row[0] * ones[n] / ones[0]);
        let ([sin_sin, sin_cos, sin_stress], [_, cos_cos, cos_stress]) = (centered(of_sin), centered(of_cos));
        let divisor = (sin_sin * cos_cos - sin_cos * sin_cos) * self.oscillation.amplitude;
        let products =
            [sin_stress * cos_cos - cos_stress * sin_cos, cos_stress * sin_sin - sin_stress * sin_cos];
        (self.cycle, self.latest) = (self.cycle + 1, products.map(|product| product / divisor));
        self.latest
    }

    /// As bits, since JSON has no NaN.
    pub fn restart_data(&self) -> Value {
        let sums = self.sums.map(|row| row.map(f64::to_bits));
        serde_json::json!((self.cycle, sums, self.latest.map(f64::to_bits)))
    }

    /// A run that did not store the moduli before `step` starts with the next whole cycle.
    pub fn restore(&mut self, step: u64, data: &Value) -> Result<()> {
        if data.is_null() {
            let begun = step.saturating_sub(self.first_step).div_ceil(self.oscillation.steps);
            (self.cycle, self.skipped_step) = (begun + 1, self.first_step + begun * self.oscillation.steps);
            return Ok(());
        }
        self.skipped_step = step.max(self.first_step);
        let (cycle, sums, latest): (u64, [[u64; 4]; 3], [u64; 2]) =
            serde_json::from_value(data.clone()).or_refuse("the sums of its cycle cannot be read")?;
        (self.cycle, self.sums, self.latest) =
            (cycle, sums.map(|row| row.map(f64::from_bits)), latest.map(f64::from_bits));
        Ok(())
    }
}
