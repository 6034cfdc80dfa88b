//! Whether a mesh is closed, and the mending of cracks that only rounding has opened.
//!
//! In a closed mesh each edge is walked as often one way as the other. CAD programs that mesh each face by itself
//! leave corners that differ in their last digits, and corners in the middle of a neighbor's edge.

use std::collections::BTreeMap;

use crate::shapes::Point;
use crate::shapes::ray::{SKEW, cross, difference, dot};
use halite_base::text::joined;
use halite_base::{Error, Result};
use halite_readers::Triangle;

/// A corner's bits, with -0 as 0.
type Corner = [u64; 3];

/// Closes cracks that are at most `width` wide, and refuses a mesh with any other opening.
pub fn close(triangles: &mut Vec<Triangle>, width: f64) -> Result<()> {
    if is_closed(triangles) {
        return Ok(());
    }
    weld(triangles, width);
    let mut onward = open_edges(triangles);
    while let Some(&start) = onward.keys().next() {
        let mut rim = vec![start];
        loop {
            // As many open edges leave a corner as reach it, so this walk comes back to its start.
            let here = rim[rim.len() - 1];
            let ends = onward.get_mut(&here).expect("an edge leaves the corner");
            let next = ends.pop().expect("no list is left empty");
            if ends.is_empty() {
                onward.remove(&here);
            }
            if next == start {
                break;
            }
            rim.push(next);
        }
        fill(rim.into_iter().map(point_of).collect(), width, triangles)?;
    }
    Ok(())
}

fn corner_of(point: Point) -> Corner {
    point.map(|x| (x + 0.0).to_bits())
}

fn point_of(corner: Corner) -> Point {
    corner.map(f64::from_bits)
}

/// A hash of each edge is added, and that of its reverse subtracted, which needs no table of the edges.
fn is_closed(triangles: &[Triangle]) -> bool {
    // This is the finalizer of SplitMix64 (Steele et al. 2014).
    let mix = |bits: u64| {
        let bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        bits ^ bits >> 31
    };
    let edge = |from: u64, to: u64| mix(from.wrapping_mul(3).wrapping_add(to));
    let sum = triangles.iter().fold(0_u64, |sum, triangle| {
        let [a, b, c] = triangle.map(|point| corner_of(point).into_iter().fold(1, |hash, x| mix(hash ^ x)));
        let edges = [(a, b), (b, c), (c, a)].into_iter();
        edges.fold(sum, |sum, (from, to)| sum.wrapping_add(edge(from, to)).wrapping_sub(edge(to, from)))
    });
    sum == 0
}

/// From each corner, the ends of the edges that no reverse edge matches.
fn open_edges(triangles: &[Triangle]) -> BTreeMap<Corner, Vec<Corner>> {
    let mut onward: BTreeMap<Corner, Vec<Corner>> = BTreeMap::new();
    for [a, b, c] in triangles.iter().map(|triangle| triangle.map(corner_of)) {
        for (from, to) in [(a, b), (b, c), (c, a)].into_iter().filter(|(from, to)| from != to) {
            let reverse =
                onward.get_mut(&to).and_then(|ends| Some((ends.iter().position(|&end| end == from)?, ends)));
            match reverse {
                Some((_, ends)) if ends.len() == 1 => drop(onward.remove(&to)),
                Some((place, ends)) => drop(ends.swap_remove(place)),
                None => onward.entry(from).or_default().push(to),
            }
        }
    }
    onward
}

/// Makes one of the corners of open edges that lie within `width` of each other.
fn weld(triangles: &mut [Triangle], width: f64) {
    let mut points: Vec<Point> = open_edges(triangles).into_keys().map(point_of).collect();
    points.sort_by(|&a, &b| dot(a, SKEW).total_cmp(&dot(b, SKEW)));
    let mut moved = BTreeMap::new();
    for (index, &point) in points.iter().enumerate() {
        let near =
            points[..index].iter().rev().take_while(|&&other| dot(difference(point, other), SKEW) <= width);
        if let Some(&twin) = near.filter(|&&other| length(difference(point, other)) <= width).last() {
            moved.insert(corner_of(point), *moved.get(&corner_of(twin)).unwrap_or(&twin));
        }
    }
    for point in triangles.as_flattened_mut() {
        *point = *moved.get(&corner_of(*point)).unwrap_or(point);
    }
}

/// Covers the opening within a rim with triangles that are at most `width` wide.
fn fill(mut rim: Vec<Point>, width: f64, triangles: &mut Vec<Triangle>) -> Result<()> {
    while rim.len() > 2 {
        let ear = |tip: usize| [rim[(tip + 1) % rim.len()], rim[tip], rim[(tip + rim.len() - 1) % rim.len()]];
        let is_thin = |[a, b, c]: Triangle| {
            let sides = [difference(a, b), difference(b, c), difference(c, a)];
            length(cross(sides[0], sides[1])) <= width * sides.map(length).into_iter().fold(0.0, f64::max)
        };
        let Some(tip) = (0..rim.len()).rfind(|&tip| is_thin(ear(tip))) else {
            return Err(Error::refused(format!(
                "the mesh is not closed: at its point ({}) a triangle has no neighbor, or one that faces the other \
                 way; export the part as a solid, or repair it in a mesh editor",
                joined(rim[0].map(|x| x as f32), ", ")
            )));
        };
        triangles.push(ear(tip));
        rim.remove(tip);
    }
    Ok(())
}

fn length(vector: Point) -> f64 {
    dot(vector, vector).sqrt()
}
