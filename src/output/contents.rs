//! What a model declares of its output.

use super::place::CELL_AXIS_NAMES;
use super::{Array, ArrayAxis, ArrayLabel, Coordinates, Support};
use halite_case::tables::OutputKeys;
use halite_grid::{AXIS_NAMES, Grid, Precision};
use halite_readers::Map;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Quantity {
    pub name: &'static str,
    pub long_name: &'static str,
    pub units: &'static str,
    /// Whether a field has one array for each layer.
    pub layered: bool,
    /// What a field lies over.
    pub support: Support,
    /// Whether it is stored as integers.
    pub is_whole: bool,
    /// The axis that a list lies along, or that a series has besides time.
    pub axis: Option<&'static str>,
}

impl Quantity {
    pub const fn new(name: &'static str, long_name: &'static str, units: &'static str) -> Self {
        Self {
            name,
            long_name,
            units,
            layered: false,
            support: Support::Lattice,
            is_whole: false,
            axis: None,
        }
    }

    pub const fn dimensionless(name: &'static str, long_name: &'static str) -> Self {
        Self::new(name, long_name, "1")
    }

    pub const fn count(name: &'static str, long_name: &'static str) -> Self {
        Self { is_whole: true, ..Self::dimensionless(name, long_name) }
    }

    /// A value as `summary.json` shows it.
    pub fn result(&self, value: f64) -> (String, serde_json::Value) {
        (self.name.into(), if self.is_whole { (value as i64).into() } else { value.into() })
    }
}

/// A table that gains any number of rows with each entry of the series.
#[derive(Clone, Debug)]
pub struct Rows {
    /// It numbers the rows from 0, unless an entry has values for it.
    pub axis: Quantity,
    pub columns: Vec<Quantity>,
}

/// Numbers along one axis that are known from the start.
#[derive(Clone, Debug)]
pub struct AxisList {
    pub name: &'static str,
    pub long_name: &'static str,
    pub units: String,
    pub axis: &'static str,
    pub values: Vec<f64>,
}

/// An axis whose places have names.
#[derive(Clone, Debug)]
pub struct NamedAxis {
    pub name: &'static str,
    pub long_name: &'static str,
    /// Each at most `MAX_NAME_BYTES` long.
    pub names: Vec<String>,
}

pub const MAX_NAME_BYTES: usize = 128;

/// What is to be written at a step.
#[derive(Clone, Copy, Debug)]
pub struct Due {
    pub series: bool,
    pub frame: bool,
}

impl Due {
    pub const ALL: Self = Self { series: true, frame: true };
}

