//! The kernel sandbox.
