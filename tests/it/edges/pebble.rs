//! Pebble, a real ACME server, with its DNS server.

use super::*;
use crate::support::{Authority, Nginx, http, program};

pub const DIRECTORY: &str = "https://127.0.0.1:14000";

pub struct Pebble {
    pub server: Process,
    _dns: Process,
    /// Signs Pebble's own HTTPS certificate.
    authority: Authority,
    /// What the certificates that it issues chain to.
    pub root: Vec<u8>,
}

impl Pebble {
    /// Points the world at it. Every name resolves to loopback until [`set_default_address`].
    pub async fn start(world: &mut World, lifetime_secs: u64, validation_port: u16) -> Self {
        let authority = Authority::new(&world.dir);
        let (certificate, key) = authority.certify("127.0.0.1");
        let config = json!({"pebble": {
            "listenAddress": "127.0.0.1:14000", "managementListenAddress": "127.0.0.1:15000",
            "certificate": certificate, "privateKey": key, "httpPort": 80, "tlsPort": validation_port,
            "certificateValidityPeriod": lifetime_secs,
        }});
        let config = world.write(world.dir.join("pebble.json"), config.to_string());
        let dns = Process::spawn(world.program(program("pebble-challtestsrv")).args([
            "-dns01=127.0.0.1:8053",
            "-management=127.0.0.1:8055",
            "-http01=",
            "-https01=",
            "-tlsalpn01=",
            "-defaultIPv6=",
        ]));
        let server = Process::spawn(
            world
                .program(program("pebble"))
                .args(["-strict", "-dnsserver=127.0.0.1:8053", "-config"])
                .arg(config)
                .envs([
                    ("PEBBLE_VA_NOSLEEP", "1"),
                    ("PEBBLE_WFE_NONCEREJECT", "0"),
                    ("PEBBLE_AUTHZREUSE", "0"),
                ]),
        );
        let client = visitor(&std::fs::read(&authority.file).unwrap())
            .build()
            .unwrap();
        let root = eventually("Pebble to listen", async || {
            client.get(format!("{DIRECTORY}/dir")).send().await.ok()?;
            tokio::net::TcpStream::connect("127.0.0.1:8055")
                .await
                .ok()?;
            client
                .get("https://127.0.0.1:15000/roots/0")
                .send()
                .await
                .ok()?
                .bytes()
                .await
                .ok()
        });
        let root = root.await.to_vec();
        world
            .set("ACME_DIRECTORY", format!("{DIRECTORY}/dir"))
            .set("ACME_CA_FILE", &authority.file);
        Self {
            server,
            _dns: dns,
            authority,
            root,
        }
    }

    pub fn orders(&self) -> usize {
        self.server.stdout().matches("Added order").count()
    }

    /// Puts a directory in front of Pebble with what it lacks: `entries` replace or add to its
    /// own, and nginx's `locations` answer them at `https://127.0.0.1:14001`.
    pub async fn extend(&self, world: &mut World, entries: Value, locations: &str) -> Nginx {
        let client = visitor(&std::fs::read(&self.authority.file).unwrap())
            .build()
            .unwrap();
        let own = client.get(format!("{DIRECTORY}/dir")).send().await.unwrap();
        let mut directory: Value = own.json().await.unwrap();
        directory
            .as_object_mut()
            .unwrap()
            .extend(entries.as_object().unwrap().clone());
        let (certificate, key) = self.authority.certify("127.0.0.1");
        let server = format!(
            "server {{ listen 127.0.0.1:14001 ssl; ssl_certificate {certificate:?}; ssl_certificate_key {key:?};
               location = /dir {{ return 200 '{directory}'; }} {locations} }}"
        );
        world.set("ACME_DIRECTORY", "https://127.0.0.1:14001/dir");
        Nginx::start(world, &server, "127.0.0.1:14001").await
    }
}

/// What Pebble's DNS server answers for every name. Empty for no record.
pub async fn set_default_address(address: &str) {
    let request = http()
        .post("http://127.0.0.1:8055/set-default-ipv4")
        .json(&json!({"ip": address}));
    request.send().await.unwrap().error_for_status().unwrap();
}
