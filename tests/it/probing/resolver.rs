//! A real DNS server whose records a test can change.

use std::{net::IpAddr, sync::Arc, time::Duration};

use hickory_server::{
    Server,
    proto::rr::{
        Name, RData, Record, RecordType,
        rdata::{NS, SOA},
    },
    store::in_memory::InMemoryZoneHandler,
    zone_handler::{AxfrPolicy, Catalog, ZoneType},
};
use rustls::{
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::{CertifiedKey, SingleCertAndKey},
};
use tokio::net::{TcpListener, UdpSocket};

use crate::support::{Authority, http_builder};

const TTL: u32 = 300;

pub struct Resolver {
    zone: Arc<InMemoryZoneHandler>,
    server: Server<Catalog>,
}

impl Resolver {
    fn unbound() -> Self {
        let mut zone =
            InMemoryZoneHandler::empty(Name::root(), ZoneType::Primary, AxfrPolicy::Deny);
        let server = Name::from_ascii("ns.lab.").unwrap();
        for data in [
            RData::SOA(SOA::new(server.clone(), server.clone(), 1, 60, 60, 60, TTL)),
            RData::NS(NS(server)),
        ] {
            zone.upsert_mut(Record::from_rdata(Name::root(), TTL, data), 1);
        }
        let (zone, mut catalog) = (Arc::new(zone), Catalog::new());
        catalog.upsert(Name::root().into(), vec![zone.clone()]);
        Self {
            zone,
            server: Server::new(catalog),
        }
    }

    /// On port 53.
    pub async fn plain(ip: &str) -> Self {
        let mut resolver = Self::unbound();
        resolver
            .server
            .register_socket(UdpSocket::bind((ip, 53)).await.unwrap());
        resolver
    }

    /// At `https://NAME/dns-query`.
    pub async fn https(ip: &str, name: &str, authority: &Authority) -> Self {
        drop(http_builder());
        let (certificate, key) = authority.certify(name);
        let certified = CertifiedKey::from_der(
            vec![CertificateDer::from_pem_file(certificate).unwrap()],
            PrivateKeyDer::from_pem_file(key).unwrap(),
            rustls::crypto::CryptoProvider::get_default().unwrap(),
        );
        let certified = Arc::new(SingleCertAndKey::from(certified.unwrap()));
        let (mut resolver, listener) =
            (Self::unbound(), TcpListener::bind((ip, 443)).await.unwrap());
        let timeout = Duration::from_secs(30);
        resolver
            .server
            .register_https_listener(listener, timeout, certified, None, "/dns-query".into())
            .unwrap();
        resolver
    }

    /// Replaces the name's addresses. With none, the name is gone.
    pub async fn set(&self, name: &str, addresses: &[&str]) {
        let name = Name::from_ascii(format!("{name}.")).unwrap();
        let is_address = |kind| matches!(kind, RecordType::A | RecordType::AAAA);
        self.zone
            .records_mut()
            .await
            .retain(|key, _| !(is_address(key.record_type) && *key.name == name));
        for address in addresses {
            let data = RData::from(address.parse::<IpAddr>().unwrap());
            assert!(
                self.zone
                    .upsert(Record::from_rdata(name.clone(), TTL, data), 1)
                    .await
            );
        }
    }
}
