//! Coordinate reference systems, as far as they bear on heights and on the size of cells.

pub mod cf;
pub mod epsg;
pub mod geokeys;
pub mod projection;
pub mod system;
pub mod wkt;
