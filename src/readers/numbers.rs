//! The types of number that files store.

use half::f16;

/// `kernels/sample.cu` knows them by their places.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NumberType {
    U8,
    U16,
    U32,
    U64,
    I8,
    I16,
    I32,
    I64,
    F16,
    F32,
    F64,
}

impl NumberType {
    /// By NumPy's code for it.
    pub(crate) fn named(code: &str) -> Option<Self> {
        Some(match code {
            "b1" | "u1" => Self::U8,
            "u2" => Self::U16,
            "u4" => Self::U32,
            "u8" => Self::U64,
            "i1" => Self::I8,
            "i2" => Self::I16,
            "i4" => Self::I32,
            "i8" => Self::I64,
            "f2" => Self::F16,
            "f4" => Self::F32,
            "f8" => Self::F64,
            _ => return None,
        })
    }

    pub fn bytes(self) -> usize {
        match self {
            Self::U8 | Self::I8 => 1,
            Self::U16 | Self::I16 | Self::F16 => 2,
            Self::U32 | Self::I32 | Self::F32 => 4,
            Self::U64 | Self::I64 | Self::F64 => 8,
        }
    }

    /// The value of the number in a word's low bits.
    #[inline(always)]
    pub(crate) fn decode(self, word: u64) -> f64 {
        match self {
            Self::U8 | Self::U16 | Self::U32 | Self::U64 => word as f64,
            Self::I8 => (word as i8).into(),
            Self::I16 => (word as i16).into(),
            Self::I32 => (word as i32).into(),
            Self::I64 => word as i64 as f64,
            Self::F16 => f16::from_bits(word as u16).into(),
            Self::F32 => f32::from_bits(word as u32).into(),
            Self::F64 => f64::from_bits(word),
        }
    }

    /// The values of little-endian numbers.
    pub fn widen(self, stored: &[u8], values: &mut [f64]) {
        // The commonest types have loops of their own, which the compiler vectorizes.
        match self {
            Self::U8 => Self::U8.widen_inlined(stored, values),
            Self::I16 => Self::I16.widen_inlined(stored, values),
            Self::F32 => Self::F32.widen_inlined(stored, values),
            Self::F64 => Self::F64.widen_inlined(stored, values),
            other => other.widen_inlined(stored, values),
        }
    }

    #[inline(always)]
    fn widen_inlined(self, stored: &[u8], values: &mut [f64]) {
        for (value, bytes) in values.iter_mut().zip(stored.chunks_exact(self.bytes())) {
            let mut word = [0; 8];
            word[..bytes.len()].copy_from_slice(bytes);
            *value = self.decode(u64::from_le_bytes(word));
        }
    }
}
