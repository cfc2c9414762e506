//! Undo keeps what matters, and nothing is overwritten without a copy.
