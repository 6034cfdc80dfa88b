//! What a run can store.

use crate::chores::Chore;
use crate::fields::Array;
use crate::params::{Params, RIVER_KEYS};
use halite_base::Result;
use halite_case::Section;
use halite_case::tables::OutputKeys;
use halite_grid::{AXIS_NAMES, Precision};
use halite_output::{AxisList, Contents, Quantity};
use halite_readers::Terrain;

pub const ELEVATION: Quantity = Quantity::new("elevation", "elevation", "m");
pub const SAND_FRACTION: Quantity = Quantity::new("sand_fraction", "sand fraction of the top layer", "1");
pub const DEPOSIT: Quantity =
    Quantity::new("deposit_thickness", "thickness deposited; negative is erosion", "m");
pub const LAYER_THICKNESS: Quantity =
    Quantity { layered: true, ..Quantity::new("layer_thickness", "thickness of the layer", "m") };
pub const LAYER_SAND: Quantity =
    Quantity { layered: true, ..Quantity::new("layer_sand", "thickness of the layer's sand", "m") };
pub const LAYER_FRACTION: Quantity =
    Quantity { layered: true, ..Quantity::new("layer_sand_fraction", "sand fraction of the layer", "1") };
pub const BASEMENT_EROSION: Quantity = Quantity::new("basement_erosion", "depth cut into the basement", "m");
pub const DISCHARGE: Quantity = Quantity::new("discharge", "water that passes through the cell", "m3 yr-1");
pub const LAKE_DEPTH: Quantity = Quantity::new("lake_depth", "depth of standing water", "m");
const SAND_GAIN: Quantity = Quantity::new("sand_gain", "net gain of sand in the last step", "m yr-1");
const MUD_GAIN: Quantity = Quantity::new("mud_gain", "net gain of mud in the last step", "m yr-1");
/// The last is there only with a record.
const SERIES: [Quantity; 10] = [
    Quantity::new("elevation_min", "lowest elevation", "m"),
    Quantity::new("elevation_mean", "mean elevation", "m"),
    Quantity::new("elevation_max", "highest elevation", "m"),
    Quantity::new("sand_fraction_min", "lowest sand fraction", "1"),
    Quantity::new("sand_fraction_mean", "mean sand fraction", "1"),
    Quantity::new("sand_fraction_max", "highest sand fraction", "1"),
    Quantity::new("sand_supplied", "volume of sand supplied", "m3"),
    Quantity::new("mud_supplied", "volume of mud supplied", "m3"),
    Quantity::new("volume_deposited", "net volume deposited", "m3"),
    Quantity::new("sand_deposited", "net volume of sand deposited", "m3"),
];

/// Series that one pass over the lattice gives, in the order of `SERIES` and of the state's fields.
#[derive(Clone, Copy)]
pub enum Group {
    Elevation,
    SandFraction,
    Volumes,
    SandDeposited,
}

impl Group {
    pub fn quantities(self) -> &'static [Quantity] {
        &SERIES[3 * self as usize..SERIES.len().min(3 * self as usize + 3)]
    }

    pub fn needed_for(chosen: &[Quantity]) -> Vec<Self> {
        let all = [Self::Elevation, Self::SandFraction, Self::Volumes, Self::SandDeposited];
        all.into_iter().filter(|group| group.quantities().iter().any(|it| chosen.contains(it))).collect()
    }
}

/// Where a field's values are.
#[derive(Clone, Copy)]
pub enum Place {
    /// For a layered field, its first layer; the others follow at every second field.
    Stored(Array, usize),
    Derived(Chore),
}

pub fn deposit_place(params: &Params) -> Place {
    if params.is_long() { Place::Stored(Array::Gains, 0) } else { Place::Derived(Chore::Deposit) }
}

