//! The journal of changes, as the owner uses it.

use super::Registered;

pub fn operations() -> Vec<Registered> {
    Vec::new()
}
