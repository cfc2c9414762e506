//! Saving what a service is to run with.

use super::Registered;

pub fn operations() -> Vec<Registered> {
    Vec::new()
}
