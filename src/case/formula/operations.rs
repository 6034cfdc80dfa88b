//! The operations of a formula: their names, and what they do to numbers and to rows.

use super::elementary;

/// Defines an enum of operations from lines of `Variant "name" value`. A name is that of a function in a formula
/// and in `elementary.cuh`, or else an operator of C.
macro_rules! operations {
    ($enum:ident, $count:literal, $operands:pat, { $($variant:ident $name:literal $value:expr,)+ }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $enum {
            $($variant,)+
        }

        impl $enum {
            pub const ALL: &[Self] = &[$(Self::$variant,)+];

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)+
                }
            }

            #[inline(always)]
            pub fn apply(self, $operands: [f64; $count]) -> f64 {
                match self {
                    $(Self::$variant => $value,)+
                }
            }

            /// Each operation has a loop of its own, which the compiler vectorizes.
            #[inline(always)]
            pub fn apply_to_rows(self, rows: [&[f64]; $count], values: &mut [f64]) {
                match self {
                    $(Self::$variant => map_rows(rows, values, #[inline(always)] |$operands| $value),)+
                }
            }
        }
    };
}

#[inline(always)]
fn map_rows<const N: usize>(mut rows: [&[f64]; N], values: &mut [f64], function: impl Fn([f64; N]) -> f64) {
    // Rows of a known length need no checks within the loop.
    for row in &mut rows {
        *row = &row[..values.len()];
    }
    for n in 0..values.len() {
        let mut operands = [0.0; N];
        for k in 0..N {
            operands[k] = rows[k][n];
        }
        values[n] = function(operands);
    }
}

operations!(Unary, 1, [x], {
    Negative "-" -x,
    Sin "sin" elementary::sin(x),
    Cos "cos" elementary::cos(x),
    Tan "tan" elementary::tan(x),
    Asin "asin" elementary::asin(x),
    Acos "acos" elementary::acos(x),
    Atan "atan" elementary::atan(x),
    Sinh "sinh" elementary::sinh(x),
    Cosh "cosh" elementary::cosh(x),
    Tanh "tanh" elementary::tanh(x),
    Exp "exp" elementary::exp(x),
    Log "log" elementary::log(x),
    Log10 "log10" elementary::log10(x),
    Sqrt "sqrt" x.sqrt(),
    Abs "abs" x.abs(),
    Floor "floor" x.floor(),
    Ceil "ceil" x.ceil(),
});

operations!(Binary, 2, [a, b], {
    Add "+" a + b,
    Subtract "-" a - b,
    Multiply "*" a * b,
    Divide "/" a / b,
    AtMost "<=" f64::from(a <= b),
    AtLeast ">=" f64::from(a >= b),
    Equal "==" f64::from(a == b),
    Unequal "!=" f64::from(a != b),
    Less "<" f64::from(a < b),
    Greater ">" f64::from(a > b),
    Power "pow" elementary::pow(a, b),
    Atan2 "atan2" elementary::atan2(a, b),
    // Unlike `f64::min` and `f64::max`, these do not hide a NaN.
    Min "min" if a < b || a.is_nan() { a } else { b },
    Max "max" if a > b || a.is_nan() { a } else { b },
});

operations!(Ternary, 3, [a, b, c], {
    Fma "fma" a.mul_add(b, c),
    Where "where" if a != 0.0 { b } else { c },
});

impl Binary {
    /// The longer symbols come first, as the parser tries them in turn.
    pub const COMPARISONS: [Self; 6] =
        [Self::AtMost, Self::AtLeast, Self::Equal, Self::Unequal, Self::Less, Self::Greater];
}

/// Whether an operation's name is a function's, and not an operator.
pub fn is_function(name: &str) -> bool {
    name.starts_with(char::is_alphabetic)
}
