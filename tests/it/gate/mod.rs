//! Starting, OAuth and MCP.
