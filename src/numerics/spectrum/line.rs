//! The transform of a line as a short program, and its steps on the host. `kernels/spectrum.cu` has their twins.
//!
//! Stages follow Stockham, and need no reordering. A length with a large prime factor becomes a
//! convolution (Bluestein 1970), and a cosine transform a Fourier transform of the same length (Makhoul 1980).

use std::array::from_fn;
use std::f64::consts::{PI, TAU};
use std::ops::{Add, Mul, Sub};

use num_complex::Complex64;

use crate::fourier::next_fast_length;

const RADICES: [usize; 9] = [4, 2, 3, 5, 7, 11, 13, 17, 19];

/// The same on every machine, which the system's sine is not.
pub fn cis(angle: f64) -> Complex64 {
    Complex64::new(libm::cos(angle), libm::sin(angle))
}

halite_device::mirror! {
    #[derive(Default)]
    pub struct Tap as Tap {
        pub sample: usize,
        /// The weight, in parts, as a `double2` would be padded.
        re: f64,
        im: f64,
    }
}

impl Tap {
    fn new(sample: usize, Complex64 { re, im }: Complex64) -> Self {
        Self { sample, re, im }
    }
}

/// Each new sample is the sum of `terms` old ones, weighted.
pub struct Mix {
    pub taps: Vec<Tap>,
    pub terms: usize,
}

impl Mix {
    pub fn samples(&self) -> usize {
        self.taps.len() / self.terms
    }

    #[inline(always)]
    pub fn sample<const N: usize>(&self, n: usize, from: &[Lanes<N>]) -> Lanes<N> {
        let (first, last) = (self.taps[self.terms * n], self.taps[self.terms * (n + 1) - 1]);
        let sum = from[first.sample] * Complex64::new(first.re, first.im);
        if self.terms == 1 { sum } else { sum + from[last.sample] * Complex64::new(last.re, last.im) }
    }
}

/// Each of `entries` is followed by all the stages. One of `exits` ends the program.
pub struct LineProgram {
    pub entries: Vec<Mix>,
    /// Radices, each with the product of those before it.
    pub stages: Vec<[usize; 2]>,
    /// The powers of exp(−2πi / length).
    pub roots: Vec<Complex64>,
    pub exits: Vec<Mix>,
}

fn stages(length: usize) -> Option<Vec<[usize; 2]>> {
    let (mut stages, mut done) = (Vec::new(), 1);
    while done < length {
        let radix = RADICES.into_iter().find(|radix| (length / done).is_multiple_of(*radix))?;
        stages.push([radix, done]);
        done *= radix;
    }
    Some(stages)
}

impl LineProgram {
    /// What the stages transform, for a line of `samples`.
    pub fn length_for(samples: usize) -> usize {
        stages(samples).map_or_else(|| 16 * next_fast_length((2 * samples - 1).div_ceil(16)), |_| samples)
    }

    /// Sample n lies at `slots[n]`. Each of `outputs` lists the modes that one exit gives.
    pub fn new(slots: &[usize], is_cosine: bool, outputs: &[Vec<Option<usize>>]) -> Self {
        let (samples, length) = (slots.len(), Self::length_for(slots.len()));
        let is_convolved = length > samples;
        let chirp = |n: usize| {
            cis(if is_convolved { -PI * (n * n % (2 * samples)) as f64 / samples as f64 } else { 0.0 })
        };
        let source = |n: usize| if is_cosine { (2 * n).min(2 * (samples - n) - 1) } else { n };
        let mut taps: Vec<Tap> = (0..samples).map(|n| Tap::new(slots[source(n)], chirp(n))).collect();
        taps.resize(length, Tap::default());

        // A second forward transform stands in for the inverse, and leaves the samples reversed.
        let tap = |mode: usize, weight: Complex64| {
            let sample = if is_convolved { (length - mode) % length } else { mode };
            Tap::new(sample, weight * chirp(mode) / (samples as f64).sqrt())
        };
        let taps_of = |mode: &Option<usize>| match *mode {
            Some(mode) if is_cosine => {
                let turn = cis(-PI * mode as f64 / (2 * samples) as f64)
                    * if mode == 0 { 0.5 } else { 0.5f64.sqrt() };
                [tap(mode, turn), tap((samples - mode) % samples, turn.conj())]
            }
            Some(mode) => [tap(mode, Complex64::ONE); 2],
            None => [Tap::default(); 2],
        };
        let terms = 1 + usize::from(is_cosine);
        let exit = |modes: &Vec<_>| Mix {
            taps: modes.iter().flat_map(|mode| taps_of(mode).into_iter().take(terms)).collect(),
            terms,
        };
        let mut program = Self {
            entries: vec![Mix { taps, terms: 1 }],
            stages: stages(length).expect("the length was chosen for that"),
            roots: (0..length).map(|n| cis(-TAU * n as f64 / length as f64)).collect(),
            exits: outputs.iter().map(exit).collect(),
        };
        if is_convolved {
            let at_lag = |lag: usize| if lag < samples { chirp(lag).conj() } else { Complex64::ZERO };
            let sample = |n: usize| Lanes::<1>::load(&[at_lag(n.min(length - n)) / length as f64]);
            let mut kernel: Vec<_> = (0..length).map(sample).collect();
            let mut spare = kernel.clone();
            program.run_stages(&mut kernel, &mut spare);
            let taps = kernel.iter().enumerate().map(|(sample, value)| Tap::new(sample, value.lane(0)));
            program.entries.push(Mix { taps: taps.collect(), terms: 1 });
        }
        program
    }

