//! The Galerkin matrices of one δ, as sums over chords that the threads share.

use ndarray::linalg::general_mat_mul;
use ndarray::{Array1, Array2, ArrayView2, ArrayViewMut2, Axis, aview1, concatenate, s};

use super::march::{March, Molecules, Outflow};
use crate::section::{Chord, Walls};
use halite_device::cpu::Pool;

/// A sum is cut into this many parts whatever the threads, so that they do not change its bits.
const PARTS: usize = 32;
/// So many chords give a matrix product enough rows to run at full speed.
const BATCH: usize = 8;
/// Wall layers start at three mean free paths, and each is a quarter as wide as the last.
const LAYERS: i32 = 4;
/// A mirrored path is followed until only this share of its molecules is left, or through so many reflections.
const LAST_SHARE: f64 = 1e-3;
const MOST_REFLECTIONS: usize = 64;

type Weighted = (Chord, f64);

pub struct Assembly<'a> {
    walls: &'a dyn Walls,
    chords: &'a [Weighted],
    molecules: &'a Molecules,
    /// 1 − α.
    reflection: f64,
    /// Of the wall layers, the narrowest last.
    pub widths: Vec<f64>,
    march: March<'a>,
}

impl<'a> Assembly<'a> {
    pub fn new(
        walls: &'a dyn Walls,
        chords: &'a [Weighted],
        molecules: &'a Molecules,
        delta: f64,
        reflection: f64,
    ) -> Self {
        let radius = walls.radius();
        let layers = (0..LAYERS).map(|level| 3.0 / (delta + 1.0 / radius) / 4f64.powi(level));
        // In a dense gas those are all thin, and the corners need one of the section's own size.
        let widths: Vec<f64> =
            (delta * radius > 10.0).then_some(radius / 2.0).into_iter().chain(layers).collect();
        let longest = chords.iter().map(|(chord, _)| chord.length).fold(0.0, f64::max);
        let march = March::new(molecules, delta, 2.0 * widths[widths.len() - 1] / longest, walls.has_core());
        Self { walls, chords, molecules, reflection, widths, march }
    }

    /// One for each speed and node of each chord.
    pub fn updates(&self) -> u128 {
        (self.chords.len() * self.march.nodes.len() * self.molecules.speeds.len()) as u128
    }

    /// ∫φφ of the trial functions as they come.
    pub fn overlaps(&self, pool: &Pool) -> Array2<f64> {
        let count = self.sample([self.chords[0].0].into_iter()).ncols();
        self.sum(pool, (count, count), &|batch, total| {
            let mut values = self.sample(batch.iter().map(|(chord, _)| *chord));
            let areas = batch.iter().flat_map(|(chord, weight)| {
                self.march.node_weights.iter().map(move |share| weight * chord.length * share)
            });
            values.rows_mut().into_iter().zip(areas).for_each(|(mut row, area)| row *= area.sqrt());
            general_mat_mul(1.0, &values.t(), &values, 1.0, total);
        })
    }

    /// M and the kernels over the combinations in `basis`, with the constant 1 as a last function.
    ///
    /// The functions' values are combined before any product is summed. Combining the finished matrices would
    /// magnify their rounding, which ruins the tiny M − δK₀ of a dense gas.
    pub fn matrices(&self, pool: &Pool, basis: &Array2<f64>) -> Vec<Array2<f64>> {
        let one = Array2::from_shape_fn((basis.nrows(), 1), |(n, _)| f64::from(n == 0));
        let basis = concatenate![Axis(1), basis.view(), one];
        let (functions, nodes) = (basis.ncols(), self.march.nodes.len());
        let width = self.march.matrix_count() * functions;
        let side_by_side = self.sum(pool, (functions, width), &|batch, total| {
            let values = self.sample(batch.iter().map(|(chord, _)| *chord)).dot(&basis);
            let of_chords = || batch.iter().zip(values.axis_chunks_iter(Axis(0), nodes));
            let mut responses = vec![0.0; values.nrows() * width];
            for ((&(chord, weight), values), response) in of_chords().zip(responses.chunks_mut(nodes * width))
            {
                let local = self.march.matrices(chord.length);
                let response = ArrayViewMut2::from_shape((local.nrows(), functions), response);
                general_mat_mul(
                    weight,
                    &local,
                    &values,
                    0.0,
                    &mut response.expect("a row for each node and matrix"),
                );
            }
            let responses = ArrayView2::from_shape((values.nrows(), width), &responses);
            general_mat_mul(1.0, &values.t(), &responses.expect("the same values"), 1.0, total);
            if self.reflection > 0.0 {
                self.add_reflections(batch, values.view(), &basis, total);
            }
        });
        // The chords were marched one way, and the other way gives the transpose.
        side_by_side
            .axis_chunks_iter(Axis(1), functions)
            .map(|matrix| (&matrix + &matrix.t()) / 2.0)
            .collect()
    }

