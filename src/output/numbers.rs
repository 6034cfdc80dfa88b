//! The numbers that a model hands over at one step.

use crate::Quantity;

/// The values of series, frame scalars, columns or lists. A file takes those that its contents name.
#[derive(Clone, Default)]
pub struct Numbers(Vec<(&'static str, Vec<f64>)>);

impl Numbers {
    pub fn add_list(&mut self, quantity: Quantity, values: Vec<f64>) {
        self.0.push((quantity.name, values));
    }

    pub fn add_scalars(&mut self, scalars: impl IntoIterator<Item = (Quantity, f64)>) {
        scalars.into_iter().for_each(|(quantity, value)| self.add_list(quantity, vec![value]));
    }

    pub fn extend(&mut self, others: Self) {
        self.0.extend(others.0);
    }

    pub fn find(&self, quantity: &Quantity) -> Option<&[f64]> {
        self.0.iter().find(|entry| entry.0 == quantity.name).map(|entry| &*entry.1)
    }

    pub fn of(&self, quantity: &Quantity) -> &[f64] {
        self.find(quantity)
            .unwrap_or_else(|| panic!("the model declares {} and gives no value", quantity.name))
    }

    /// The values of `quantities`, one after another.
    pub fn row(&self, quantities: &[Quantity]) -> Vec<f64> {
        quantities.iter().flat_map(|quantity| self.of(quantity)).copied().collect()
    }
}

impl<const N: usize> From<[(Quantity, f64); N]> for Numbers {
    fn from(scalars: [(Quantity, f64); N]) -> Self {
        Self(scalars.map(|(quantity, value)| (quantity.name, vec![value])).into())
    }
}
