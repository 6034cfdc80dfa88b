//! What makes a file describe itself: its root attributes, its axes, and the names and units of its fields.

use hdf5::plist::dataset_create::{AllocTime, FillTime};
use hdf5::{Dataset, DatasetBuilderEmpty, File};

use super::h5::write_list;
use super::place::CELL_AXIS_NAMES;
use super::{Array, Contents, Quantity, Support, h5};
use halite_base::text::joined;
use halite_base::version::{FORMAT_VERSION, HALITE_VERSION};
use halite_grid::{AXIS_NAMES, Grid, Precision};

const FILL_VALUE: &str = "_FillValue";
pub(super) const EXCHANGE: &str = "exchange";

/// What a file says of its run.
#[derive(Clone, Copy)]
pub struct Labels<'a> {
    pub model: &'a str,
    pub case: &'a str,
}

impl Labels<'_> {
    /// Writes the root attributes and the coordinates, and makes room for any arrays.
    pub(super) fn write(self, file: &File, contents: &Contents) -> hdf5::Result<()> {
        file.new_attr::<i32>().create("format_version")?.write_scalar(&FORMAT_VERSION)?;
        for (name, text) in [("halite_version", HALITE_VERSION), ("model", self.model), ("case", self.case)] {
            h5::set_text(file, name, text)?;
        }
        super::arrays::lay_out(file, contents)?;
        if !contents.has_lattice() && contents.fields.is_empty() {
            return Ok(());
        }
        write_coordinates(file, contents.grid, AXIS_NAMES, contents)?;
        if contents.all_fields().any(|field| field.support == Support::Cells) {
            write_coordinates(file, contents.grid.case_cells(), CELL_AXIS_NAMES, contents)?;
        }
        contents.number_axes.iter().try_for_each(|axis| axis.write(file))?;
        if contents.layers > 0 {
            let numbers: Vec<i64> = (0..contents.layers as i64).collect();
            h5::make_dimension(&write_list(file, "layer", ("layer, oldest first", "1"), &numbers)?, "layer")?;
        }
        Ok(())
    }
}

fn write_coordinates(file: &File, grid: Grid, names: [&str; 3], contents: &Contents) -> hdf5::Result<()> {
    let place = if grid.on_nodes { "node" } else { "cell center" };
    (0..grid.dimensions).rev().try_for_each(|axis| {
        let words = (&*format!("{place} along {}", AXIS_NAMES[axis]), contents.length_units);
        let centers: Vec<f64> =
            (0..grid.shape[axis]).map(|i| contents.origin[axis] + grid.center(axis, i as isize)).collect();
        h5::make_dimension(&write_list(file, names[axis], words, &centers)?, names[axis])
    })
}

/// The axes of a field, with `first` before those of its place.
pub(super) fn axes_of(
    file: &File,
    field: &Quantity,
    contents: &Contents,
    first: Option<&str>,
) -> hdf5::Result<Vec<Dataset>> {
    let stored = contents.place_of(field).axes.into_iter().map(|axis| axis.1);
    first.into_iter().chain(stored).map(|name| file.dataset(name)).collect()
}

/// Of a data set whose room is set aside at once, and left for the ranks to fill.
pub(super) fn field_builder(file: &File, field: &Quantity, contents: &Contents) -> DatasetBuilderEmpty {
    let builder = match contents.precision {
        _ if field.is_whole => file.new_dataset::<i32>(),
        Precision::F32 => file.new_dataset::<f32>(),
        Precision::F64 => file.new_dataset::<f64>(),
    };
    builder.fill_time(FillTime::Never).alloc_time(Some(AllocTime::Early))
}

pub(super) fn describe_field(
    data: &Dataset,
    field: &Quantity,
    contents: &Contents,
    axes: &[Dataset],
) -> hdf5::Result<()> {
    h5::describe(data, field.long_name, field.units)?;
    label_field(data, field, contents)?;
    h5::attach_dimensions(data, &axes.iter().collect::<Vec<_>>())
}

