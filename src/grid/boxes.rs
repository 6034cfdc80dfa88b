//! Boxes of values within flat arrays, and copies between them.

use super::{Region, X, Y, Z};

/// A place in a flat array, and the strides to the next row and plane.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, bytemuck::Pod, bytemuck::Zeroable)]
pub struct View {
    pub start: usize,
    pub row: usize,
    pub plane: usize,
}

impl View {
    #[inline]
    pub fn dense(start: usize, size: [usize; 3]) -> Self {
        Self { start, row: size[X], plane: size[X] * size[Y] }
    }

    /// The view from a cell further on.
    #[inline]
    pub fn advanced(&self, by: [isize; 3]) -> Self {
        Self { start: self.row_start(by[Y], by[Z]) + by[X] as usize, ..*self }
    }

    /// The length of an array that holds a box of this size. It saturates, so that it can guard unsafe code.
    pub fn end(&self, size: [usize; 3]) -> usize {
        if size.contains(&0) {
            return 0;
        }
        let spans =
            [size[X], (size[Y] - 1).saturating_mul(self.row), (size[Z] - 1).saturating_mul(self.plane)];
        spans.into_iter().fold(self.start, usize::saturating_add)
    }

    #[inline]
    fn row_start(&self, j: isize, k: isize) -> usize {
        self.start + j as usize * self.row + k as usize * self.plane
    }
}

#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, bytemuck::Pod, bytemuck::Zeroable)]
pub struct BoxCopy {
    pub from: View,
    pub to: View,
    pub size: [usize; 3],
}

impl BoxCopy {
    pub fn cells(&self) -> usize {
        self.size.iter().product()
    }

    /// The same copy in pieces of at most `max_cells`.
    pub fn pieces(self, max_cells: usize) -> impl Iterator<Item = Self> {
        Region::of_size(self.size).slabs(max_cells).map(move |piece| Self {
            from: self.from.advanced(piece.start),
            to: self.to.advanced(piece.start),
            size: piece.size(),
        })
    }

    pub fn between<T: Copy>(&self, from: &[T], to: &mut [T]) {
        for (source, target) in self.row_starts() {
            to[target..][..self.size[X]].copy_from_slice(&from[source..][..self.size[X]]);
        }
    }

    pub fn within<T: Copy>(&self, values: &mut [T]) {
        for (source, target) in self.row_starts() {
            values.copy_within(source..source + self.size[X], target);
        }
    }

    fn row_starts(&self) -> impl Iterator<Item = (usize, usize)> {
        Region::of_size(self.size).rows().map(|(j, k)| (self.from.row_start(j, k), self.to.row_start(j, k)))
    }
}
