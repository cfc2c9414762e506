//! Certificate checks as a hosted client makes them, and a view into the handshake.

use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, NamedGroup, SignatureScheme,
    client::{
        ClientSessionStore, Resumption, Tls12ClientSessionValue, Tls13ClientSessionValue,
        WebPkiServerVerifier,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    },
    crypto::CryptoProvider,
    pki_types::{CertificateDer, ServerName, UnixTime},
};
use tokio::time::Instant;
use x509_parser::extensions::GeneralName;

use crate::{
    observation::{Certificate, CertificateFault},
    settings::ProbeSettings,
};

/// Mozilla's roots and `PROBE_CA_FILE`. The system's own are left out: no hosted client has them.
pub struct Trust {
    provider: Arc<CryptoProvider>,
    verifier: Arc<WebPkiServerVerifier>,
}

impl Trust {
    pub fn new(settings: &ProbeSettings) -> Self {
        let mut roots = settings
            .ca_file
            .as_ref()
            .map_or_else(rustls::RootCertStore::empty, |file| (*file.roots).clone());
        roots.extend(webpki_roots::TLS_SERVER_ROOTS.iter().cloned());
        #[allow(deprecated, reason = "ring builds everywhere without cmake or nasm")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let verifier =
            WebPkiServerVerifier::builder_with_provider(Arc::new(roots), Arc::clone(&provider))
                .build()
                .expect("the built-in roots are not empty");
        Self { provider, verifier }
    }

    pub fn plain_config(&self) -> ClientConfig {
        self.config(self.verifier.clone())
    }

    /// A configuration whose handshakes can be followed through the [`Watch`].
    pub fn watched_config(&self) -> (ClientConfig, Arc<Watch>) {
        let watch = Arc::new(Watch {
            verifier: Arc::clone(&self.verifier),
            handshake: Mutex::default(),
        });
        let mut config = self.config(watch.clone());
        config.resumption = Resumption::store(watch.clone());
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        (config, watch)
    }

    fn config(&self, verifier: Arc<dyn ServerCertVerifier>) -> ClientConfig {
        ClientConfig::builder_with_provider(Arc::clone(&self.provider))
            .with_safe_default_protocol_versions()
            .expect("ring supports the default versions")
            .dangerous()
            .with_custom_certificate_verifier(verifier)
            .with_no_client_auth()
    }
}

/// How far a connection got.
#[derive(Clone, Debug, Default)]
pub struct Handshake {
    /// When TCP stood.
    pub began: Option<Instant>,
    /// When the certificate passed.
    pub verified: Option<Instant>,
    pub fault: Option<CertificateFault>,
    pub certificate: Option<Certificate>,
}

/// Lets one reqwest connection be timed stage by stage. It verifies exactly as rustls does.
#[derive(Debug)]
pub struct Watch {
    verifier: Arc<WebPkiServerVerifier>,
    pub handshake: Mutex<Handshake>,
}

impl ServerCertVerifier for Watch {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let result = self
            .verifier
            .verify_server_cert(leaf, intermediates, name, ocsp, now);
        let mut handshake = self.handshake.lock();
        handshake.certificate = describe(leaf);
        handshake.fault = result.as_ref().err().map(fault);
        handshake.verified = result.is_ok().then(Instant::now);
        result
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.verifier
            .verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.verifier
            .verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.verifier.supported_verify_schemes()
    }
}

/// Keeps no session, so that every handshake shows the certificate.
impl ClientSessionStore for Watch {
    /// rustls asks this as it writes its first message, which is when TCP has connected.
    fn take_tls13_ticket(&self, _: &ServerName<'static>) -> Option<Tls13ClientSessionValue> {
        self.handshake.lock().began.get_or_insert_with(Instant::now);
        None
    }

    fn kx_hint(&self, _: &ServerName<'_>) -> Option<NamedGroup> {
        None
    }

    fn tls12_session(&self, _: &ServerName<'_>) -> Option<Tls12ClientSessionValue> {
        None
    }

    fn set_kx_hint(&self, _: ServerName<'static>, _: NamedGroup) {}
    fn set_tls12_session(&self, _: ServerName<'static>, _: Tls12ClientSessionValue) {}
    fn remove_tls12_session(&self, _: &ServerName<'static>) {}
    fn insert_tls13_ticket(&self, _: ServerName<'static>, _: Tls13ClientSessionValue) {}
}

fn fault(error: &Error) -> CertificateFault {
    use CertificateError as Why;
    match error {
        Error::InvalidCertificate(Why::Expired | Why::ExpiredContext { .. }) => {
            CertificateFault::Expired
        }
        Error::InvalidCertificate(Why::NotValidYet | Why::NotValidYetContext { .. }) => {
            CertificateFault::NotYetValid
        }
        Error::InvalidCertificate(Why::NotValidForName | Why::NotValidForNameContext { .. }) => {
            CertificateFault::WrongName
        }
        _ => CertificateFault::Untrusted,
    }
}

fn describe(der: &[u8]) -> Option<Certificate> {
    let (_, certificate) = x509_parser::parse_x509_certificate(der).ok()?;
    let issuer = certificate.issuer();
    let issuer = issuer
        .iter_organization()
        .chain(issuer.iter_common_name())
        .find_map(|name| name.as_str().ok());
    let alternatives = certificate.subject_alternative_name().ok().flatten();
    let names = alternatives
        .iter()
        .flat_map(|names| &names.value.general_names)
        .filter_map(|name| match name {
            GeneralName::DNSName(name) => Some((*name).to_owned()),
            _ => None,
        });
    Some(Certificate {
        issuer: issuer.unwrap_or_default().to_owned(),
        names: names.collect(),
        not_before: Timestamp::from_second(certificate.validity().not_before.timestamp()).ok()?,
        not_after: Timestamp::from_second(certificate.validity().not_after.timestamp())
            .unwrap_or(Timestamp::MAX),
    })
}
