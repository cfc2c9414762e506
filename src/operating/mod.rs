//! Running as a service, updating, moving, mending and removing an installation.

pub mod launch;
