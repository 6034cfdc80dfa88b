//! The files of a run: `fields.h5`, `fields.xdmf`, checkpoints, `summary.json` and `case.toml`.

#![allow(unsafe_code)]

mod arrays;
pub mod checkpoint;
mod chunk_index;
mod contents;
pub mod disk;
mod fields;
pub mod figure;
mod folder;
mod h5;
mod journal;
mod lock;
mod numbers;
mod place;
pub mod report_files;
mod shared_file;
pub mod summary;
mod table;
mod timeline;
mod xdmf;

pub use self::arrays::{Array, ArrayAxis, ArrayLabel, ArrayReader, ArrayWriter, Coordinates};
pub use self::contents::{AxisList, Contents, Due, MAX_NAME_BYTES, NamedAxis, Quantity, Rows};
pub use self::fields::FieldsFile;
pub use self::folder::{CASE_HEADING, Folder};
pub use self::journal::Journal;
pub use self::lock::Lock;
pub use self::numbers::Numbers;
pub use self::place::Support;
pub use self::shared_file::{Labels, Slabs, Values};
