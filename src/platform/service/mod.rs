//! The systems' service managers.
