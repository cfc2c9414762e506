//! Tasks and the board while the state folder can't be written.

use rustix::{
    mount::{self, MountFlags, MountPropagationFlags, UnmountFlags},
    thread::{UnshareFlags, unshare_unsafe},
};

use super::{
    tasks::{background, output_with},
    *,
};
use crate::support::{assert_has, eventually};

/// Prints more than one result holds, once the test has made the file that it names.
const BUILD: &str = "echo started; until [ -e $1 ]; do sleep 0.05; done; seq 30000; exit 3";

/// For this thread and all that it starts.
#[allow(unsafe_code)]
pub fn enter_own_mounts() {
    // SAFETY: only unsharing the table of descriptors is unsafe, and this does not.
    unsafe { unshare_unsafe(UnshareFlags::NEWNS) }.unwrap();
    let private = MountPropagationFlags::PRIVATE | MountPropagationFlags::REC;
    mount::mount_change("/", private).unwrap();
}

/// A small file system that only this thread and what it starts can see.
pub struct Disk(PathBuf);

impl Disk {
    pub fn at(place: PathBuf, flags: MountFlags) -> Self {
        enter_own_mounts();
        std::fs::create_dir_all(&place).unwrap();
        mount::mount("tmpfs", &place, "tmpfs", flags, c"size=4m,mode=700").unwrap();
        Self(place)
    }

    pub fn fill(&self) {
        std::fs::write(self.0.join("ballast"), vec![0; 4 << 20]).unwrap_err();
    }

    pub fn free(&self) {
        std::fs::remove_file(self.0.join("ballast")).unwrap();
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        let _ = mount::unmount(&self.0, UnmountFlags::DETACH);
    }
}

async fn serve_builds(world: &World) -> (Process, Mcp) {
    script(world, "build", BUILD);
    allow(world, &["./build"]).await;
    world.serve().await
}

/// The two pages of a build that has ended, after a check that no line is missing.
async fn whole_output(mcp: &Mcp, id: &str) -> String {
    let first = output_with(mcp, id, "exit code 3").await;
    let cursor: u64 = word_at(first.rsplit_once("cursor ").unwrap().1, "")
        .parse()
        .unwrap();
    let arguments = json!({"id": id, "cursor": cursor});
    let both = first + "\n" + &mcp.err("task_output", arguments).await;
    let lines = both.lines();
    let digits: String = lines.filter(|line| line.parse::<u32>().is_ok()).collect();
    assert!(digits == (1..=30_000).map(|n| n.to_string()).collect::<String>());
    both
}

async fn until_saved(mcp: &Mcp, id: &str) {
    eventually("the task to be saved", async || {
        (!whole_output(mcp, id).await.contains("saved")).then_some(())
    })
    .await;
}

#[tokio::test]
async fn a_full_disk_loses_no_task_and_no_item() {
    let world = machine();
    let disk = Disk::at(world.state_dir(), MountFlags::empty());
    let (mut instance, mcp) = serve_builds(&world).await;
    let create = json!({"action": "create", "title": "Kept"});
    mcp.ok("task_board", create.clone()).await;
    let build = background(&mcp, "./build go").await;
    let runaway = background(&mcp, "./build never").await;
    output_with(&mcp, &build, "started").await;
    output_with(&mcp, &runaway, "started").await;

    disk.fill();
    world.write("go", "");
    assert_has(&whole_output(&mcp, &build).await, "is not saved yet");
    let cancelled = world.run(&["tasks", "cancel", &runaway]).await.ok();
    assert_has(&cancelled, "cancelled");
    assert_lacks(&world.run(&["tasks", "list"]).await.ok(), "running");
    assert_has(&mcp.err("task_board", create).await, "full");

    disk.free();
    until_saved(&mcp, &build).await;
    instance.stop().await;
    let _instance = world.start_local().await;
    assert_lacks(&whole_output(&mcp, &build).await, "saved");
    output_with(&mcp, &runaway, "cancelled").await;
    let board = mcp.ok("task_board", json!({"action": "list"})).await;
    assert!(board.ends_with(".\nitem-1 [open] Kept"), "{board}");
}

#[tokio::test]
async fn output_waits_in_memory_while_its_folder_is_read_only() {
    let world = machine();
    let disk = Disk::at(world.state_dir().join("tasks"), MountFlags::RDONLY);
    let (mut instance, mcp) = serve_builds(&world).await;
    let build = word_at(&run(&mcp, "./build .").await.text, "task-");
    assert_has(&whole_output(&mcp, &build).await, "Read-only file system");

    drop(disk);
    until_saved(&mcp, &build).await;
    instance.kill().await;
    let _instance = world.start_local().await;
    assert_lacks(&whole_output(&mcp, &build).await, "saved");
}
