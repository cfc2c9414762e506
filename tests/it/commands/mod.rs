//! Commands, tasks and operations.
