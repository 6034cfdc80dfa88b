//! What a model declares of its output.

use crate::case::tables::OutputKeys;
use crate::grid::{AXIS_NAMES, Grid, Precision};
use crate::readers::Attribute;

#[derive(Clone, Copy, Debug)]
pub struct Quantity {
    pub name: &'static str,
    pub long_name: &'static str,
    pub units: &'static str,
    /// Whether a field has one array for each layer.
    pub layered: bool,
    /// Whether a field lies on the cells between a lattice's nodes.
    pub on_cells: bool,
    /// Whether it is stored as integers.
    pub is_whole: bool,
    /// The axis that a list lies along, or that a series has besides time.
    pub axis: Option<&'static str>,
}

impl Quantity {
    pub const fn new(name: &'static str, long_name: &'static str, units: &'static str) -> Self {
        Self { name, long_name, units, layered: false, on_cells: false, is_whole: false, axis: None }
    }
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
pub const CELL_AXIS_NAMES: [&str; 3] = ["cell_x", "cell_y", "cell_z"];

/// What a file stores.
#[derive(Clone, Debug)]
pub struct Contents {
    pub grid: Grid,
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
    /// The CF attributes of a coordinate system.
    pub grid_mapping: Vec<(String, Attribute)>,
}

impl Contents {
    /// Nothing yet, in the given units of length and time.
    pub fn empty(grid: Grid, precision: Precision, [length_units, time_units]: [&'static str; 2]) -> Self {
        let [fields, frame_scalars, series, final_fields, constant_fields, final_lists] = Default::default();
        let (named_axes, axis_lists, grid_mapping) = Default::default();
        Self {
            grid,
            precision,
            compression: 0,
            length_units,
            time_units,
            fields,
            frame_scalars,
            series,
            has_frames: true,
            final_fields,
            constant_fields,
            final_lists,
            named_axes,
            layers: 0,
            axis_lists,
            grid_mapping,
        }
    }

    /// The names that `output.fields` chooses from.
    pub fn choices(&self) -> Vec<&'static str> {
        self.fields
            .iter()
            .chain(&self.final_fields)
            .chain(&self.constant_fields)
            .chain(&self.series)
            .chain(&self.final_lists)
            .map(|quantity| quantity.name)
            .collect()
    }

    /// What is left of these contents, and in what form, under a case's `[output]`.
    pub fn chosen(mut self, output: &OutputKeys) -> Self {
        for list in [
            &mut self.fields,
            &mut self.final_fields,
            &mut self.constant_fields,
            &mut self.series,
            &mut self.final_lists,
        ] {
            list.retain(|quantity| output.fields.contains(&quantity.name));
        }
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
            .chain(self.series.iter().chain(&self.final_lists).filter_map(|list| list.axis));
        let axes = ["time", "step", "series_time", "series_step", "layer", "crs"];
        self.choices()
            .into_iter()
            .chain(extras)
            .chain(AXIS_NAMES)
            .chain(CELL_AXIS_NAMES)
            .chain(axes)
            .collect()
    }

    pub fn grid_of(&self, field: &Quantity) -> Grid {
        if field.on_cells { self.grid.case_cells() } else { self.grid }
    }

    /// The names of a field's axes in space, slowest first.
    pub fn axes_of(&self, field: &Quantity) -> impl Iterator<Item = &'static str> + use<> {
        (if field.on_cells { CELL_AXIS_NAMES } else { AXIS_NAMES })
            .into_iter()
            .take(self.grid.dimensions)
            .rev()
    }

    pub fn all_fields(&self) -> impl Iterator<Item = &Quantity> {
        self.fields.iter().chain(&self.final_fields).chain(&self.constant_fields)
    }

    /// The values in one entry of a series.
    pub fn width_of(&self, series: &Quantity) -> usize {
        self.named_axes.iter().find(|axis| Some(axis.name) == series.axis).map_or(1, |axis| axis.names.len())
    }

    /// The layers of a field, or one `None` if it has none.
    pub fn layers_of(&self, field: &Quantity) -> Vec<Option<usize>> {
        if field.layered { (0..self.layers).map(Some).collect() } else { vec![None] }
    }

    pub fn bytes_of(&self, fields: &[Quantity]) -> u64 {
        let arrays: usize = fields.iter().map(|field| if field.layered { self.layers } else { 1 }).sum();
        self.grid.cells().saturating_mul((arrays * self.precision.bytes()) as u64)
    }

    /// Of frames and series, before compression.
    pub fn bytes(&self, frames: u64, series_entries: u64) -> u64 {
        let row_bytes = |columns: &[Quantity]| {
            8 * (2 + columns.iter().map(|column| self.width_of(column) as u64).sum::<u64>())
        };
        let frame = self.bytes_of(&self.fields).saturating_add(row_bytes(&self.frame_scalars));
        let entry = if self.series.is_empty() { 0 } else { row_bytes(&self.series) };
        frame.saturating_mul(frames).saturating_add(entry.saturating_mul(series_entries))
    }
}
