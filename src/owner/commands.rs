//! Allowed commands, operations and tasks.

use super::Registered;

pub fn operations() -> Vec<Registered> {
    Vec::new()
}
