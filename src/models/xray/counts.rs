//! What a camera counts: photons, a dark level and read noise.

use std::f64::consts::TAU;

use super::params::Counter;
use halite_numerics::random::philox;

/// From this mean on, Poisson numbers are drawn by rejection.
const LARGE_MEAN: f64 = 10.0;
/// From this count on, Stirling's series is exact to rounding.
const LARGE_COUNT: f64 = 100.0;

/// The random numbers of one pixel of one frame.
struct Draws {
    seed: u64,
    /// The data set in the top two bits, then the frame, and then 16 bits that count the pairs.
    step: u64,
    pixel: u64,
}

impl Draws {
    /// Strictly between 0 and 1.
    fn uniform_pair(&mut self) -> [f64; 2] {
        let [a, b, c, d] = philox::<10>(self.seed, self.step, self.pixel).map(u64::from);
        self.step += 1;
        [a << 32 | b, c << 32 | d].map(|bits| ((bits >> 12) as f64 + 0.5) * f64::EPSILON)
    }

    fn normal(&mut self) -> f64 {
        let [size, turn] = self.uniform_pair();
        (-2.0 * libm::log(size)).sqrt() * libm::cos(TAU * turn)
    }

    fn poisson(&mut self, mean: f64) -> f64 {
        match mean {
            ..=0.0 => 0.0,
            ..LARGE_MEAN => self.by_inversion(mean),
            ..f64::INFINITY => self.by_rejection(mean),
            _ => mean,
        }
    }

    fn by_inversion(&mut self, mean: f64) -> f64 {
        let ([mut rest, _], mut count, mut probability) = (self.uniform_pair(), 0.0, libm::exp(-mean));
        while rest > probability && probability > 1e-20 {
            (rest, count) = (rest - probability, count + 1.0);
            probability *= mean / count;
        }
        count
    }

    /// The transformed rejection of Hörmann (1993), with his constants.
    fn by_rejection(&mut self, mean: f64) -> f64 {
        let b = 0.931 + 2.53 * mean.sqrt();
        let a = -0.059 + 0.02483 * b;
        let (per_alpha, surely_accepted) = (1.1239 + 1.1328 / (b - 3.4), 0.9277 - 3.6224 / (b - 2.0));
        loop {
            let [u, v] = self.uniform_pair();
            let from_end = 0.5 - (u - 0.5).abs();
            let count = ((2.0 * a / from_end + b) * (u - 0.5) + mean + 0.43).floor();
            if from_end >= 0.07 && v <= surely_accepted {
                return count;
            }
            let hat = a / (from_end * from_end) + b;
            let is_hopeless = count < 0.0 || from_end < 0.013 && v > from_end;
            if !is_hopeless && libm::log(v * per_alpha / hat) <= log_probability(count, mean) {
                return count;
            }
        }
    }
}

fn log_probability(count: f64, mean: f64) -> f64 {
    if count < LARGE_COUNT {
        return count * libm::log(mean) - mean - libm::lgamma(count + 1.0);
    }
    // In this form the large terms cancel before they are rounded.
    let series = 1.0 / (12.0 * count) - 1.0 / (360.0 * count.powi(3)) + 1.0 / (1260.0 * count.powi(5));
    count * libm::log1p((mean - count) / count) + (count - mean) - libm::log(TAU * count) / 2.0 - series
}

impl Counter {
    /// The draws depend only on the seed, the data set (0 to 3), the frame and the pixel.
    pub fn count(&self, image: f64, [data_set, frame, pixel]: [usize; 3]) -> f64 {
        let mean = self.photons * image.max(0.0);
        if !self.has_noise {
            return mean + self.dark;
        }
        let step = (data_set as u64) << 62 | (frame as u64) << 16;
        let mut draws = Draws { seed: self.seed, step, pixel: pixel as u64 };
        let photons = draws.poisson(mean);
        photons + self.dark + if self.read_noise > 0.0 { self.read_noise * draws.normal() } else { 0.0 }
    }
}
