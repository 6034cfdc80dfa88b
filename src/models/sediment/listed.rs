//! Enums whose variants number the entries of an array.

/// Declares an enum, with the `COUNT` of its variants and `ALL` of them in order.
macro_rules! listed {
    ($(#[$meta:meta])* pub enum $name:ident { $($(#[$of_variant:meta])* $variant:ident,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $name { $($(#[$of_variant])* $variant,)* }

        impl $name {
            pub const COUNT: usize = [$(Self::$variant),*].len();
            pub const ALL: [Self; Self::COUNT] = [$(Self::$variant),*];
        }
    };
}
pub(crate) use listed;
