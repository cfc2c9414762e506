//! The edges, through the real binary.

pub mod standins;
