//! What a program is built with: its models, and the files that it carries.

use halite_base::Result;
use halite_case::{Section, tables};
use halite_grid::Precision;
use halite_output::figure::Figure;
use include_dir::Dir;

use crate::Model;
use crate::study::{Sizing, Workload};

/// All that a model's crate exports.
pub struct ModelEntry {
    /// The value of a case's `model`, and the name of the model's table.
    pub name: &'static str,
    /// Checks a case.
    pub read: fn(&mut Section<'_>, Precision) -> Result<Box<dyn Model>>,
    /// The pictures of a run of this case.
    pub figures: fn(&toml::Value) -> Vec<Figure>,
    pub workloads: fn(&Sizing) -> Vec<Workload>,
}

pub struct Catalog {
    pub models: &'static [ModelEntry],
    /// CUDA source, by its path under `kernels/`.
    pub kernels: Dir<'static>,
    /// A folder of cases for each model. Each case's first line is a comment that describes it.
    pub examples: Dir<'static>,
    /// The batch script that `halite submit` fills in.
    pub job_template: &'static str,
}

impl Catalog {
    /// The pictures of a run of this case, or of what `halite track` stored.
    pub fn figures(&self, name: &str, case: &toml::Value) -> Option<Vec<Figure>> {
        let of_model = self.models.iter().find(|model| model.name == name).map(|model| (model.figures)(case));
        of_model.or_else(|| (name == "track").then(halite_domains::figures::all))
    }

    pub fn workloads(&self, sizing: &Sizing) -> Vec<Workload> {
        self.models.iter().flat_map(|model| (model.workloads)(sizing)).collect()
    }

    /// The model that a case names, and the case as that model reads it.
    pub fn read(&self, root: &mut Section<'_>) -> Result<(&'static str, Box<dyn Model>)> {
        let names: Vec<_> = self.models.iter().map(|model| model.name).collect();
        let shared = ["model", "precision", "grid", "run", "output"];
        let Some(index) = root.word("model", &names)? else {
            root.allow_only(&[&shared[..], &names].concat())?;
            let likely = names.iter().find(|name| root.has(name)).unwrap_or(&names[0]);
            return Err(
                root.refuse("model", format_args!("is missing; start the case with model = \"{likely}\""))
            );
        };
        let ModelEntry { name, read, .. } = self.models[index];
        root.record("model", name);
        root.allow_only(&[&shared[..], &[name]].concat())?;
        let precision = tables::precision(root)?;
        Ok((name, read(root, precision)?))
    }
}
