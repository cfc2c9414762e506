//! What it takes to run one command as root through sudo.

use std::path::{Path, PathBuf};

/// Why no command can be elevated here, as the end of a sentence.
pub fn obstacle() -> Option<&'static str> {
    #[cfg(target_os = "linux")]
    if rustix::thread::no_new_privs().unwrap_or_default() {
        return Some(
            "edgeward may not gain privileges here, as under `service install --system` and in some containers",
        );
    }
    cfg!(windows).then_some(
        "Windows has no way to allow single commands without a UAC prompt, which nobody would be there to answer",
    )
}

/// The system's own, whatever `PATH` says.
pub fn system_program(name: &str) -> Option<PathBuf> {
    const FOLDERS: &str = "/run/wrappers/bin:/usr/bin:/usr/sbin:/bin:/sbin:/usr/local/bin:/usr/local/sbin:/run/current-system/sw/bin";
    which::which_in(name, Some(FOLDERS), "/").ok()
}

/// The first step on the way to a file at which someone other than root could change or create it.
pub fn open_to_others(path: &Path) -> Option<PathBuf> {
    let mut steps = path
        .ancestors()
        .filter(|step| step.symlink_metadata().is_ok());
    steps.find_map(|step| {
        let real = dunce::canonicalize(step).unwrap_or_else(|_| step.to_owned());
        let open = real.ancestors().find(|step| !is_roots_alone(step));
        open.map(Path::to_owned)
    })
}

/// A device, such as a disk that its group may write, holds no script.
#[cfg(unix)]
fn is_roots_alone(path: &Path) -> bool {
    use std::os::unix::fs::{FileTypeExt, MetadataExt};
    path.metadata().is_ok_and(|found| {
        let is_device = found.file_type().is_block_device() || found.file_type().is_char_device();
        found.uid() == 0 && (is_device || found.mode() & 0o022 == 0)
    })
}

#[cfg(not(unix))]
fn is_roots_alone(_: &Path) -> bool {
    false
}
