//! The wavevector of each coefficient, and what it adds to the sums. `kernels/copolymer/accumulate.cu` is the twin.
//!
//! With sₐ = 1 − cos kₐ, the eigenvalue of −L is q = c₁ Σs − c₂ Σss + c₃ sss, which keeps its digits for long waves.

use std::array::from_fn;
use std::f64::consts::PI;

use num_complex::Complex64;

use super::windows::Windows;
use crate::params::Params;
use halite_device::mirror;
use halite_grid::{Grid, X, Y, Z};
use halite_numerics::fourier::mode;
use halite_numerics::spectrum::{Layout, Portion};
use halite_numerics::{ExactSum, FixedPoint};

/// The modes of a line that are summed in order, before their sum joins the exact one.
pub const SEGMENT: usize = 32;
/// The power, and its products with |k|, with the long-range term and with the three stresses.
pub const TERMS: usize = 6;
/// A mode exactly between two shells goes to the outer one, however its radius was rounded.
const SHELL_ROUNDING: f64 = 0.5 + 1e-9;

mirror! {
    pub struct Wave as Wave {
        /// In shells.
        number: f64,
        half_sine: f64,
        half_cosine: f64,
    }
}

impl Wave {
    /// Of `periods` in `cells`, on a lattice with `longest` cells along an axis.
    fn new(periods: f64, cells: usize, longest: usize) -> Self {
        let (half_sine, half_cosine) = libm::sincos(PI * periods / cells as f64);
        Self { number: periods * longest as f64 / cells as f64, half_sine, half_cosine }
    }

    /// The difference, wrapped into the zone. Only the number's magnitude is kept.
    #[inline(always)]
    fn less(self, other: Self, longest: f64) -> Self {
        let number = (self.number - other.number).abs();
        Self {
            number: if 2.0 * number > longest { longest - number } else { number },
            half_sine: self.half_sine * other.half_cosine - self.half_cosine * other.half_sine,
            half_cosine: self.half_cosine * other.half_cosine + self.half_sine * other.half_sine,
        }
    }
}

mirror! {
    /// One x mode.
    pub struct Column as Column {
        wave: Wave,
        /// What the offset takes from its ky.
        slip: Wave,
        /// 2 if it stands for its conjugate too, else 1.
        pub copies: u32,
        /// Where its first row goes in the window of the yz projection.
        pub window_row: u32,
    }
}

/// A sum of powers, in the limbs of `fixed_point`.
pub type Sums = [u64; 2];

/// Sums cannot overflow while the total power is about the number of cells or less.
pub fn fixed_point(grid: Grid) -> FixedPoint {
    let bits = 62 - grid.cells().next_power_of_two().ilog2() as i32;
    FixedPoint::new(-bits, bits)
}

mirror! {
    pub struct Constants as Constants {
        /// c₁, c₂ and c₃.
        laplacian: [f64; 3],
        /// 2α on the field's axis.
        electric: [f64; 3],
        b: f64,
        d: f64,
        longest: f64,
        pub fixed: FixedPoint,
        pub shells: usize,
        /// Of a line.
        pub samples: usize,
        /// The lines of each column; 0 in 2D, where a column is one line along y.
        rows: usize,
        /// The portion's x mode that `columns` start with.
        first_column: usize,
    }
}

/// The modes of one rank's lines.
pub struct Modes {
    pub constants: Constants,
    pub columns: Vec<Column>,
    /// Those along a line, and in 3D then the block's along y.
    pub waves: Vec<Wave>,
    /// If the projections are made.
    pub windows: Option<Windows>,
}

/// What a line's modes share.
#[derive(Clone, Copy)]
pub struct Line {
    pub column: Column,
    row: Wave,
}

