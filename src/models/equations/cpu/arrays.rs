//! The banks, as threads read them and write their own tiles.

#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ops::Range;

use crate::kernels::Banks;
use crate::pass::{Array, Pass, Source};
use halite_device::Real;
use halite_device::cpu::Cpu;
use halite_grid::{Block, Region, Tiles, X};

pub struct Arrays<'a, T> {
    banks: [*mut T; 6],
    block: &'a Block,
    pass: &'a Pass,
    borrowed: PhantomData<&'a mut T>,
}

// SAFETY: threads reach the banks only through a `Tile`, which writes its own cells alone.
unsafe impl<T: Send> Sync for Arrays<'_, T> {}

impl<'a, T: Real> Arrays<'a, T> {
    pub fn new(banks: &'a mut Banks<Cpu, T>, pass: &'a Pass, block: &'a Block) -> Self {
        let holds = |array: Array| (array.index + 1) * block.stored() <= banks[array.bank].len();
        assert!(pass.stores.iter().all(|store| holds(store.0)));
        for stage in &pass.stages {
            if let Source::Array(array) = stage.source {
                assert!(
                    holds(array) && (stage.rim == [0; 3] || pass.stores.iter().all(|store| store.0 != array))
                );
            }
        }
        Self { banks: banks.0.each_mut().map(|bank| bank.as_mut_ptr()), block, pass, borrowed: PhantomData }
    }

    /// Only one thread may have a tile at a time, as `Pool::share_out` sees to.
    pub fn tile(&self, tiles: &Tiles, number: usize) -> Tile<'_, T> {
        assert_eq!(tiles[number].intersection(&self.block.local()), tiles[number]);
        Tile { arrays: self, cells: tiles[number] }
    }
}

pub struct Tile<'a, T> {
    arrays: &'a Arrays<'a, T>,
    pub cells: Region,
}

impl<T: Real> Tile<'_, T> {
    /// The first of some stored values of an array.
    fn address(&self, array: Array, values: &Range<usize>) -> *mut T {
        let stored = self.arrays.block.stored();
        assert!(values.start <= values.end && values.end <= stored);
        self.arrays.banks[array.bank as usize].wrapping_add(array.index * stored + values.start)
    }

    /// For prefetching.
    #[inline]
    pub fn addresses(&self, array: Array, values: Range<usize>) -> Range<usize> {
        let start = self.address(array, &values).addr();
        start..start + values.len() * size_of::<T>()
    }

    /// Stored values of the array that a stage reads. They must lie within the stage's rim of the tile.
    #[inline]
    pub fn read(&self, stage: usize, values: Range<usize>) -> &[T] {
        let Source::Array(array) = self.arrays.pass.stages[stage].source else {
            unreachable!("only an array is read")
        };
        // SAFETY: `new` found the array in its bank. If the pass writes it too, its rim is 0, so these are the tile's own
        // cells, which are written only through `&mut self`.
        unsafe { std::slice::from_raw_parts(self.address(array, &values), values.len()) }
    }

    /// The tile's part of a row, in the array of one of the pass's stores.
    #[inline]
    pub fn row_mut(&mut self, store: usize, j: isize, k: isize) -> &mut [T] {
        let first = [self.cells.start[X], j, k];
        assert!(self.cells.contains(first));
        let start = self.arrays.block.view_from(first).start;
        let values = start..start + self.cells.range(X).len();
        // SAFETY: `new` found the array in its bank. The cells are this tile's, and `Tiles` never overlap.
        unsafe {
            std::slice::from_raw_parts_mut(
                self.address(self.arrays.pass.stores[store].0, &values),
                values.len(),
            )
        }
    }
}
