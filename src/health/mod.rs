//! Whether clients can get in, and why not.

pub mod attempts;
pub mod doctor;
pub mod report;
pub mod supervisor;
