//! What ψ's spectrum tells: the structure factor and its projections, the domain size, the long-range
//! energy and the stress.
//!
//! All sums across lines are taken in integers, so they have the same bits for any split and backend.

mod analysis;
pub mod modes;
mod projections;
pub mod windows;

pub use self::analysis::{Accumulator, Analysis, Snapshot, bytes, room};
pub use self::modes::Modes;
pub use self::projections::Projections;
