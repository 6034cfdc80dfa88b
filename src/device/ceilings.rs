//! The most that this machine can do, as measured now.

#![allow(unsafe_code)]

use std::hint::black_box;
use std::time::Instant;

use num_complex::Complex64;
use serde::Serialize;

use crate::cpu::Cpu;
use crate::cpu::simd::{Lanes, VectorLoop};
use crate::cuda::{Cuda, Kernel, Launch, Pointer, Program};
use crate::{Device, Number, Real};
use halite_base::Result;

/// Far more than any cache holds.
const COPY_BYTES: usize = 1 << 30;
const LEAST_SECONDS: f64 = 0.03;
const REPEATS: usize = 5;
/// Enough to hide the latency of two units, and few enough for 16 registers.
const CHAINS: usize = 12;
const THREADS: usize = 256;

#[derive(Clone, Copy, Serialize)]
pub struct Ceilings {
    /// Read and written.
    pub copy_gigabytes_per_second: f64,
    pub gigaflops_f64: f64,
    pub gigaflops_f32: f64,
}

impl Ceilings {
    /// The copy takes at most a quarter of `memory`.
    pub fn measure(cpu: &Cpu, cuda: Option<&Cuda>, memory: u64, shrink: usize) -> Result<Self> {
        let quads = (COPY_BYTES / shrink.pow(2)).min(memory as usize / 8).div_ceil(16);
        let [copy, gigaflops_f64, gigaflops_f32] = match cuda {
            Some(cuda) => [copy_on_gpu(cuda, quads)?, flops_on_gpu::<f64>(cuda)?, flops_on_gpu::<f32>(cuda)?],
            None => [copy_on_host(cpu, quads)?, flops_on_host::<f64>(cpu)?, flops_on_host::<f32>(cpu)?],
        };
        Ok(Self { copy_gigabytes_per_second: copy, gigaflops_f64, gigaflops_f32 })
    }
}

/// In 10⁹ a second. `work(rounds)` gives how much it did.
fn best_rate(mut work: impl FnMut(usize) -> Result<usize>) -> Result<f64> {
    let (mut rounds, mut rates) = (1, Vec::new());
    while rates.len() < REPEATS {
        let start = Instant::now();
        match (work(rounds)? as f64, start.elapsed().as_secs_f64()) {
            (_, ..LEAST_SECONDS) => rounds *= 2,
            (amount, seconds) => rates.push(amount / seconds / 1e9),
        }
    }
    Ok(rates.into_iter().fold(0.0, f64::max))
}

fn program<T: Real>() -> Program {
    Program::new::<T>("ceilings.cu").define("CHAINS", CHAINS as i64)
}

fn copy_on_gpu(cuda: &Cuda, quads: usize) -> Result<f64> {
    let kernel: Kernel<(Pointer<Complex64>, Pointer<Complex64>, usize)> =
        Kernel::load(cuda, program::<f64>(), "copy_quads")?;
    let (from, to) = (cuda.zeros(quads)?, cuda.zeros(quads)?);
    best_rate(|rounds| {
        for _ in 0..rounds {
            let arguments = (from.pointer(), to.pointer(), quads);
            // SAFETY: both buffers have that many quads.
            unsafe { kernel.launch(cuda.stream(), Launch::over(quads, THREADS), arguments) }?;
        }
        cuda.drain().map(|()| 32 * quads * rounds)
    })
}

fn flops_on_gpu<T: Real>(cuda: &Cuda) -> Result<f64> {
    let kernel: Kernel<(Pointer<T>, T, u32)> = Kernel::load(cuda, program::<T>(), "multiply_add")?;
    let threads = kernel.resident_blocks(THREADS)? * THREADS;
    let sums = cuda.zeros::<T>(threads)?;
    best_rate(|rounds| {
        let arguments = (sums.pointer(), T::from_f64(0.5), rounds as u32);
        // SAFETY: there is a sum for each thread.
        unsafe { kernel.launch(cuda.stream(), Launch::over(threads, THREADS), arguments) }?;
        cuda.drain().map(|()| 2 * CHAINS * threads * rounds)
    })
}

fn copy_on_host(cpu: &Cpu, quads: usize) -> Result<f64> {
    let (from, mut to) = (cpu.zeros::<[u32; 4]>(quads)?, cpu.zeros(quads)?);
    best_rate(|rounds| {
        (0..rounds).try_for_each(|_| cpu.copy(&from, black_box(&mut to))).map(|()| 32 * quads * rounds)
    })
}

struct MultiplyAdd(usize);

impl<T: Real> VectorLoop<T> for MultiplyAdd {
    /// The flops.
    type Output = usize;

    #[inline(always)]
    fn run<L: Lanes<T, N>, const N: usize>(self, lanes: L) -> usize {
        let factor = lanes.splat(black_box(T::from_f64(0.5)));
        let mut chains = black_box([factor; CHAINS]);
        for _ in 0..self.0 {
            for chain in &mut chains {
                *chain = chain.fma(factor, factor);
            }
        }
        for chain in chains {
            black_box(chain);
        }
        2 * N * CHAINS * self.0
    }
}

fn flops_on_host<T: Real>(cpu: &Cpu) -> Result<f64> {
    let (simd, threads) = (cpu.simd, cpu.pool.threads());
    best_rate(|rounds| {
        cpu.pool.on_each_thread(|_| {
            T::vectorize(simd, MultiplyAdd(rounds));
        });
        Ok(T::vectorize(simd, MultiplyAdd(1)) * rounds * threads)
    })
}
