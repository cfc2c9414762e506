//! Cuts a test off from the network.

/// Moves this thread, and all that it starts from now on, into a network namespace that has only
/// loopback. A second call on the same thread keeps the namespace, so that two machines can meet.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
pub fn enter_own_network() {
    use rustix::thread::{UnshareFlags, unshare_unsafe};
    thread_local!(static ENTERED: std::cell::Cell<bool> = const { std::cell::Cell::new(false) });
    if ENTERED.replace(true) {
        return;
    }
    // SAFETY: only unsharing the table of descriptors is unsafe, and this does not.
    unsafe { unshare_unsafe(UnshareFlags::NEWNET) }
        .expect("can't make a network namespace; run the tests with tests/run");
    let up = std::process::Command::new(super::program("ip"))
        .args(["link", "set", "lo", "up"])
        .status();
    assert!(up.unwrap().success());
}

/// Elsewhere the settings of a `World` keep the binary on loopback.
#[cfg(not(target_os = "linux"))]
pub fn enter_own_network() {}
