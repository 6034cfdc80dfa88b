//! Puts `fields.h5` on the map, by the CF conventions.

use hdf5::File;

use super::h5;
use halite_readers::{Attribute, Map};

/// The variable that holds the coordinate system.
pub(super) const CRS: &str = "crs";

/// Gives the axes x and y the map's coordinates, and adds its coordinate system.
pub(super) fn write(file: &File, map: &Map) -> hdf5::Result<()> {
    for ((name, axis), standard_name) in ["x", "y"].into_iter().zip(&map.axes).zip(map.standard_names) {
        let list = file.dataset(name)?;
        list.write_raw(&axis.centers)?;
        let units = if axis.units.is_empty() { "unknown" } else { &axis.units };
        h5::describe(&list, &format!("cell center along the map's {name}"), &units.replace('\0', ""))?;
        h5::set_text(&list, "standard_name", standard_name)?;
        h5::set_text(&list, "axis", &name.to_uppercase())?;
    }
    if map.grid_mapping.is_empty() {
        return Ok(());
    }
    let crs = file.dataset(CRS).or_else(|_| file.new_dataset::<i32>().create(CRS))?;
    h5::describe(&crs, "coordinate system of x and y", "1")?;
    for (name, value) in map.grid_mapping.iter().filter(|(name, _)| crs.attr(name).is_err()) {
        match value {
            Attribute::Text(text) => h5::set_text(&crs, name, &text.replace('\0', ""))?,
            Attribute::Numbers(numbers) => drop(crs.new_attr_builder().with_data(numbers).create(&**name)?),
        }
    }
    Ok(())
}
