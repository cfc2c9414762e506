//! edgeward lets web AI chats use chosen files and commands on this machine.
//!
//! `docs/architecture.md` is the map of these modules.

mod app;
mod approvals;
mod audit;
mod cli;
mod clock;
mod config;
mod doctor;
mod exec;
mod gate;
mod instance;
mod listener;
mod masking;
mod mcp;
mod oauth;
mod operating;
mod owner;
mod pause;
mod platform;
mod policy;
mod providers;
mod report;
mod screening;
mod secret;
mod services;
mod setup;
mod store;
mod supervisor;
mod tools;
mod trace;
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
