//! Doctor, and the history of probes.

use super::Registered;

pub fn operations() -> Vec<Registered> {
    Vec::new()
}
