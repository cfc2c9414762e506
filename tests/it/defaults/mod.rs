//! Under the README's own set-up, nothing leaks, escapes or is lost: whoever runs edgeward, and
//! whether or not the kernel gives them namespaces.
#![cfg(target_os = "linux")]

mod access;
mod bounds;
mod lost_data;
mod masking;
mod protected_files;
mod sandbox;
mod saved_state;

use crate::{
    commands::{by_hand, machine_of},
    support::{User, World},
};

/// A shared folder that holds the repositories `app` and `other`, each with one commit.
async fn projects(user: User) -> World {
    let world = machine_of(user);
    world.write(
        world.home.join(".gitconfig"),
        "[user]\nname = Test\nemail = test@example.com\n",
    );
    let lines = "for name in app other; do
        git init -q -b main $name; echo $name >$name/README.md
        git -C $name add .; git -C $name commit -qm First
    done";
    by_hand(&world, lines).await;
    world
}
