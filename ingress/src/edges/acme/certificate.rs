//! Certificates, ready to be served.

use std::{error::Error, sync::Arc};

use jiff::{SignedDuration, Timestamp};
use rustls::{
    ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::{CertifiedKey, SingleCertAndKey},
};

use crate::http::crypto;

pub(super) const CHALLENGE_PROTOCOL: &[u8] = b"acme-tls/1";

pub(super) type AnyError = Box<dyn Error + Send + Sync>;

pub(super) struct Certificate {
    pub config: Arc<ServerConfig>,
    pub leaf: CertificateDer<'static>,
    pub not_before: Timestamp,
    pub not_after: Timestamp,
}

impl Certificate {
    /// Reads a private key and its chain.
    pub fn from_pem(pem: &[u8]) -> Result<Self, AnyError> {
        let chain: Vec<_> = CertificateDer::pem_slice_iter(pem).collect::<Result<_, _>>()?;
        let leaf = chain.first().ok_or("no certificate")?.clone();
        let validity = x509_parser::parse_x509_certificate(&leaf)?
            .1
            .validity()
            .clone();
        let key = CertifiedKey::from_der(chain, PrivateKeyDer::from_pem_slice(pem)?, &crypto())?;
        Ok(Self {
            config: server_config(key, &[b"h2", b"http/1.1"]),
            not_before: Timestamp::from_second(validity.not_before.timestamp())?,
            not_after: Timestamp::from_second(validity.not_after.timestamp())?,
            leaf,
        })
    }

    pub fn lifetime(&self) -> SignedDuration {
        self.not_after.duration_since(self.not_before)
    }
}

/// The self-signed certificate that answers a TLS-ALPN-01 challenge (RFC 8737).
pub(super) fn challenge_answer(name: &str, digest: &[u8]) -> Result<Arc<ServerConfig>, AnyError> {
    let key = rcgen::KeyPair::generate()?;
    let mut params = rcgen::CertificateParams::new([name.to_owned()])?;
    params
        .custom_extensions
        .push(rcgen::CustomExtension::new_acme_identifier(digest));
    let chain = vec![params.self_signed(&key)?.der().clone()];
    // Not `from_der`, whose parser refuses the critical extension.
    let signer = crypto()
        .key_provider
        .load_private_key(PrivateKeyDer::Pkcs8(key.serialize_der().into()))?;
    Ok(server_config(
        CertifiedKey::new(chain, signer),
        &[CHALLENGE_PROTOCOL],
    ))
}

fn server_config(key: CertifiedKey, protocols: &[&[u8]]) -> Arc<ServerConfig> {
    let resolver = Arc::new(SingleCertAndKey::from(key));
    let mut config = ServerConfig::builder_with_provider(crypto())
        .with_safe_default_protocol_versions()
        .expect("ring supports TLS 1.2 and 1.3")
        .with_no_client_auth()
        .with_cert_resolver(resolver);
    config.alpn_protocols = protocols.iter().map(|protocol| protocol.to_vec()).collect();
    Arc::new(config)
}
