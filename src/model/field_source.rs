//! A field of the output, together with the code that gives its values.

use std::any::Any;

use halite_base::Result;
use halite_device::StoredField;
use halite_grid::Region;
use halite_output::{Quantity, Values};

use crate::Simulation;

pub struct FieldSource {
    pub quantity: Quantity,
    pub access: Access,
}

type Lend = dyn Fn(&mut dyn Simulation, usize) -> Result<StoredField<'_>>;
type Compute = dyn Fn(&mut dyn Simulation) -> Painter;

/// Computes a slab of a frame on the host. It runs after the frame's deferred analysis and before the next, while the
/// simulation may be stepping on.
pub type Painter = Box<dyn Fn(&Region) -> Values<'static> + Send>;

pub enum Access {
    /// Lends a layer of the field, where the backend holds it.
    Stored(Box<Lend>),
    /// Takes from the simulation what its last analysis has found for the field.
    Computed(Box<Compute>),
}

impl FieldSource {
    /// `lend` is given the layer, which is 0 for a field that has none.
    pub fn stored<S: Simulation>(
        quantity: Quantity,
        lend: impl Fn(&mut S, usize) -> Result<StoredField<'_>> + 'static,
    ) -> Self {
        Self { quantity, access: Access::Stored(Box::new(move |run, layer| lend(downcast(run), layer))) }
    }

    pub fn computed<S: Simulation>(quantity: Quantity, take: impl Fn(&S) -> Painter + 'static) -> Self {
        Self { quantity, access: Access::Computed(Box::new(move |run| take(downcast(run)))) }
    }
}

fn downcast<S: Simulation>(simulation: &mut dyn Simulation) -> &mut S {
    (simulation as &mut dyn Any).downcast_mut().expect("a source reads the simulation that listed it")
}
