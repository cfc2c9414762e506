//! Installing, updating, moving and removing. The service manager is a stand-in for systemd.

mod backup;
#[cfg(target_os = "linux")]
mod fixtures;
#[cfg(target_os = "linux")]
mod machine;
#[cfg(target_os = "linux")]
mod releases;
mod repair;
#[cfg(target_os = "linux")]
mod service;
#[cfg(target_os = "linux")]
mod system_service;
#[cfg(target_os = "linux")]
mod uninstall;
#[cfg(target_os = "linux")]
mod update;
#[cfg(windows)]
mod windows_processes;

use crate::support::{World, assert_has};

#[tokio::test]
async fn completions_name_the_commands_for_each_shell() {
    let world = World::new();
    for shell in ["bash", "zsh", "fish", "powershell", "elvish"] {
        let script = world.run(&["completions", shell]).await.ok();
        assert_has(&script, "rollback");
        assert_has(&script, "tunnel-token");
    }
    assert!(!world.state_dir().exists());
}

#[cfg(unix)]
fn mode(path: &std::path::Path) -> u32 {
    std::os::unix::fs::MetadataExt::mode(&path.metadata().unwrap()) & 0o777
}