impl Modes {
    pub fn new(
        params: &Params,
        layout: &Layout,
        portion: &Portion,
        [offset, electric_strength]: [f64; 2],
        projects: bool,
    ) -> Self {
        let (grid, longest) = (params.grid, params.longest_axis());
        let periods = |axis: usize, index: usize| {
            if layout.is_walled(axis) { index as f64 / 2.0 } else { mode(index, grid.shape[axis]) as f64 }
        };
        let wave = |axis: usize, index: usize| Wave::new(periods(axis, index), grid.shape[axis], longest);
        let windows = projects.then(|| Windows::new(layout, portion, offset));
        let (first_column, last_axis) = (portion.columns().start, layout.last_axis());
        let column = |n: usize| {
            let index = portion.modes.start + n;
            let (slip, height) = (periods(X, index) * offset / grid.shape[X] as f64, grid.shape[Y]);
            Column {
                wave: wave(X, index),
                slip: Wave::new(slip - height as f64 * (slip / height as f64).round(), height, longest),
                copies: 1 + u32::from(layout.has_conjugate(index)),
                window_row: windows.as_ref().map_or(0, |windows| windows.first_rows[n - first_column] as u32),
            }
        };
        let columns = portion.columns().map(column).collect();
        let rows = if last_axis == Z { portion.rows } else { 0 };
        let across = (layout.block.origin()[Y] as usize..).take(rows).map(|index| wave(Y, index));
        let (parts, whole) = if last_axis == Z { ([11.0, 5.0, 2.0], 20.0) } else { ([2.0, 1.0, 0.0], 3.0) };
        let electric = |axis| if params.electric_axis == Some(axis) { electric_strength } else { 0.0 };
        let constants = Constants {
            laplacian: parts.map(|part| part / whole),
            electric: from_fn(|axis| 2.0 * electric(axis)),
            b: params.melt.b,
            d: params.melt.d,
            longest: longest as f64,
            fixed: fixed_point(grid),
            shells: longest / 2 + 1,
            samples: grid.shape[last_axis],
            rows,
            first_column,
        };
        let waves = (0..constants.samples).map(|index| wave(last_axis, index)).chain(across).collect();
        Self { constants, columns, waves, windows }
    }

    /// The sums in the windows of the projections.
    pub fn window_sums(&self) -> usize {
        self.windows.as_ref().map_or(0, |windows| windows.places.end)
    }

    /// A line's place among `columns`, and among the block's rows.
    #[inline(always)]
    pub fn place(&self, line: usize) -> [usize; 2] {
        let rows = self.constants.rows.max(1);
        [line / rows - self.constants.first_column, line % rows]
    }

    #[inline(always)]
    pub fn line(&self, line: usize) -> Line {
        let ([column, row], c) = (self.place(line), &self.constants);
        Line { column: self.columns[column], row: self.waves[if c.rows > 0 { c.samples + row } else { 0 }] }
    }

    /// The power of a coefficient; the mean has none.
    #[inline(always)]
    pub fn power(&self, line: &Line, sample: usize, value: Complex64) -> f64 {
        let is_mean = line.column.wave.number == 0.0 && line.row.number == 0.0 && sample == 0;
        if is_mean { 0.0 } else { value.re * value.re + value.im * value.im }
    }

    /// The shell of a mode, and its terms for a power of 1.
    #[inline(always)]
    pub fn weights(&self, line: &Line, sample: usize) -> (usize, [f64; TERMS]) {
        let (c, [c1, c2, c3]) = (&self.constants, self.constants.laplacian);
        let (row, z) =
            if c.rows > 0 { (line.row, self.waves[sample]) } else { (self.waves[sample], line.row) };
        let k = [line.column.wave, row.less(line.column.slip, c.longest), z];
        let radius =
            (k[X].number * k[X].number + k[Y].number * k[Y].number + k[Z].number * k[Z].number).sqrt();
        let s: [f64; 3] = from_fn(|axis| 2.0 * k[axis].half_sine * k[axis].half_sine);
        let sine: [f64; 3] = from_fn(|axis| 2.0 * k[axis].half_sine * k[axis].half_cosine);
        // ∂q/∂s along an axis, from the other two.
        let slope = |a: f64, b: f64| c1 - c2 * (a + b) + c3 * a * b;
        let slopes = [slope(s[Y], s[Z]), slope(s[X], s[Z]), slope(s[X], s[Y])];
        let q = s[X] * slopes[X] + c1 * (s[Y] + s[Z]) - c2 * s[Y] * s[Z];
        let inverse = if q > 0.0 { 1.0 / q } else { 0.0 };
        let stiffness = c.d - c.b * inverse * inverse;
        let stress = |a: usize, b: usize| sine[a] * sine[b] * slopes[b] * stiffness;
        let energy = (c.b + c.electric[X] * s[X] + c.electric[Y] * s[Y] + c.electric[Z] * s[Z]) * inverse;
        let weights =
            [1.0, radius, energy, stress(X, Y), stress(X, X) - stress(Y, Y), stress(Y, Y) - stress(Z, Z)];
        ((radius + SHELL_ROUNDING) as i64 as usize, weights)
    }
}

#[derive(Clone, Default)]
pub struct Totals {
    pub terms: [ExactSum; TERMS],
    /// `Sums`, and the number of modes.
    pub shells: Vec<[u64; 3]>,
}

impl Totals {
    pub fn add(&mut self, other: Self) {
        self.shells.resize(self.shells.len().max(other.shells.len()), [0; 3]);
        FixedPoint::add(self.shells.as_flattened_mut(), other.shells.as_flattened());
        for (sum, term) in self.terms.iter_mut().zip(other.terms) {
            *sum = std::mem::take(sum).plus(term);
        }
    }
}
