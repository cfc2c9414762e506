//! edgeward lets web AI chats use chosen files and commands on this machine.
//!
//! `docs/architecture.md` is the map of these modules.
#![cfg_attr(test, allow(clippy::disallowed_methods))]

mod access;
mod audit;
mod cli;
mod config;
mod documents;
mod events;
mod exec;
mod gate;
mod health;
mod install;
mod instance;
mod mcp;
mod notices;
mod owner;
mod platform;
mod providers;
mod server;
mod store;
mod tasks;
mod tools;
mod workspace;

fn main() -> std::process::ExitCode {
    platform::process::run_as_helper()
        .or_else(exec::run_as_shim)
        .unwrap_or_else(cli::main)
}
