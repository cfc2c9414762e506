//! Starting, settings, OAuth and MCP.

#[cfg(target_os = "linux")]
mod abuse;
#[cfg(target_os = "linux")]
mod capped;
#[cfg(target_os = "linux")]
mod clock;
mod conformance;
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
