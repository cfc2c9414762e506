//! Installing, updating, moving and removing.