    /// Leaves in `line` what an exit takes. Both lists must hold the slots, and the stages' length.
    #[inline(always)]
    pub fn run<const N: usize>(&self, line: &mut Vec<Lanes<N>>, spare: &mut Vec<Lanes<N>>) {
        for entry in &self.entries {
            for (n, sample) in spare[..entry.samples()].iter_mut().enumerate() {
                *sample = entry.sample(n, line);
            }
            std::mem::swap(line, spare);
            self.run_stages(line, spare);
        }
    }

    #[inline(always)]
    fn run_stages<const N: usize>(&self, line: &mut Vec<Lanes<N>>, spare: &mut Vec<Lanes<N>>) {
        for &[radix, done] in &self.stages {
            let (roots, gap) = (&self.roots, self.roots.len() / radix);
            for (group, to) in spare[..roots.len()].chunks_exact_mut(radix * done).enumerate() {
                let (from, turn) = (&line[group * done..], group * done);
                if radix == 4 {
                    let turns = [roots[turn], roots[2 * turn], roots[3 * turn]];
                    for n in 0..done {
                        [to[n], to[n + done], to[n + 2 * done], to[n + 3 * done]] =
                            four_point([from[n], from[n + gap], from[n + 2 * gap], from[n + 3 * gap]], turns);
                    }
                    continue;
                }
                for (mode, to) in to.chunks_exact_mut(done).enumerate() {
                    for (n, to) in to.iter_mut().enumerate() {
                        let (mut sum, mut power) = (from[n], 0);
                        for term in 1..radix {
                            power = if power + mode < radix { power + mode } else { power + mode - radix };
                            sum = sum + from[n + term * gap] * roots[power * gap];
                        }
                        *to = sum * roots[mode * turn];
                    }
                }
            }
            std::mem::swap(line, spare);
        }
    }
}

#[inline(always)]
fn four_point<const N: usize>([a, b, c, d]: [Lanes<N>; 4], turns: [Complex64; 3]) -> [Lanes<N>; 4] {
    let (even, odd, across) = (a + c, a - c, b - d);
    let (other, quarter) = (b + d, Lanes { re: across.im, im: from_fn(|n| -across.re[n]) });
    [even + other, (odd + quarter) * turns[0], (even - other) * turns[1], (odd - quarter) * turns[2]]
}

/// One sample of `N` lines.
#[derive(Clone, Copy)]
pub struct Lanes<const N: usize> {
    re: [f64; N],
    im: [f64; N],
}

impl<const N: usize> Lanes<N> {
    /// Missing lanes are zero.
    #[inline(always)]
    pub fn load(values: &[Complex64]) -> Self {
        let mut whole = [Complex64::ZERO; N];
        match values.first_chunk() {
            Some(all) => whole = *all,
            None => whole[..values.len()].copy_from_slice(values),
        }
        Self { re: from_fn(|n| whole[n].re), im: from_fn(|n| whole[n].im) }
    }

    #[inline(always)]
    pub fn lane(&self, n: usize) -> Complex64 {
        Complex64::new(self.re[n], self.im[n])
    }

    #[inline(always)]
    fn each(mut self, other: Self, combine: impl Fn(Complex64, Complex64) -> Complex64) -> Self {
        for n in 0..N {
            Complex64 { re: self.re[n], im: self.im[n] } = combine(self.lane(n), other.lane(n));
        }
        self
    }
}

impl<const N: usize> Add for Lanes<N> {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        self.each(other, Add::add)
    }
}

impl<const N: usize> Sub for Lanes<N> {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        self.each(other, Sub::sub)
    }
}

impl<const N: usize> Mul<Complex64> for Lanes<N> {
    type Output = Self;

    #[inline(always)]
    fn mul(self, factor: Complex64) -> Self {
        self.each(self, |value, _| value * factor)
    }
}
