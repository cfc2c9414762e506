//! The file tools keep to themselves what is secret, and ask before they write what runs unasked.

mod run_unasked;
mod secrets;

use serde_json::{Value, json};

use crate::support::World;

fn writing(path: &str, content: &str) -> Value {
    json!({"path": path, "content": content, "mode": "overwrite"})
}

fn on_disk(world: &World, path: &str) -> Option<String> {
    std::fs::read_to_string(world.shared.join(path)).ok()
}
