//! Adding up a spectrum on the host.

use num_complex::Complex64;
use rayon::prelude::*;

use super::Tally;
use super::modes::{Line, Modes, SEGMENT, Sums, TERMS, Totals};
use super::projections::Windows;
use halite_base::Result;
use halite_device::cpu::{Cpu, HostBuffer, PerThread};
use halite_numerics::FixedPoint;
use halite_numerics::spectrum::Batch;

/// The lines that a thread takes at once.
const BAND: usize = 64;

pub struct HostTally {
    cpu: Cpu,
    totals: PerThread<Totals>,
    window_sums: Vec<Sums>,
}

fn add_segment(
    totals: &mut Totals,
    modes: &Modes,
    line: &Line,
    values: impl Iterator<Item = (usize, Complex64)>,
) {
    let (mut terms, copies) = ([0.0; TERMS], line.column.copies);
    for (sample, value) in values {
        let (power, (shell, weights)) =
            (f64::from(copies) * modes.power(line, sample, value), modes.weights(line, sample));
        terms = std::array::from_fn(|n| terms[n] + weights[n] * power);
        if let Some(shell) = totals.shells.get_mut(shell) {
            let [whole, fractions] = modes.constants.fixed.truncate(power);
            *shell = [shell[0] + whole, shell[1] + fractions, shell[2] + u64::from(copies)];
        }
    }
    totals.terms.iter_mut().zip(terms).for_each(|(total, term)| total.add(term));
}

impl HostTally {
    fn project(&mut self, modes: &Modes, windows: &Windows, values: &[Complex64], batch: &Batch) {
        let (own, places) = (batch.own_lines(), windows.places);
        let lines: Vec<_> = own.clone().map(|line| (modes.line(line), modes.place(line))).collect();
        let sums = |lane: usize, sample: usize| -> Sums {
            modes.constants.fixed.truncate(modes.power(
                &lines[lane].0,
                sample,
                values[sample * batch.width + lane],
            ))
        };
        let (xy, rest) = self.window_sums.split_at_mut(places.xz);
        let (xz, yz) = rest.split_at_mut(places.yz - places.xz);
        self.cpu.pool.install(|| {
            xy[own.start - places.first_line..][..own.len()].par_chunks_mut(BAND).enumerate().for_each(
                |(band, totals)| {
                    for sample in 0..modes.constants.samples {
                        (band * BAND..)
                            .zip(&mut *totals)
                            .for_each(|(lane, total)| FixedPoint::add(total, &sums(lane, sample)));
                    }
                },
            );
            xz.par_chunks_mut(places.columns).zip(yz.par_chunks_mut(places.rows)).enumerate().for_each(
                |(sample, (xz, yz))| {
                    for (lane, (line, [column, row])) in lines.iter().enumerate() {
                        let sums = sums(lane, sample);
                        FixedPoint::add(&mut xz[*column], &sums);
                        FixedPoint::add(&mut yz[line.column.window_row as usize + row], &sums);
                    }
                },
            );
        });
    }
}

impl Tally<Cpu> for HostTally {
    fn new(cpu: &Cpu, _: &Modes, _: usize) -> Result<Self> {
        Ok(Self {
            cpu: cpu.clone(),
            totals: PerThread::new(&cpu.pool, || Ok(Totals::default()))?,
            window_sums: Vec::new(),
        })
    }

    fn begin(&mut self, modes: &Modes, windows: Option<&Windows>) -> Result<()> {
        self.totals = PerThread::new(&self.cpu.pool, || {
            Ok(Totals { shells: vec![[0; 3]; modes.constants.shells], ..Totals::default() })
        })?;
        self.window_sums = vec![[0; 2]; windows.map_or(0, |windows| windows.places.end)];
        Ok(())
    }

    fn add(
        &mut self,
        modes: &Modes,
        windows: Option<&Windows>,
        lines: &HostBuffer<f64>,
        batch: &Batch,
    ) -> Result<()> {
        let (values, own, samples): (&[Complex64], _, _) =
            (bytemuck::cast_slice(lines), batch.own_lines(), modes.constants.samples);
        let (bands, totals) = (own.len().div_ceil(BAND), &self.totals);
        let add_tile = |tile: usize| {
            let (first, totals) = (tile / bands * SEGMENT, &mut *totals.own());
            for (lane, line) in own.clone().enumerate().skip(tile % bands * BAND).take(BAND) {
                let segment = (first..samples.min(first + SEGMENT))
                    .map(|sample| (sample, values[sample * batch.width + lane]));
                add_segment(totals, modes, &modes.line(line), segment);
            }
        };
        self.cpu.pool.install(|| (0..bands * samples.div_ceil(SEGMENT)).into_par_iter().for_each(add_tile));
        windows
            .into_iter()
            .filter(|_| !own.is_empty())
            .for_each(|windows| self.project(modes, windows, values, batch));
        Ok(())
    }

    fn finish(&mut self, _: Option<&Windows>) -> Result<(Totals, &[Sums])> {
        let totals = (0..self.cpu.pool.threads()).map(|thread| std::mem::take(&mut *self.totals.of(thread)));
        Ok((totals.fold(Totals::default(), Totals::plus), &self.window_sums))
    }
}
