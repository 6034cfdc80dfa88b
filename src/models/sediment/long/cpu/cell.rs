//! A cell of the block, with all that is known of the step. The twin of `Cell` in `kernels/sediment/long/step.cuh`.

use crate::fields::{ACTIVE, Array, FED, FREE};
use crate::lattice::Lattice;
use crate::long::kernels::{Inlet, Step};
use crate::long::physics::{Four, Pond, drain_weight, each_side};
use crate::params::{InputField, InputField::*, Params};
use crate::physics::{Constants, Mix, larger, smaller};
use halite_grid::{X, Y};

pub struct Scene<'a> {
    pub lattice: Lattice<'a>,
    pub step: Step,
    pub constants: Constants,
    /// For sand and for mud.
    pub is_marine: [bool; 2],
    pub has_record: bool,
    pub has_rivers: bool,
    pub has_uniform_ratio: bool,
    inlets: &'a [Inlet],
    factors: &'a [f64],
}

impl<'a> Scene<'a> {
    pub fn new(
        params: &Params,
        lattice: Lattice<'a>,
        step: Step,
        (inlets, factors): (&'a [Inlet], &'a [f64]),
    ) -> Self {
        Self {
            lattice,
            step,
            constants: params.constants(),
            is_marine: [MarineSand, MarineMud].map(|field| params.field(field).is_some()),
            has_record: params.pace.layers > 0,
            has_rivers: params.rivers.is_some(),
            has_uniform_ratio: params.has_uniform_ratio(),
            inlets,
            factors,
        }
    }

    #[inline(always)]
    pub fn cell(&'a self, i: isize, j: isize) -> Cell<'a> {
        Cell { scene: self, at: self.lattice.place(i, j) }
    }
}

/// Its sides are numbered west, east, south, north.
#[derive(Clone, Copy)]
pub struct Cell<'a> {
    pub scene: &'a Scene<'a>,
    pub at: usize,
}

impl Cell<'_> {
    pub fn global(self) -> [isize; 3] {
        let block = &self.scene.lattice.block;
        block.padded().moved(block.origin()).cell_at(self.at)
    }

    #[inline(always)]
    pub fn beyond(self, side: usize) -> Self {
        let distance = if side < 2 { 1 } else { self.scene.lattice.pitch };
        Self { at: if side % 2 == 1 { self.at + distance } else { self.at - distance }, ..self }
    }

    #[inline(always)]
    pub fn get(self, array: Array, index: usize) -> f64 {
        self.scene.lattice[array].get(index, self.at)
    }

    #[inline(always)]
    pub fn set(self, array: Array, index: usize, value: f64) {
        self.scene.lattice[array].set(index, self.at, value);
    }

    /// The neighbors' values.
    #[inline(always)]
    pub fn around(self, array: Array, index: usize) -> Four {
        each_side!(side => self.beyond(side).get(array, index))
    }

    #[inline(always)]
    pub fn input(self, field: InputField) -> f64 {
        self.scene.lattice.input(field, self.at)
    }

    /// Of an array that holds the east and the north faces.
    #[inline(always)]
    pub fn faces(self, array: Array) -> Four {
        [self.beyond(0).get(array, X), self.get(array, X), self.beyond(2).get(array, Y), self.get(array, Y)]
    }

    /// Outward.
    #[inline(always)]
    pub fn fluxes(self) -> Four {
        let [west, east, south, north] = self.faces(Array::Next);
        [-west, east, -south, north]
    }

    #[inline(always)]
    pub fn is(self, kind: u8) -> bool {
        self.scene.lattice.kinds[self.at] & kind != 0
    }

    /// Of a free cell: its sediment and its water, in m/yr.
    #[inline(always)]
    pub fn supply(self) -> (Mix, f64) {
        let sediment = Mix { sand: self.input(SandSource), mud: self.input(MudSource) };
        let own = (sediment, self.input(Rain) * self.scene.step.rain_factor);
        if self.is(FED) { self.with_inlets(own) } else { own }
    }

    #[cold]
    fn with_inlets(self, own: (Mix, f64)) -> (Mix, f64) {
        let cell = self.global();
        let overlap = |[from, to]: [f64; 2], start: isize| {
            larger(smaller(to, start as f64 + 1.0) - larger(from, start as f64), 0.0)
        };
        self.scene.inlets.iter().fold(own, |(Mix { sand, mud }, water), inlet| {
            let cover = overlap(inlet.cells[X], cell[X]) * overlap(inlet.cells[Y], cell[Y]);
            (
                Mix { sand: sand + inlet.supply.sand * cover, mud: mud + inlet.supply.mud * cover },
                water + inlet.water * cover,
            )
        })
    }

    #[inline(always)]
    pub fn subsidence(self) -> f64 {
        let tectonics = self.scene.factors.iter().enumerate();
        tectonics
            .fold(self.input(Subsidence), |rate, (n, factor)| rate + self.get(Array::Tectonics, n) * factor)
    }

    /// Whether water ends here: in a fixed cell, or in the open sea.
    #[inline(always)]
    pub fn is_sink(self) -> bool {
        let Step { sea_level, transition_depth, .. } = self.scene.step;
        self.is(ACTIVE) && (!self.is(FREE) || self.get(Array::State, 0) <= sea_level - transition_depth)
    }

    #[inline(always)]
    pub fn pond(self) -> Pond {
        Pond { level: self.get(Array::Water, 0), distance: self.get(Array::Water, 1) }
    }

    /// The weights by which water drains from this cell to each neighbor, and from each neighbor to it.
    #[inline(always)]
    pub fn drain_weights(self) -> [Four; 2] {
        let (own, others, weights) =
            (self.pond(), each_side!(side => self.beyond(side).pond()), self.scene.step.drain_weights);
        [
            each_side!(side => drain_weight(weights[side / 2], own, others[side])),
            each_side!(side => drain_weight(weights[side / 2], others[side], own)),
        ]
    }
}
