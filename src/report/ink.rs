//! The colors and places that every kind of picture is drawn with.

pub type Color = [u8; 3];
/// In pixels, from the top left.
pub type Pixel = [f32; 2];

pub const INK: Color = [34, 34, 38];
pub const PAPER: Color = [255; 3];
