//! What a run can store.

use super::params::Params;
use halite_base::Result;
use halite_case::Section;
use halite_case::tables::OutputKeys;
use halite_output::{AxisList, Contents, Quantity};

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
/// The last is there only with a record.
pub const SERIES: [Quantity; 10] = [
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

pub fn state_and_available(root: &mut Section<'_>, params: &Params) -> Result<(Contents, Contents)> {
    let layers = params.pace.layers as usize;
    let with_record = |quantities: [Quantity; 3]| quantities.into_iter().filter(move |_| layers > 0);
    let empty = Contents { layers, ..Contents::empty(params.grid, params.precision, ["m", "yr"]) };
    let fields = [ELEVATION, SAND_FRACTION].into_iter().chain(with_record([
        LAYER_THICKNESS,
        LAYER_SAND,
        BASEMENT_EROSION,
    ]));
    let state = Contents { fields: fields.collect(), ..empty.clone() };
    let contents = Contents {
        fields: vec![ELEVATION, SAND_FRACTION, DEPOSIT],
        final_fields: with_record([LAYER_THICKNESS, LAYER_FRACTION, BASEMENT_EROSION]).collect(),
        series: SERIES[..SERIES.len() - usize::from(layers == 0)].to_vec(),
        axis_lists: axis_lists(params),
        grid_mapping: params.terrain.iter().flat_map(|terrain| terrain.grid_mapping.clone()).collect(),
        ..empty
    };
    if layers == 0 {
        let of_record = [LAYER_THICKNESS, LAYER_FRACTION, BASEMENT_EROSION, SERIES[SERIES.len() - 1]];
        OutputKeys::refuse_fields(root, &of_record.map(|field| field.name), "sediment.layers")?;
    }
    Ok((state, contents))
}

fn axis_lists(params: &Params) -> Vec<AxisList> {
    let coordinates = params
        .terrain
        .iter()
        .filter(|terrain| terrain.shape == params.grid.shape[..2])
        .flat_map(|terrain| terrain.coordinates.iter().flatten());
    let sources =
        coordinates.zip([("source_x", "x"), ("source_y", "y")]).map(|(coordinates, (name, axis))| AxisList {
            name,
            long_name: "the terrain file's own coordinate",
            units: if coordinates.units.is_empty() { "unknown".into() } else { coordinates.units.clone() },
            axis,
            values: coordinates.centers.clone(),
        });
    let values: Vec<f64> = (0..params.pace.layers).map(|layer| params.pace.layer_end(layer)).collect();
    let layer_time = AxisList {
        name: "layer_time",
        long_name: "time when the layer ends",
        units: "yr".into(),
        axis: "layer",
        values,
    };
    sources.chain([layer_time]).filter(|list| !list.values.is_empty()).collect()
}
