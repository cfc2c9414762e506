//! edgeward lets web AI chats use chosen files and commands on this machine.
//!
//! `docs/architecture.md` is the map of these modules.

mod access;
mod audit;
mod cli;
mod config;
mod exec;
mod gate;
mod health;
mod install;
mod instance;
mod mcp;
mod owner;
mod platform;
mod providers;
mod server;
mod store;
mod tasks;
mod tools;
mod workspace;

fn main() -> std::process::ExitCode {
    if std::env::args_os()
        .nth(1)
        .is_some_and(|first| first == platform::process::KEEPER_ARGUMENT)
    {
        return platform::process::keep();
    }
    cli::main()
}
