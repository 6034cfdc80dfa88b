//! Pictures, self-contained pages and exports, from a run's files alone. They need no system font or library.

mod axis;
mod bars;
mod canvas;
mod chart;
mod export;
mod ink;
mod page;
mod palette;
mod panels;
mod plot_area;
mod raster;
mod run;
mod store;
mod svg;

pub use self::axis::Axis;
pub use self::bars::Bar;
pub use self::chart::{Chart, Curve, Stroke, drawing, picture};
pub use self::export::{Exports, Frames, export};
pub use self::page::Page;
pub use self::palette::GRAY;
pub use self::run::plot;
