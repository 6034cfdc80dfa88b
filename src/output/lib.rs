//! The files of a run: `fields.h5`, `fields.xdmf`, checkpoints, `summary.json` and `case.toml`.

#![allow(unsafe_code)]

mod arrays;
pub mod checkpoint;
mod chunk_index;
mod contents;
pub mod disk;
mod fields;
pub mod figure;
mod file_driver;
mod folder;
mod h5;
mod journal;
mod labels;
mod lock;
mod map;
pub mod mending;
mod numbers;
mod overlay;
mod place;
pub mod report_files;
mod shared_file;
mod signature;
mod slabs;
pub mod summary;
mod table;
mod timeline;
mod xdmf;

pub use self::arrays::{Array, ArrayAxis, ArrayLabel, ArrayReader, ArrayWriter, Coordinates};
pub use self::contents::{AxisList, Contents, Due, MAX_NAME_BYTES, NamedAxis, Quantity, Rows};
pub use self::fields::{FieldsFile, LastSteps};
pub use self::folder::{CASE, CASE_HEADING, Folder, JOB};
pub use self::journal::Journal;
pub use self::labels::Labels;
pub use self::lock::Lock;
pub use self::numbers::Numbers;
pub use self::place::Support;
pub use self::signature::Signature;
pub use self::slabs::{SLAB_BYTES, Slabs, Values};
