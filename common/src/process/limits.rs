//! How much of the machine a child may use, with all its descendants.

use serde::{Deserialize, Serialize};

/// All children of one [`Class`] together may use half as much again as one.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Limits {
    pub class: Class,
    pub memory_bytes: u64,
    pub processes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Class {
    /// A program that is known to start no other.
    Light,
    /// Any program. It runs at a lower priority.
    Heavy,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resource {
    Memory,
    Processes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Exceeded {
    pub class: Class,
    pub resource: Resource,
    /// In bytes or processes.
    pub limit: u64,
    /// The limit is that of the whole class, in which this child was the largest.
    pub together: bool,
}
