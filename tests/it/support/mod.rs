//! A scratch machine for each test, and ways to talk to the binary that runs on it.

#[cfg(target_os = "linux")]
mod clock;
mod isolate;
#[cfg(target_os = "linux")]
mod keyring;
mod mcp;
mod nginx;
pub mod oauth;
mod pki;
mod process;
#[cfg(unix)]
mod sink;
mod user;
mod world;

use std::time::{Duration, Instant};

#[cfg(target_os = "linux")]
pub use keyring::Keyring;
pub use mcp::{Answer, Mcp};
#[cfg(target_os = "linux")]
pub use nginx::Nginx;
pub use nginx::TlsProxy;
pub use pki::Authority;
pub use process::{Output, Process, program};
#[cfg(unix)]
pub use sink::Sink;
pub use user::User;
#[cfg(target_os = "linux")]
pub(crate) use user::for_every_user;
pub use world::World;

/// Generous, since tests assert outcomes and not times.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Tries until `attempt` gives something. `what` completes "gave up waiting for".
pub async fn eventually<T>(what: &str, mut attempt: impl AsyncFnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(value) = attempt().await {
            return value;
        }
        assert!(started.elapsed() < PATIENCE, "gave up waiting for {what}");
        tokio::time::sleep(
            (started.elapsed() / 4).clamp(Duration::from_millis(5), Duration::from_millis(200)),
        )
        .await;
    }
}

/// `SOAK=N` makes long runs N times as long.
#[cfg(target_os = "linux")]
pub fn soak(count: usize) -> usize {
    count * std::env::var("SOAK").map_or(1, |times| times.parse().unwrap())
}

/// Follows no redirect, uses no proxy, and trusts no certificate.
pub fn http() -> reqwest::Client {
    http_builder().tls_certs_only([]).build().unwrap()
}

pub fn http_builder() -> reqwest::ClientBuilder {
    #[allow(deprecated, reason = "ring builds everywhere without cmake or nasm")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let builder = reqwest::Client::builder();
    // A large body may wait its turn for longer than reqwest's 30 s.
    #[cfg(target_os = "linux")]
    let builder = builder.tcp_user_timeout(None);
    builder
        .no_proxy()
        .redirect(reqwest::redirect::Policy::none())
        .timeout(PATIENCE * 2)
}

/// A loopback port that is free, and that this process has not handed out before.
pub fn free_port() -> u16 {
    use std::sync::atomic::{AtomicU16, Ordering};
    // Below the range that systems pick outgoing ports from.
    static NEXT: AtomicU16 = AtomicU16::new(21_000);
    std::iter::repeat_with(|| NEXT.fetch_add(1, Ordering::Relaxed))
        .find(|port| std::net::TcpListener::bind(("127.0.0.1", *port)).is_ok())
        .unwrap()
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "expected {part:?} in:\n{text}");
}

#[track_caller]
pub fn assert_lacks(text: &str, part: &str) {
    assert!(!text.contains(part), "did not expect {part:?} in:\n{text}");
    // The tests' marker for what must never be reached. Masking it would hide that it was.
    if part.contains("hunter2") {
        assert_lacks(text, "[redacted:");
    }
}
