//! Whether clients can get in, and why not.

pub mod attempts;
mod clients;
pub mod doctor;
pub mod edges;
pub mod report;
pub mod supervisor;
