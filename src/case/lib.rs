//! Case files: from text and overrides to checked values.
//!
//! Reading a key writes its default back, so the document ends as the case that was run.

mod compare;
mod curve;
mod document;
mod field;
pub mod formula;
mod history;
mod section;
mod shapes;
mod source;
pub mod tables;
mod time_function;

pub use self::compare::{Difference, differences};
pub use self::curve::Curve;
pub use self::document::{Document, Overrides};
pub use self::field::{Field, FieldKind};
pub use self::formula::{Formula, Input, pow};
pub use self::history::History;
pub use self::section::{Limit, Section};
pub use self::shapes::{Form, Frame, Point, Shape, mesh, ray, solid};
pub use self::source::read_text;
pub use self::time_function::TimeFunction;
