//! What edgeward's crates share.

pub mod json;
pub mod os_text;
pub mod process;
