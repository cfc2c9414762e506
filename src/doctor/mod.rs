//! Fresh checks, local and from outside.
