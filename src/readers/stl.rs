//! The triangles of an STL file, binary or text.

use std::path::Path;

use super::lines::lines;
use halite_base::text::excerpt;
use halite_base::{Context, Error, Result};

/// A binary file has 80 bytes of comment and a count. Each triangle then has a normal, three corners and a color.
const HEADER_BYTES: usize = 84;
const TRIANGLE_BYTES: usize = 50;
const REMEDY: &str = "export the part as STL again";

pub type Triangle = [[f64; 3]; 3];

/// The corners, in the file's order and units. Its normals are ignored, as many programs leave them out.
pub fn read_triangles(path: &Path) -> Result<Vec<Triangle>> {
    let read = || {
        let bytes = std::fs::read(path).or_refuse("cannot read the file")?;
        let triangles = of_binary(&bytes).map_or_else(|| of_text(path), Ok)?;
        if triangles.is_empty() {
            return Err(Error::refused(format!("this is no STL file, or it has no triangles; {REMEDY}")));
        }
        match triangles.iter().position(|corners| !corners.as_flattened().iter().all(|x| x.is_finite())) {
            Some(index) => Err(Error::refused(format!("triangle {} is not finite; {REMEDY}", index + 1))),
            None => Ok(triangles),
        }
    };
    read().map_err(|error| error.prefixed(path.display()))
}

/// Only its size tells a binary file, since its comment often starts with `solid`, as a text file does.
fn of_binary(bytes: &[u8]) -> Option<Vec<Triangle>> {
    let (header, records) = bytes.split_first_chunk::<HEADER_BYTES>()?;
    let count = u32::from_le_bytes(*header.last_chunk()?) as usize;
    let corners = |record: &[u8; TRIANGLE_BYTES]| {
        let numbers = &record.as_chunks().0[3..];
        [0, 3, 6].map(|first| [0, 1, 2].map(|axis| f32::from_le_bytes(numbers[first + axis]).into()))
    };
    (records.len() == count * TRIANGLE_BYTES).then(|| records.as_chunks().0.iter().map(corners).collect())
}

fn of_text(path: &Path) -> Result<Vec<Triangle>> {
    let not_text = "this is not text, nor has it the size that a binary STL file's header gives";
    let (mut triangles, mut corners) = (Vec::new(), Vec::new());
    for line in lines(path)? {
        let (number, line) = line.map_err(|_| Error::refused(format!("{not_text}; {REMEDY}")))?;
        let refuse = |cause: String| Error::refused(format!("line {number}: {cause}; {REMEDY}"));
        let mut words = line.split_whitespace();
        match words.next() {
            Some(word) if word.eq_ignore_ascii_case("vertex") => {
                let corner = [(); 3].map(|()| words.next().and_then(number_in));
                let ([Some(x), Some(y), Some(z)], None) = (corner, words.next()) else {
                    return Err(refuse(format!(
                        "`{}` is not a vertex of three numbers",
                        excerpt(line.trim())
                    )));
                };
                corners.push([x, y, z]);
            }
            Some(word) if word.eq_ignore_ascii_case("endloop") => {
                let wrong_count = |_| refuse(format!("the facet has {} corners, and not 3", corners.len()));
                triangles.push(corners[..].try_into().map_err(wrong_count)?);
                corners.clear();
            }
            _ => {}
        }
    }
    Ok(triangles)
}

/// Some programs write the decimal comma of their locale.
fn number_in(word: &str) -> Option<f64> {
    word.parse().or_else(|_| word.replace(',', ".").parse()).ok()
}
