//! Holds the host's idea of a kernel's parameters against the kernel's own.
//!
//! Each Rust type that a kernel takes says what must be true of its CUDA twin: a struct's size, and the name,
//! type and offset of every field. That is appended to the source as static assertions, so a kernel that
//! disagrees with the host does not compile, and a launch costs nothing more.

use std::collections::BTreeSet;
use std::ffi::c_void;

use num_complex::Complex;

use super::Pointer;

/// Conditions in C++, with the names of `kernels/signature.cuh`.
#[derive(Clone, Debug, Default)]
pub struct Assertions(BTreeSet<String>);

impl Assertions {
    pub fn require(&mut self, condition: String) {
        self.0.insert(condition);
    }

    pub fn require_field(
        &mut self,
        owner: &str,
        field: &str,
        offset: usize,
        declare: fn(&mut Self) -> String,
    ) {
        let kind = declare(self);
        self.require(format!("signature::alike<decltype({owner}::{field}), {kind}>"));
        self.require(format!("OFFSET_OF({owner}, {field}) == {offset}"));
    }

    /// The `declare` of the field that the closure names.
    pub fn of_field<S, F: CudaType>(_: fn(&S) -> &F) -> fn(&mut Self) -> String {
        F::declare
    }

    pub(super) fn to_cuda(&self) -> String {
        let assert = |it| format!("static_assert({it}, \"the host needs {it}\");\n");
        format!("#include \"signature.cuh\"\n{}", self.0.iter().map(assert).collect::<String>())
    }
}

/// A type that kernels have too. [`mirror!`](crate::mirror) implements it for a struct.
///
/// # Safety
/// If the assertions hold, the named type must be no larger than `Self`, and lie in memory as `Self` does.
pub unsafe trait CudaType: Copy {
    /// Gives the type's name in CUDA, and adds what must hold of it.
    fn declare(assertions: &mut Assertions) -> String;
}

/// Declares structs whose CUDA twins have the same fields: `pub struct Rust<T> as Cuda { .. }`.
///
/// For one that is declared elsewhere, `mirror!(Rust<T> as Cuda { fields })` must name every field:
///
/// ```compile_fail
/// #[derive(Clone, Copy)]
/// struct Span { first: u32, count: u32 }
/// halite_device::mirror!(Span as Span { first });
/// ```
#[macro_export]
macro_rules! mirror {
    ($rust:ident $(<$($generic:ident),*>)? as $cuda:ident { $($field:ident),* $(,)? }) => {
        #[allow(unsafe_code)]
        // SAFETY: the assertions cover the size and every field.
        unsafe impl<$($($generic: $crate::cuda::CudaType),*)?> $crate::cuda::CudaType for $rust<$($($generic),*)?> {
            fn declare(assertions: &mut $crate::cuda::Assertions) -> String {
                let (name, _no_field_is_missing) = (stringify!($cuda), |Self { $($field: _),* }: Self| ());
                $(assertions.require_field(name, stringify!($field), std::mem::offset_of!(Self, $field), $crate::cuda::Assertions::of_field(|it: &Self| &it.$field));)*
                assertions.require(format!("sizeof({name}) == {}", size_of::<Self>()));
                name.into()
            }
        }
    };
    ($($(#[$note:meta])* $visibility:vis struct $rust:ident $(<$generic:ident>)? as $cuda:ident {
        $($(#[$doc:meta])* $access:vis $field:ident: $kind:ty),* $(,)?
    })+) => {$(
        $(#[$note])*
        #[repr(C)]
        #[derive(Clone, Copy, Debug)]
        $visibility struct $rust $(<$generic>)? {
            $($(#[$doc])* $access $field: $kind),*
        }
        $crate::mirror!($rust $(<$generic>)? as $cuda { $($field),* });
    )+};
}

macro_rules! built_in {
    ($($rust:ty = $cuda:literal),*) => {$(
        // SAFETY: both types are of one kind, and the assertion covers their size.
        unsafe impl CudaType for $rust {
            fn declare(assertions: &mut Assertions) -> String {
                assertions.require(format!("sizeof({}) == {}", $cuda, size_of::<Self>()));
                $cuda.into()
            }
        }
    )*};
}

built_in!(bool = "bool", u8 = "unsigned char", u16 = "unsigned short", i32 = "int", u32 = "unsigned");
built_in!(i64 = "long long", isize = "long long", u64 = "unsigned long long", usize = "unsigned long long");
built_in!(f32 = "float", f64 = "double");

// SAFETY: CUDA's `float2` and `double2` are two numbers in a row, as this is.
unsafe impl<T: CudaType> CudaType for Complex<T> {
    fn declare(assertions: &mut Assertions) -> String {
        format!("{}2", T::declare(assertions))
    }
}

// SAFETY: arrays lie alike in both languages.
unsafe impl<T: CudaType, const N: usize> CudaType for [T; N] {
    fn declare(assertions: &mut Assertions) -> String {
        format!("signature::Array<{}, {N}>", T::declare(assertions))
    }
}

// SAFETY: it is a bare address.
unsafe impl<T: CudaType> CudaType for Pointer<T> {
    fn declare(assertions: &mut Assertions) -> String {
        format!("{}*", T::declare(assertions))
    }
}

/// A kernel's parameters, as a tuple.
///
/// # Safety
/// The names and the addresses must be those of the same values, in the same order.
pub unsafe trait Parameters {
    fn declare(assertions: &mut Assertions) -> Vec<String>;
    fn addresses(&mut self) -> impl AsMut<[*mut c_void]>;
}

macro_rules! parameters {
    () => {};
    ($first:ident $($rest:ident)*) => {
        // SAFETY: both lists come from one list of names.
        unsafe impl<$first: CudaType, $($rest: CudaType),*> Parameters for ($first, $($rest),*) {
            fn declare(assertions: &mut Assertions) -> Vec<String> {
                vec![$first::declare(assertions), $($rest::declare(assertions)),*]
            }

            #[allow(non_snake_case)]
            fn addresses(&mut self) -> impl AsMut<[*mut c_void]> {
                let ($first, $($rest),*) = self;
                [std::ptr::from_mut($first).cast(), $(std::ptr::from_mut($rest).cast()),*]
            }
        }
        parameters!($($rest)*);
    };
}

parameters!(A B C D E F G H I J K L);
