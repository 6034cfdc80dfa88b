//! The files of a run: `fields.h5`, `fields.xdmf`, `summary.json` and `case.toml`.

mod fields;
mod folder;
mod h5;
pub mod summary;
mod xdmf;

pub use self::fields::{Contents, FieldsFile, Quantity};
pub use self::folder::Folder;

/// Of `fields.h5` and `summary.json`.
pub const FORMAT_VERSION: u32 = 1;
pub const HALITE_VERSION: &str = env!("CARGO_PKG_VERSION");
