//! The owner's word about a client or a folder holds at once and for good.

mod clients;
mod proxies;
mod tasks;
mod widening;

use crate::support::World;

/// Runs a command whose words hold no space, and gives its stdout.
async fn owner(world: &World, line: &str) -> String {
    world.run(&words(line)).await.ok()
}

fn words(line: &str) -> Vec<&str> {
    line.split(' ').collect()
}
