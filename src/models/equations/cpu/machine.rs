//! An interpreter whose accumulator is most of the processor's vector registers.
//!
//! An instruction works on a *chunk* of up to 16 vectors, which hides the cost of choosing it. Its result stays in
//! registers, so it moves about as much memory as compiled code would, and needs no compiler on any processor.

use std::ops::Range;

use super::prefetch::Prefetcher;
use halite_case::formula::Node;
use halite_device::cpu::simd::{Lanes, MAX_LANES, Simd, VectorLoop};
use halite_device::{Number, Real};
use halite_grid::Precision;

/// In values.
pub const MAX_CHUNK: usize = 16 * MAX_LANES;
/// The vectors of the chunks that end a run.
const SHORT: usize = 4;
/// A program may read and write this many values beyond its run.
pub const OVERRUN: usize = SHORT * MAX_LANES;

/// The values from `places[place] + offset` on. A row moves along with the run, and a chunk or a number stays.
#[derive(Clone, Copy, Debug, Default)]
pub struct Operand {
    place: u32,
    offset: i32,
    /// All bits are set for a row.
    moves: i32,
    pub is_number: bool,
}

impl Operand {
    pub fn chunk(place: usize, offset: usize) -> Self {
        Self { place: place as u32, offset: offset as i32, moves: 0, is_number: false }
    }

    pub fn number(place: usize, offset: usize) -> Self {
        Self { is_number: true, ..Self::chunk(place, offset) }
    }

    pub fn row(place: usize, offset: isize) -> Self {
        Self { place: place as u32, offset: offset as i32, moves: -1, is_number: false }
    }

    #[inline(always)]
    fn start(&self, places: &[usize], position: usize) -> usize {
        (places[self.place as usize] + (position & self.moves as usize))
            .wrapping_add_signed(self.offset as isize)
    }
}

/// `Machine::run_chunk` says what each does.
#[derive(Clone, Copy, Debug)]
pub enum Code {
    Load,
    LoadNumber,
    Store,
    Negate,
    Square,
    Add,
    AddNumber,
    AddSum,
    Subtract,
    SubtractNumber,
    SubtractFrom,
    SubtractFromNumber,
    Multiply,
    MultiplyNumber,
    Divide,
    DivideByNumber,
    DivideInto,
    DivideIntoNumber,
    MultiplyAdd,
    MultiplyAddNumber,
    ScaleAdd,
    ScaleAddNumber,
    AddProduct,
    AddScaled,
    SubtractProduct,
    /// The program's next call.
    Call,
}

#[derive(Clone, Copy, Debug)]
pub struct Instruction {
    pub code: Code,
    pub a: Operand,
    pub b: Operand,
}

/// Any other operation. It goes from memory to memory, through the engine's loops in f64.
#[derive(Clone, Debug)]
pub struct Call {
    pub node: Node,
    pub operands: Vec<Operand>,
    pub result: Operand,
}

#[derive(Clone, Debug, Default)]
pub struct Program {
    pub instructions: Vec<Instruction>,
    pub calls: Vec<Call>,
}

/// A call's operands, and its result.
pub type Widened = [[f64; MAX_CHUNK]; 4];

pub struct Machine<'a, T> {
    pub simd: Simd,
    pub memory: &'a mut [T],
    /// Indices into the memory.
    pub places: &'a mut [usize],
    pub widened: &'a mut Widened,
    pub prefetcher: &'a mut Prefetcher,
}

