//! Lattice simulation on MPI clusters with one GPU per rank.
//!
//! halite's interface is its command line and its files; the library exports only [`main`].
//! `docs/architecture.md` describes the modules. Each uses only those listed below it here.

#![deny(unsafe_code, clippy::undocumented_unsafe_blocks)]

mod cli;

mod study;

mod report;

mod driver;

mod models;

mod domains;

mod numerics;

#[allow(unsafe_code)]
mod output;

mod exchange;

#[allow(unsafe_code)]
mod device;

#[allow(unsafe_code)]
mod comm;

mod case;

mod readers;

mod grid;

mod error;
mod text;
mod version;

#[cfg(test)]
#[path = "../docs/guide/test.rs"]
mod guide;

pub use cli::main;
