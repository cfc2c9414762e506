//! Starting, settings, OAuth and MCP.

#[cfg(target_os = "linux")]
mod abuse;
mod conformance;
mod limits;
mod mcp;
mod oauth;
mod official_clients;
mod reported;
mod settings;
mod start;
mod tokens;
