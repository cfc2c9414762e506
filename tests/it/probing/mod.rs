//! Probes, doctor and repairs, in a lab that plays the internet inside the test's own network.
#![cfg(target_os = "linux")]

mod clock;
mod doctor;
mod faults;
mod healthy;
pub mod lab;
mod news;
mod probe;
mod proxies;
mod repairs;
pub mod resolver;
mod several;
mod soak;
mod tunnels;