struct Run<'a, 'b, T>(&'a mut Machine<'b, T>, &'a Program, Range<usize>);

impl<T: Real> VectorLoop<T> for Run<'_, '_, T> {
    type Output = ();

    #[inline(always)]
    fn run<L: Lanes<T, N>, const N: usize>(self, lanes: L) {
        let Self(machine, program, mut run) = self;
        // Only AVX-512 is sure to have 32 registers.
        let long = if N * size_of::<T>() == 64 { 16 } else { 12 };
        while run.len() > (long - SHORT) * N {
            match long {
                16 => machine.run_chunk::<L, N, 16>(lanes, program, run.start),
                _ => machine.run_chunk::<L, N, 12>(lanes, program, run.start),
            }
            run.start += long * N;
        }
        while !run.is_empty() {
            machine.run_chunk::<L, N, SHORT>(lanes, program, run.start);
            run.start += SHORT * N;
        }
    }
}

impl<T: Real> Machine<'_, T> {
    pub fn run(&mut self, program: &Program, positions: Range<usize>) {
        T::vectorize(self.simd, Run(self, program, positions));
    }

    #[inline(always)]
    fn run_chunk<L: Lanes<T, N>, const N: usize, const VECTORS: usize>(
        &mut self,
        lanes: L,
        program: &Program,
        position: usize,
    ) {
        self.prefetcher.keep_up_with(VECTORS * N);
        let (memory, places, mut calls) = (&mut *self.memory, &*self.places, program.calls.iter());
        let mut held = [lanes.splat(T::ZERO); VECTORS];
        for Instruction { code, a, b } in &program.instructions {
            // Sets each vector `x` of the accumulator, from the operands as rows or as numbers.
            macro_rules! each {
                (|$x:pat_param $(, $name:ident: $kind:ident)*| $value:expr) => {{
                    $(let $name = each!(find $kind $name);)*
                    for n in 0..VECTORS {
                        let $x = held[n];
                        $(let $name = each!(take $kind $name n);)*
                        held[n] = $value;
                    }
                }};
                (find row $name:ident) => { memory[$name.start(places, position)..][..VECTORS * N].as_chunks::<N>().0 };
                (find number $name:ident) => { lanes.splat(memory[$name.start(places, 0)]) };
                (take row $name:ident $n:ident) => { lanes.load(&$name[$n]) };
                (take number $name:ident $n:ident) => { $name };
            }
            match code {
                Code::Load => each!(|_, a: row| a),
                Code::LoadNumber => each!(|_, a: number| a),
                Code::Negate => each!(|x| lanes.negative(x)),
                Code::Square => each!(|x| x * x),
                Code::Add => each!(|x, a: row| x + a),
                Code::AddNumber => each!(|x, a: number| x + a),
                Code::AddSum => each!(|x, a: row, b: row| x + (a + b)),
                Code::Subtract => each!(|x, a: row| x - a),
                Code::SubtractNumber => each!(|x, a: number| x - a),
                Code::SubtractFrom => each!(|x, a: row| a - x),
                Code::SubtractFromNumber => each!(|x, a: number| a - x),
                Code::Multiply => each!(|x, a: row| x * a),
                Code::MultiplyNumber => each!(|x, a: number| x * a),
                Code::Divide => each!(|x, a: row| lanes.quotient(x, a)),
                Code::DivideByNumber => each!(|x, a: number| lanes.quotient(x, a)),
                Code::DivideInto => each!(|x, a: row| lanes.quotient(a, x)),
                Code::DivideIntoNumber => each!(|x, a: number| lanes.quotient(a, x)),
                Code::MultiplyAdd => each!(|x, a: row, b: row| x.fma(a, b)),
                Code::MultiplyAddNumber => each!(|x, a: row, b: number| x.fma(a, b)),
                Code::ScaleAdd => each!(|x, a: number, b: row| x.fma(a, b)),
                Code::ScaleAddNumber => each!(|x, a: number, b: number| x.fma(a, b)),
                Code::AddProduct => each!(|x, a: row, b: row| a.fma(b, x)),
                Code::AddScaled => each!(|x, a: number, b: row| a.fma(b, x)),
                Code::SubtractProduct => each!(|x, a: row, b: row| lanes.negative(a).fma(b, x)),
                Code::Store => {
                    let row = memory[a.start(places, position)..][..VECTORS * N].as_chunks_mut::<N>().0;
                    for n in 0..VECTORS {
                        lanes.store(held[n], &mut row[n]);
                    }
                }
                Code::Call => {
                    let call = calls.next().expect("each has its instruction");
                    call.run(self.simd, (memory, places), position..position + VECTORS * N, self.widened);
                    // Nothing is held across the call, so no register is saved for it.
                    held = [lanes.splat(T::ZERO); VECTORS];
                }
            }
        }
    }
}

impl Call {
    #[inline(never)]
    fn run<T: Real>(
        &self,
        simd: Simd,
        (memory, places): (&mut [T], &[usize]),
        positions: Range<usize>,
        widened: &mut Widened,
    ) {
        let (length, [inputs @ .., result]) = (positions.len(), widened);
        let mut rows: [&[f64]; 3] = [&[]; 3];
        for ((operand, room), row) in self.operands.iter().zip(inputs).zip(&mut rows) {
            let (values, room) = (&memory[operand.start(places, positions.start)..], &mut room[..length]);
            *row = if operand.is_number {
                room.fill(values[0].to_f64());
                room
            } else if T::PRECISION == Precision::F64 {
                bytemuck::cast_slice(&values[..length])
            } else {
                room.iter_mut().zip(values).for_each(|(wide, value)| *wide = value.to_f64());
                room
            };
        }
        self.node.apply_to_rows(simd, rows, &mut result[..length]);
        let target = &mut memory[self.result.start(places, positions.start)..][..length];
        target.iter_mut().zip(result).for_each(|(value, wide)| *value = T::from_f64(*wide));
    }
}