    /// Adds what the mirrored inflow at both ends of each chord gives to the kernels. By reciprocity, a function
    /// weighs an inflow by its own outflow through the same end.
    fn add_reflections(
        &self,
        batch: &[Weighted],
        values: ArrayView2<'_, f64>,
        basis: &Array2<f64>,
        total: &mut Array2<f64>,
    ) {
        let (Molecules { speeds, weights }, functions) = (self.molecules, basis.ncols());
        let (mut leaving, mut entering) = (Array2::zeros((0, functions)), Array2::zeros((0, basis.nrows())));
        for (&(chord, weight), values) in
            batch.iter().zip(values.axis_chunks_iter(Axis(0), self.march.nodes.len()))
        {
            let flux = weight / 2.0
                * self.march.outflow(chord.length).of_source
                * aview1(speeds).insert_axis(Axis(1));
            for (chord, values) in [(chord, values), (chord.reversed(), values.slice(s![..;-1, ..]))] {
                leaving.append(Axis(0), flux.dot(&values).view()).expect("as many functions");
                entering.append(Axis(0), self.mirrored_inflow(chord).view()).expect("as many functions");
            }
        }
        let entering = entering.dot(basis);
        for (mut kernel, weights) in total.axis_chunks_iter_mut(Axis(1), functions).skip(1).zip(weights) {
            let weighted = &entering * &Array1::from(weights.repeat(2 * batch.len())).insert_axis(Axis(1));
            general_mat_mul(1.0, &leaving.t(), &weighted, 1.0, &mut kernel);
        }
    }

    /// What the wall at the end of `chord` mirrors back along it, as [speed][trial function]. It follows the molecules'
    /// path backward. Where it stops, it takes the earlier path to repeat the part that it has seen. That is exact in round
    /// sections, and elsewhere it loses no molecules, which walls that mostly mirror could not afford.
    fn mirrored_inflow(&self, mut chord: Chord) -> Array2<f64> {
        let mut surviving = Array1::<f64>::ones(self.molecules.speeds.len());
        let (mut path, mut shares) = (Vec::new(), Vec::<Array2<f64>>::new());
        loop {
            chord = self.walls.mirror(&chord);
            let Outflow { of_source, transmission } = self.march.outflow(chord.length);
            surviving *= self.reflection;
            path.push(chord.reversed());
            shares.push(of_source * surviving.view().insert_axis(Axis(1)));
            surviving *= &transmission;
            let left = self.reflection * surviving.abs().dot(&aview1(&self.molecules.weights[0]));
            if self
                .walls
                .period()
                .map_or(left < LAST_SHARE || path.len() == MOST_REFLECTIONS, |period| path.len() == period)
            {
                break;
            }
        }
        let shares: Vec<ArrayView2<'_, f64>> = shares.iter().map(|shares| shares.view()).collect();
        let shares = concatenate(Axis(1), &shares).expect("as many speeds");
        shares.dot(&self.sample(path.into_iter())) / (1.0 - surviving).insert_axis(Axis(1))
    }

    /// The trial functions at the nodes of some chords, as [chord × node][function].
    fn sample(&self, chords: impl ExactSizeIterator<Item = Chord>) -> Array2<f64> {
        let (rows, mut values) = (chords.len() * self.march.nodes.len(), Vec::new());
        for (row, point) in
            chords.flat_map(|chord| self.march.nodes.iter().map(move |&node| chord.at(node))).enumerate()
        {
            self.walls.trial_functions(point, &self.widths, &mut values);
            if row == 0 {
                values.reserve_exact((rows - 1) * values.len());
            }
        }
        Array2::from_shape_vec((rows, values.len() / rows), values).expect("every node has every function")
    }

    /// `add` adds a batch of chords to a matrix.
    fn sum(&self, pool: &Pool, shape: (usize, usize), add: &AddBatch<'_>) -> Array2<f64> {
        let parts = pool.map(PARTS, 1, |part| {
            let [first, end] = [part, part + 1].map(|part| part * self.chords.len() / PARTS);
            let mut total = Array2::zeros(shape);
            self.chords[first..end].chunks(BATCH).for_each(|batch| add(batch, &mut total));
            total
        });
        parts.iter().fold(Array2::zeros(shape), |total, part| total + part)
    }
}

type AddBatch<'a> = dyn Fn(&[Weighted], &mut Array2<f64>) + Sync + 'a;
