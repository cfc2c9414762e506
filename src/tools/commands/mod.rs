//! The command tools.

use super::Registered;

pub fn tools() -> Vec<Registered> {
    Vec::new()
}
