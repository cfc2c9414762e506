//! A shared folder whose drive comes and goes.

use rustix::mount::{self, MountFlags, UnmountFlags};
use serde_json::json;

use super::read;
use crate::{
    commands::disks::enter_own_mounts,
    files::{tree, write},
    support::{User, World, assert_has, for_every_user},
};

for_every_user!(a_folder_without_its_drive_is_unavailable);

async fn a_folder_without_its_drive_is_unavailable(user: User) {
    let world = World::of(user);
    enter_own_mounts();
    let (shared, drive) = (&world.shared, world.dir.join("drive"));
    world.write(drive.join("gone"), "old");
    let plug_in = || mount::mount_bind(&drive, shared).unwrap();
    let unplug = || mount::unmount(shared, UnmountFlags::DETACH).unwrap();
    plug_in();
    let (mut instance, mcp) = world.serve().await;
    let append = || write("log", "a line\n", "append");
    mcp.ok("delete_path", json!({"path": "gone"})).await;
    mcp.ok("write_file", append()).await;
    unplug();
    assert_has(
        &mcp.err("write_file", append()).await,
        "drive is not mounted",
    );
    plug_in();
    mcp.ok("write_file", append()).await;
    assert_eq!(read(&world, "log"), "a line\na line\n");

    instance.stop().await;
    unplug();
    assert_has(&world.run(&["undo", "1"]).await.failed(1), "unavailable");
    let _instance = world.start_local().await;
    assert_has(&mcp.err("write_file", append()).await, "forget-mount");
    for report in ["status", "doctor"] {
        assert_has(
            &world.json(&[report]).await.to_string(),
            "folder_unavailable",
        );
    }
    assert!(tree(shared).is_empty());

    let forget = ["folders", "forget-mount", shared.to_str().unwrap()];
    world.run(&forget).await.ok();
    mcp.ok("write_file", append()).await;
    assert_has(
        &world.run(&forget).await.failed(1),
        "is not waiting for a drive",
    );

    // A drive that is first mounted while edgeward runs.
    mount::mount("tmpfs", shared, "tmpfs", MountFlags::empty(), None).unwrap();
    world.run(&["folders", "list"]).await.ok();
    unplug();
    assert_has(
        &mcp.err("write_file", append()).await,
        "drive is not mounted",
    );
}
