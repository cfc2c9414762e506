//! All OS-specific and `unsafe` code of this crate.

pub mod desktop;
pub mod disk;
pub mod fs;
pub mod heap;
pub mod process;
pub mod relay;
pub mod root;
pub mod runtime;
pub mod sandbox;
pub mod service;
pub mod terminal;