/// What a file stores.
#[derive(Clone, Debug)]
pub struct Contents {
    pub grid: Grid,
    /// Where the lattice's low corner lies.
    pub origin: [f64; 3],
    pub precision: Precision,
    /// The deflate level of the fields.
    pub compression: u8,
    pub length_units: &'static str,
    pub time_units: &'static str,
    /// Without frames there is no time axis.
    pub has_frames: bool,
    /// Arrays over the lattice, in each frame.
    pub fields: Vec<Quantity>,
    /// Numbers that a frame's fields cannot be used without.
    pub frame_scalars: Vec<Quantity>,
    pub series: Vec<Quantity>,
    pub tables: Vec<Rows>,
    /// Axes of series, tables and fields, besides time and the lattice's.
    pub number_axes: Vec<ArrayAxis>,
    /// Arrays over the lattice that are written once, at the end.
    pub final_fields: Vec<Quantity>,
    /// Those that are written once, at the start.
    pub constant_fields: Vec<Quantity>,
    /// Lists that are written at the end. The first along an axis sets its length.
    pub final_lists: Vec<Quantity>,
    pub named_axes: Vec<NamedAxis>,
    /// The length of the axis `layer`.
    pub layers: usize,
    pub axis_lists: Vec<AxisList>,
    /// Where the lattice lies. Without it, the coordinates start at the `origin`.
    pub map: Option<Map>,
    /// What a model has in place of fields on the lattice.
    pub arrays: Vec<Array>,
    pub array_axes: Vec<ArrayAxis>,
    pub array_labels: Vec<ArrayLabel>,
    /// The axis that counts a run's independent items.
    pub item_axis: Option<&'static str>,
    /// Attributes of the file's root.
    pub root_numbers: Vec<(&'static str, f64)>,
    /// The members of the group `exchange`, which makes a Data Exchange file, each with the array that it links to.
    pub exchange: Vec<[&'static str; 2]>,
}

impl Contents {
    /// Nothing yet, in the given units of length and time.
    pub fn empty(grid: Grid, precision: Precision, [length_units, time_units]: [&'static str; 2]) -> Self {
        let [fields, frame_scalars, series, final_fields, constant_fields, final_lists] = Default::default();
        let (named_axes, axis_lists, map, arrays, array_axes, array_labels) = Default::default();
        Self {
            grid,
            origin: [0.0; 3],
            precision,
            compression: 0,
            length_units,
            time_units,
            fields,
            frame_scalars,
            series,
            tables: Vec::new(),
            number_axes: Vec::new(),
            has_frames: true,
            final_fields,
            constant_fields,
            final_lists,
            named_axes,
            layers: 0,
            axis_lists,
            map,
            arrays,
            array_axes,
            array_labels,
            item_axis: None,
            root_numbers: Vec::new(),
            exchange: Vec::new(),
        }
    }

    /// The names that `output.fields` chooses from.
    pub fn choices(&self) -> Vec<&'static str> {
        self.fields
            .iter()
            .chain(&self.final_fields)
            .chain(&self.constant_fields)
            .chain(self.lists())
            .chain(self.arrays.iter().map(|array| &array.quantity))
            .map(|quantity| quantity.name)
            .collect()
    }

    fn lists(&self) -> impl Iterator<Item = &Quantity> {
        self.series.iter().chain(self.tables.iter().flat_map(|table| &table.columns)).chain(&self.final_lists)
    }

    /// Whether there is an axis `series_time`.
    pub fn has_series(&self) -> bool {
        !(self.series.is_empty() && self.tables.is_empty())
    }

    /// Whether any of `quantities` is stored.
    pub fn has_any<'a>(&self, quantities: impl IntoIterator<Item = &'a Quantity>) -> bool {
        let names = self.choices();
        quantities.into_iter().any(|quantity| names.contains(&quantity.name))
    }

    /// What is left of these contents, and in what form, under a case's `[output]`.
    pub fn chosen(mut self, output: &OutputKeys) -> Self {
        for list in [
            &mut self.fields,
            &mut self.final_fields,
            &mut self.constant_fields,
            &mut self.series,
            &mut self.final_lists,
        ]
        .into_iter()
        .chain(self.tables.iter_mut().map(|table| &mut table.columns))
        {
            list.retain(|quantity| output.fields.contains(&quantity.name));
        }
        self.tables.retain(|table| !table.columns.is_empty());
        let planes = self.fields.iter().flat_map(|field| match field.support {
            Support::Plane(axes) => axes.to_vec(),
            _ => Vec::new(),
        });
        let used: Vec<_> = self.lists().filter_map(|list| list.axis).chain(planes).collect();
        self.number_axes.retain(|axis| used.contains(&axis.quantity.name));
        self.arrays.retain(|array| output.fields.contains(&array.quantity.name));
        self.named_axes.retain(|axis| self.series.iter().any(|series| series.axis == Some(axis.name)));
        if self.fields.is_empty() {
            self.frame_scalars.clear();
        }
        Self { precision: output.precision, compression: output.compression, ..self }
    }

    /// Every name that `fields.h5` may have at its root.
    pub fn dataset_names(&self) -> Vec<&'static str> {
        let extras = self
            .frame_scalars
            .iter()
            .map(|scalar| scalar.name)
            .chain(self.axis_lists.iter().map(|list| list.name))
            .chain(self.array_axes.iter().chain(&self.number_axes).map(|axis| axis.quantity.name))
            .chain(self.tables.iter().map(|table| table.axis.name))
            .chain(self.array_labels.iter().map(|label| label.array.quantity.name))
            .chain(self.series.iter().chain(&self.final_lists).filter_map(|list| list.axis));
        let axes = ["time", "step", "series_time", "series_step", "layer", "crs"];
        self.choices()
            .into_iter()
            .chain(extras)
            .chain(self.exchange.first().map(|_| super::labels::EXCHANGE))
            .chain(AXIS_NAMES)
            .chain(CELL_AXIS_NAMES)
            .chain(axes)
            .collect()
    }