pub fn places(params: &Params) -> [(Quantity, Place); 11] {
    [
        (ELEVATION, Place::Stored(Array::State, 0)),
        (SAND_FRACTION, Place::Stored(Array::State, 1)),
        (LAYER_THICKNESS, Place::Stored(Array::Record, 0)),
        (LAYER_SAND, Place::Stored(Array::Record, 1)),
        (BASEMENT_EROSION, Place::Stored(Array::Record, 2 * params.pace.layers as usize)),
        (DEPOSIT, deposit_place(params)),
        (SAND_GAIN, Place::Stored(Array::Gains, 1)),
        (MUD_GAIN, Place::Stored(Array::Gains, 2)),
        (DISCHARGE, Place::Stored(Array::Flow, 0)),
        (LAKE_DEPTH, Place::Stored(Array::Power, 1)),
        (LAYER_FRACTION, Place::Derived(Chore::LayerFraction)),
    ]
}

pub fn state_and_available(root: &mut Section<'_>, params: &Params) -> Result<(Contents, Contents)> {
    let layers = params.pace.layers as usize;
    let empty = Contents { layers, ..Contents::empty(params.grid, Precision::F64, ["m", "yr"]) };
    let mut state = Contents { fields: vec![ELEVATION, SAND_FRACTION], ..empty.clone() };
    let mut contents = Contents {
        fields: vec![ELEVATION, SAND_FRACTION, DEPOSIT],
        series: SERIES[..SERIES.len() - usize::from(layers == 0)].to_vec(),
        axis_lists: axis_lists(params),
        map: params.map().cloned(),
        ..empty
    };
    if params.is_long() {
        state.fields.extend([DEPOSIT, SAND_GAIN, MUD_GAIN]);
    }
    if params.rivers.is_some() {
        contents.fields.extend([DISCHARGE, LAKE_DEPTH]);
    } else {
        OutputKeys::refuse_fields(root, &[DISCHARGE.name, LAKE_DEPTH.name], RIVER_KEYS)?;
    }
    if layers > 0 {
        state.fields.extend([LAYER_THICKNESS, LAYER_SAND, BASEMENT_EROSION]);
        contents.final_fields = vec![LAYER_THICKNESS, LAYER_FRACTION, BASEMENT_EROSION];
    } else {
        let of_record = [LAYER_THICKNESS, LAYER_FRACTION, BASEMENT_EROSION, SERIES[SERIES.len() - 1]];
        OutputKeys::refuse_fields(root, &of_record.map(|field| field.name), "sediment.layers")?;
    }
    Ok((state, contents))
}

pub fn has_state_and_record(contents: &Contents) -> bool {
    let is_stored = |field| contents.fields.contains(field) || contents.final_fields.contains(field);
    [ELEVATION, SAND_FRACTION, DEPOSIT, LAYER_THICKNESS, LAYER_FRACTION, BASEMENT_EROSION]
        .iter()
        .all(is_stored)
}

fn axis_lists(params: &Params) -> Vec<AxisList> {
    let mut lists = Vec::new();
    for (index, source) in
        params.terrain_of_grid().and_then(Terrain::source_axes).into_iter().flatten().enumerate()
    {
        let (axis, name) = (AXIS_NAMES[index], ["source_x", "source_y"][index]);
        let long_name = "the terrain file's own coordinate";
        let units = if source.units.is_empty() { "unknown".into() } else { source.units.clone() };
        lists.push(AxisList { name, long_name, units, axis, values: source.centers.clone() });
        let (name, long_name) =
            (["local_x", "local_y"][index], "distance from the grid's corner, as in formulas");
        let values = params.grid.region().range(index).map(|cell| params.grid.center(index, cell)).collect();
        lists.push(AxisList { name, long_name, units: "m".into(), axis, values });
    }
    let values = (0..params.pace.layers).map(|layer| params.pace.layer_end(layer)).collect();
    let long_name = "time when the layer ends";
    lists.push(AxisList { name: "layer_time", long_name, units: "yr".into(), axis: "layer", values });
    lists.retain(|list| !list.values.is_empty());
    lists
}
