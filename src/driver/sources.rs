//! Which of a simulation's sources gives each field of its outline.

use std::collections::BTreeMap;

use halite_base::{Error, Result};
use halite_device::StoredField;
use halite_model::{Access, Outline, Simulation};
use halite_output::Quantity;

pub struct Sources(BTreeMap<&'static str, Access>);

impl Sources {
    /// A field that the model declares and cannot give is found here, and not at the end of a long run.
    pub fn of(simulation: &mut dyn Simulation, Outline { contents, state, .. }: &Outline) -> Result<Self> {
        let listed = simulation.as_fields().map(|fields| fields.sources()).unwrap_or_default();
        let sources = Self(listed.into_iter().map(|source| (source.quantity.name, source.access)).collect());
        match contents.all_fields().chain(&state.fields).find(|field| !sources.0.contains_key(field.name)) {
            Some(field) => {
                Err(Error::failed(format!("a bug in the model: it has no source for {}", field.name)))
            }
            None => Ok(sources),
        }
    }

    pub fn access(&self, field: &Quantity) -> &Access {
        &self.0[field.name]
    }

    pub fn stored<'a>(
        &self,
        simulation: &'a mut dyn Simulation,
        field: &Quantity,
        layer: usize,
    ) -> Result<StoredField<'a>> {
        match self.access(field) {
            Access::Stored(lend) => lend(simulation, layer),
            Access::Computed(_) => {
                Err(Error::failed(format!("a bug in the model: {} is not stored", field.name)))
            }
        }
    }
}