    pub fn has_lattice(&self) -> bool {
        self.array_axes.is_empty()
    }

    pub fn has_array(&self, name: &str) -> bool {
        self.arrays.iter().any(|array| array.quantity.name == name)
    }

    pub fn axis(&self, name: &str) -> &ArrayAxis {
        self.array_axes
            .iter()
            .chain(&self.number_axes)
            .find(|axis| axis.quantity.name == name)
            .expect("a model declares its arrays' axes")
    }

    /// Whether the file has this axis.
    pub fn uses(&self, axis: &ArrayAxis) -> bool {
        if matches!(axis.coordinates, Coordinates::Bare(_)) {
            return false;
        }
        let mut arrays = self.arrays.iter().chain(self.array_labels.iter().map(|label| &label.array));
        Some(axis.quantity.name) == self.item_axis
            || arrays.any(|array| array.axes.contains(&axis.quantity.name))
    }

    pub fn shape_of(&self, array: &Array) -> Vec<usize> {
        array.axes.iter().map(|name| self.axis(name).coordinates.len()).collect()
    }

    /// With their axes. It stops at a size that no disk has.
    pub fn array_bytes(&self) -> u64 {
        let values = |array: &Array| self.shape_of(array).iter().map(|&count| count as f64).product::<f64>();
        let bytes = self
            .arrays
            .iter()
            .map(|array| values(array) * (self.precision.bytes() << u8::from(array.is_complex)) as f64);
        let axes = self.array_axes.iter().filter(|axis| self.uses(axis)).map(|axis| axis.coordinates.len());
        let numbers: usize = axes.chain(self.array_labels.iter().map(|label| label.values.len())).sum();
        (bytes.sum::<f64>() as u64).min(1 << 60) + 8 * numbers as u64
    }

    /// Of a checkpoint with this state.
    pub fn state_bytes(&self) -> u64 {
        self.bytes(1, 0).saturating_add(self.array_bytes())
    }

    pub fn all_fields(&self) -> impl Iterator<Item = &Quantity> {
        self.fields.iter().chain(&self.final_fields).chain(&self.constant_fields)
    }

    /// The values in one entry of a series.
    pub fn width_of(&self, series: &Quantity) -> usize {
        let named = |name| self.named_axes.iter().find(|axis| axis.name == name);
        series.axis.map_or(1, |name| {
            named(name).map_or_else(|| self.axis(name).coordinates.len(), |axis| axis.names.len())
        })
    }

    /// The layers of a field, or one `None` if it has none.
    pub fn layers_of(&self, field: &Quantity) -> Vec<Option<usize>> {
        if field.layered { (0..self.layers).map(Some).collect() } else { vec![None] }
    }

    /// Of one stored value of a field.
    pub fn value_bytes(&self, field: &Quantity) -> usize {
        if field.is_whole { 4 } else { self.precision.bytes() }
    }

    pub fn bytes_of(&self, fields: &[Quantity]) -> u64 {
        let bytes = |field: &Quantity| {
            let each = if field.layered { self.layers } else { 1 } * self.value_bytes(field);
            (self.place_of(field).region.cells() as u64).saturating_mul(each as u64)
        };
        fields.iter().map(bytes).fold(0, u64::saturating_add)
    }

    /// Of frames and series, before compression. The rows of tables cannot be foreseen.
    pub fn bytes(&self, frames: u64, series_entries: u64) -> u64 {
        let row_bytes = |columns: &[Quantity]| {
            8 * (2 + columns.iter().map(|column| self.width_of(column) as u64).sum::<u64>())
        };
        let frame = self.bytes_of(&self.fields).saturating_add(row_bytes(&self.frame_scalars));
        let entry = if self.series.is_empty() { 0 } else { row_bytes(&self.series) };
        frame.saturating_mul(frames).saturating_add(entry.saturating_mul(series_entries))
    }
}
