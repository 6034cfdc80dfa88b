//! Pictures, self-contained pages and exports, from a run's files alone. They need no system font or library.

mod axis;
mod canvas;
mod chart;
mod export;
mod page;
mod palette;
mod panels;
mod plot_area;
mod raster;
mod run;
mod store;

pub use self::axis::Axis;
pub use self::chart::{Chart, Curve, Stroke, picture};
pub use self::export::{Exports, Frames, export};
pub use self::page::Page;
pub use self::run::plot;
