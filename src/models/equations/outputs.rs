//! What a run can store.

use std::collections::HashSet;

use crate::system::{Equation, Form, Named, Reduction, Series, System, lasting};
use halite_base::Result;
use halite_case::Section;
use halite_case::tables::{OUTPUT_KEYS, OutputKeys};
use halite_domains as domains;
use halite_grid::Precision;
use halite_output::{Contents, Quantity};

pub const STATISTICS: [(&str, &str); 4] =
    [("mean", "mean"), ("std", "standard deviation"), ("min", "lowest value"), ("max", "highest value")];
/// What `summary.json` and checkpoints hold besides the datasets of `fields.h5`.
const OTHER_NAMES: [&str; 10] = [
    "steps",
    "dt",
    "step_limit",
    "step_error",
    "checksum",
    "track_count",
    "merge_count",
    "split_count",
    "resume_record",
    "resume_ledger",
];

/// Each list is in the order of the system's.
pub struct Outputs {
    pub fields: Vec<Quantity>,
    /// Leapfrog's fields of a step ago.
    pub previous: Vec<Quantity>,
    pub statistics: Vec<[Quantity; 4]>,
    pub named: Vec<Quantity>,
    pub series: Vec<Quantity>,
}

impl Outputs {
    pub fn of(system: &System) -> Self {
        let statistics = |&Equation { name, units, .. }: &Equation| {
            STATISTICS.map(|(suffix, words)| {
                Quantity::new(
                    lasting(format!("{name}_{suffix}")),
                    lasting(format!("{words} of {name}")),
                    units,
                )
            })
        };
        // No name of a user's has a dot.
        let previous = |field: &Equation| {
            Quantity::new(lasting(format!("{}.previous", field.name)), "a step ago", field.units)
        };
        let series = |&Series { name, reduction, .. }: &Series| {
            let kind = match reduction {
                Reduction::Integral => "an integral",
                Reduction::Mean => "a mean",
                Reduction::Min => "a lowest value",
                Reduction::Max => "a highest value",
                Reduction::Probe(_) => "a probe",
            };
            Quantity::dimensionless(name, lasting(format!("{name}, {kind}")))
        };
        Self {
            fields: system
                .fields
                .iter()
                .map(|field| Quantity::new(field.name, field.name, field.units))
                .collect(),
            previous: system
                .fields
                .iter()
                .filter(|_| system.form == Form::Acceleration)
                .map(previous)
                .collect(),
            statistics: system.fields.iter().map(statistics).collect(),
            named: system.named.iter().map(|named| Quantity::dimensionless(named.name, named.name)).collect(),
            series: system.series.iter().map(series).collect(),
        }
    }

    /// What a checkpoint stores.
    pub fn state(&self, system: &System, origin: [f64; 3], precision: Precision) -> Contents {
        let fields = [&self.fields[..], &self.previous].concat();
        Contents { fields, origin, ..Contents::empty(system.grid, precision, ["1"; 2]) }
    }

    /// Reads `[output]`. Derived fields and coefficients are stored only if it names them.
    pub fn choose(
        &self,
        root: &mut Section<'_>,
        system: &System,
        state: &Contents,
    ) -> Result<(OutputKeys, Contents)> {
        let mut contents = Contents { fields: self.fields.clone(), ..state.clone() };
        contents.series = [&self.series[..], self.statistics.as_flattened()].concat();
        if let Some((.., settings)) = &system.particles {
            domains::outputs::declare_functionals(&mut contents);
            domains::outputs::declare_particles(&mut contents, settings);
        }
        let listed = root.table("output", &OUTPUT_KEYS)?.has("fields");
        for (&Named { is_coefficient, .. }, &quantity) in
            system.named.iter().zip(&self.named).filter(|_| listed)
        {
            if is_coefficient { &mut contents.constant_fields } else { &mut contents.fields }.push(quantity);
        }
        if system.particles.is_none() {
            let mut lacking = domains::outputs::particle_names();
            lacking.retain(|name| !contents.choices().contains(name));
            OutputKeys::refuse_fields(root, &lacking, "equations.particles")?;
        }
        let output = OutputKeys::read(root, &contents.choices(), state.precision)?;
        self.refuse_clashes(root, &contents, &output)?;
        Ok((output.clone(), contents.chosen(&output)))
    }

    /// A name of the user's must be that of nothing else in the files.
    fn refuse_clashes(&self, root: &mut Section<'_>, contents: &Contents, output: &OutputKeys) -> Result<()> {
        let is_unused = |named: &Quantity| self.named.contains(named) && !output.fields.contains(&named.name);
        let mut contents = contents.clone();
        contents.fields.retain(|field| !is_unused(field));
        contents.constant_fields.retain(|field| !is_unused(field));
        let (mut seen, names) = (HashSet::new(), contents.dataset_names().into_iter().chain(OTHER_NAMES));
        for name in names.filter(|&name| !seen.insert(name)) {
            let table = &mut root.table("equations", &crate::system::KEYS)?;
            let groups = ["series", "fields", "derived", "coefficients"];
            if let Some(group) = groups.into_iter().find(|group| table.has_within(group, name)) {
                let cause = "is also the name of something else that a run stores; choose another name";
                return Err(table.inline_table(group, "a table")?.refuse(name, cause));
            }
        }
        Ok(())
    }
}
