//! Coordinate reference systems, as far as they bear on heights, on the size of cells and on a result's place.

pub mod cf;
mod describe;
pub mod epsg;
pub mod geokeys;
pub mod projection;
pub mod system;
pub mod wkt;
