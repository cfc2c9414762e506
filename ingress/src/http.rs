//! HTTP clients, and the cryptography under them.

use std::{sync::Arc, time::Duration};

use rustls::crypto::CryptoProvider;

const MAX_REPLY_BYTES: usize = 4 << 20;

/// The process's provider. If it has none yet, this installs ring.
#[expect(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but builds everywhere"
)]
pub(crate) fn crypto() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider()
        .install_default()
        .ok();
    CryptoProvider::get_default()
        .expect("just installed")
        .clone()
}

pub(crate) fn client(timeout: Duration) -> reqwest::ClientBuilder {
    crypto();
    reqwest::Client::builder()
        .timeout(timeout)
        .redirect(reqwest::redirect::Policy::none())
}

/// The body of a child's status page on loopback, whatever its status code.
pub(crate) async fn status_page(url: &str) -> Option<Vec<u8>> {
    let client = client(Duration::from_secs(2))
        .no_proxy()
        .tls_certs_only([])
        .build()
        .ok()?;
    let mut reply = client.get(url).send().await.ok()?;
    let mut body = Vec::new();
    while let Some(chunk) = reply.chunk().await.ok()? {
        body.extend_from_slice(&chunk);
        if body.len() > MAX_REPLY_BYTES {
            return None;
        }
    }
    Some(body)
}
