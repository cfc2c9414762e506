//! Observes an MCP URL as an outside client would, and names why clients fail.

mod finding;
mod settings;

pub use finding::{Code, Finding, Severity};
pub use settings::{ProbeSettings, Resolver};