/// Says what stands for no data, and what places the field's values.
fn label_field(data: &Dataset, field: &Quantity, contents: &Contents) -> hdf5::Result<()> {
    if !field.is_whole {
        set_fill_value(data)?;
    }
    // xarray keeps these with a frame that is saved on its own. rioxarray cannot reproject further lists along x or y.
    let lists = contents.axis_lists.iter().filter(|list| field.layered && list.axis == "layer");
    let scalars = contents.frame_scalars.iter().map(|scalar| scalar.name);
    let crs = contents.map.as_ref().filter(|map| !map.grid_mapping.is_empty()).map(|_| super::map::CRS);
    let coordinates = joined(scalars.chain(lists.map(|list| list.name)).chain(crs), " ");
    if !coordinates.is_empty() {
        h5::set_text(data, "coordinates", &coordinates)?;
    } else if data.attr("coordinates").is_ok() {
        data.delete_attr("coordinates")?;
    }
    crs.map_or(Ok(()), |crs| h5::set_text(data, "grid_mapping", crs))
}

/// Without this, GDAL reads NaN as zero.
fn set_fill_value(data: &Dataset) -> hdf5::Result<()> {
    let fill = data.new_attr_builder();
    match data.dtype()?.size() {
        4 => fill.with_data(&[f32::NAN]).create(FILL_VALUE).map(drop),
        _ => fill.with_data(&[f64::NAN]).create(FILL_VALUE).map(drop),
    }
}

/// Says what stands for a part that is not computed yet, and which labels xarray takes for coordinates.
fn label_array(data: &Dataset, array: &Array, contents: &Contents) -> hdf5::Result<()> {
    // NetCDF's readers cannot take a compound for a fill value.
    if !array.is_complex && data.attr(FILL_VALUE).is_err() {
        set_fill_value(data)?;
    }
    let labels = contents.array_labels.iter().map(|label| &label.array);
    let own = labels.filter(|label| label.axes.first().is_some_and(|axis| array.axes.contains(axis)));
    match joined(own.map(|label| label.quantity.name), " ") {
        names if names.is_empty() || data.attr("coordinates").is_ok() => Ok(()),
        names => h5::set_text(data, "coordinates", &names),
    }
}

/// As De Carlo et al. (2014) lay out a tomography. The links are soft, so each array keeps one name of its own.
fn link_exchange(file: &File, links: &[[&str; 2]]) -> hdf5::Result<()> {
    h5::set_text(file, "implements", EXCHANGE)?;
    let group = file.create_group(EXCHANGE)?;
    links.iter().try_for_each(|[name, array]| group.link_soft(&format!("/{array}"), name))
}

/// Adds the lists, the map and the fields' labels that the file lacks, as one does that release 0.1 began.
pub(super) fn complete(file: &File, contents: &Contents) -> hdf5::Result<()> {
    for list in contents.axis_lists.iter().filter(|list| !file.link_exists(list.name)) {
        let data = write_list(file, list.name, (list.long_name, &list.units), &list.values)?;
        h5::attach_dimensions(&data, &[&file.dataset(list.axis)?])?;
    }
    for field in contents.all_fields().filter(|field| file.link_exists(field.name)) {
        let data = file.dataset(field.name)?;
        if !field.is_whole && data.attr(FILL_VALUE).is_err() {
            label_field(&data, field, contents)?;
        }
    }
    for array in contents.arrays.iter().filter(|array| file.link_exists(array.quantity.name)) {
        label_array(&file.dataset(array.quantity.name)?, array, contents)?;
    }
    for (name, value) in contents.root_numbers.iter().filter(|number| file.attr(number.0).is_err()) {
        file.new_attr::<f64>().create(*name)?.write_scalar(value)?;
    }
    if !contents.exchange.is_empty() && !file.link_exists(EXCHANGE) {
        link_exchange(file, &contents.exchange)?;
    }
    contents.map.iter().try_for_each(|map| super::map::write(file, map))
}
