//! What edgeward's crates share.

pub mod backoff;
pub mod finding;
pub mod glob;
pub mod home;
pub mod json;
pub mod keychain;
pub mod os_text;
pub mod private;
pub mod process;
pub mod secret;
pub mod text;
