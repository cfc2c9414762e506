//! The proxy, servers' ports and git's remotes.
#![cfg(target_os = "linux")]

mod from_a_phone;
mod hosts;
mod installers;
mod lab;
mod remotes;
mod servers;
