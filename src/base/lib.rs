//! What every part of halite uses: its error, the wording of quantities, and the versions in its files.

mod error;
pub mod text;
pub mod version;

pub use self::error::{Context, Error, Exit, Result};
