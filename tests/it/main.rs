//! Tests of the real binary. `tests/run` installs what they need and runs them.
#![allow(clippy::disallowed_methods, reason = "the bans are for the product")]

mod commands;
mod defaults;
mod desktop;
mod door;
mod edges;
mod files;
mod gate;
mod install;
mod layers;
mod manual;
mod network;
mod owner;
mod probing;
mod providers;
mod support;
