//! A damaged or restored state folder widens nothing and loses nothing.

mod damage;
mod restoring;

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::support::World;

fn in_state(world: &World, name: &str) -> PathBuf {
    world.state_dir().join(name)
}

fn a_write() -> Value {
    json!({"path": "a.txt", "content": "written"})
}

async fn back_up(world: &World) {
    world.run(&["backup", "backup.tar", "--force"]).await.ok();
}

async fn run_all(world: &World, commands: &[&[&str]]) {
    for command in commands {
        world.run(command).await.ok();
    }
}
