//! Adding up a spectrum on the host.

use num_complex::Complex64;

use crate::spectrum::Accumulator;
use crate::spectrum::modes::{Modes, SEGMENT, Sums, TERMS, Totals};
use crate::spectrum::windows::Places;
use halite_base::Result;
use halite_device::cpu::{Cpu, HostBuffer, PerThread};
use halite_numerics::FixedPoint;
use halite_numerics::spectrum::Batch;

/// The lines that a thread takes at once.
const BAND: usize = 64;

pub struct CpuAccumulator {
    cpu: Cpu,
    totals: PerThread<Totals>,
    window_sums: Vec<Sums>,
}

/// Adds the segment of a line that starts at sample `first`. `value` gives a sample.
fn add_segment(
    totals: &mut Totals,
    modes: &Modes,
    line: usize,
    first: usize,
    value: impl Fn(usize) -> Complex64,
) {
    let line = &modes.line(line);
    let (mut terms, copies) = ([0.0; TERMS], line.column.copies);
    for sample in first..modes.constants.samples.min(first + SEGMENT) {
        let power = f64::from(copies) * modes.power(line, sample, value(sample));
        let (shell, weights) = modes.weights(line, sample);
        terms = std::array::from_fn(|n| terms[n] + weights[n] * power);
        if let Some(shell) = totals.shells.get_mut(shell) {
            let [high, low] = modes.constants.fixed.truncate(power);
            FixedPoint::add(shell, &[high, low, copies.into()]);
        }
    }
    totals.terms.iter_mut().zip(terms).for_each(|(total, term)| total.add(term));
}

impl CpuAccumulator {
    pub fn new(cpu: &Cpu) -> Result<Self> {
        let totals = PerThread::new(&cpu.pool, || Ok(Totals::default()))?;
        Ok(Self { cpu: cpu.clone(), totals, window_sums: Vec::new() })
    }

    fn project(&mut self, modes: &Modes, places: Places, values: &[Complex64], batch: &Batch) {
        let (own, pool) = (batch.own_lines(), &self.cpu.pool);
        let lines: Vec<_> = own.clone().map(|line| (modes.line(line), modes.place(line))).collect();
        let sums = |lane: usize, sample: usize| -> Sums {
            let power = modes.power(&lines[lane].0, sample, values[sample * batch.width + lane]);
            modes.constants.fixed.truncate(power)
        };
        let (xy, rest) = self.window_sums.split_at_mut(places.xz);
        pool.for_chunks(&mut xy[own.start - places.first_line..][..own.len()], BAND, 1, |band, totals| {
            for sample in 0..modes.constants.samples {
                for (lane, total) in (band * BAND..).zip(&mut *totals) {
                    FixedPoint::add(total, &sums(lane, sample));
                }
            }
        });
        let (xz, yz) = rest.split_at_mut(places.yz - places.xz);
        let mut planes: Vec<_> = xz.chunks_mut(places.columns).zip(yz.chunks_mut(places.rows)).collect();
        pool.for_chunks(&mut planes, 1, 1, |sample, plane| {
            let (xz, yz) = &mut plane[0];
            for (lane, (line, [column, row])) in lines.iter().enumerate() {
                let sums = sums(lane, sample);
                FixedPoint::add(&mut xz[*column], &sums);
                FixedPoint::add(&mut yz[line.column.window_row as usize + row], &sums);
            }
        });
    }
}

impl Accumulator<Cpu> for CpuAccumulator {
    fn begin(&mut self, modes: &Modes) -> Result<()> {
        let zero = Totals { shells: vec![[0; 3]; modes.constants.shells], ..Totals::default() };
        self.totals = PerThread::new(&self.cpu.pool, || Ok(zero.clone()))?;
        self.window_sums = vec![[0; 2]; modes.window_sums()];
        Ok(())
    }

    fn add(&mut self, modes: &Modes, lines: &HostBuffer<f64>, batch: &Batch) -> Result<()> {
        let (values, own): (&[Complex64], _) = (bytemuck::cast_slice(lines), batch.own_lines());
        let (bands, totals) = (own.len().div_ceil(BAND), &self.totals);
        self.cpu.pool.for_each(bands * modes.constants.samples.div_ceil(SEGMENT), 1, |tile| {
            let (first, totals) = (tile / bands * SEGMENT, &mut *totals.own());
            for (lane, line) in own.clone().enumerate().skip(tile % bands * BAND).take(BAND) {
                add_segment(totals, modes, line, first, |sample| values[sample * batch.width + lane]);
            }
        });
        if let Some(windows) = modes.windows.as_ref().filter(|_| !own.is_empty()) {
            self.project(modes, windows.places, values, batch);
        }
        Ok(())
    }

    fn finish(&mut self) -> Result<(Totals, &[Sums])> {
        let mut totals = Totals::default();
        (0..self.cpu.pool.threads())
            .for_each(|thread| totals.add(std::mem::take(&mut self.totals.of(thread))));
        Ok((totals, &self.window_sums))
    }
}
