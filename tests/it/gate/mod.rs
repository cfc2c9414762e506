//! Starting, settings, OAuth and MCP.

#[cfg(target_os = "linux")]
mod abuse;
mod bound_tokens;
#[cfg(target_os = "linux")]
mod capped;
mod client_documents;
#[cfg(target_os = "linux")]
mod clock;
pub mod conformance;
mod limits;
mod mcp;
mod oauth;
mod official_clients;
mod reported;
mod settings;
mod start;
#[cfg(target_os = "linux")]
mod state_disk;
mod tokens;
