//! The edges and their supervision.
