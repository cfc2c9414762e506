//! A release server on loopback: real nginx, with files from the release workflow's own script.

use std::{
    env::consts::{ARCH, OS},
    path::{Path, PathBuf},
};

use super::machine::{Machine, VERSION};
use crate::support::{Authority, Nginx, Output, World, free_port, program};

pub struct Releases {
    pub folder: PathBuf,
    pub manifest: String,
    pub key: String,
    /// Where nginx asks for a file that is not in `folder`.
    pub fallback_port: u16,
    _nginx: Nginx,
}

/// As long as this version's number, so that it fits in its place in a binary.
pub fn newer_version() -> String {
    format!("9{}", &VERSION[1..])
}

/// Makes a key pair, and gives the public key.
pub async fn new_key(world: &World, name: &str) -> String {
    let (public, secret) = (format!("{name}.pub"), format!("{name}.key"));
    let mut minisign = world.program(program("minisign"));
    Output::of(minisign.args(["-G", "-W", "-p", &public, "-s", &secret]))
        .await
        .ok();
    let file = std::fs::read_to_string(world.dir.join(public)).unwrap();
    file.lines().last().unwrap().to_owned()
}

impl Releases {
    pub async fn start(world: &mut World) -> Self {
        let authority = Authority::new(&world.dir);
        let (certificate, key) = authority.certify("localhost");
        world.set("SSL_CERT_FILE", &authority.file);
        let (folder, port, fallback_port) = (world.dir.join("releases"), free_port(), free_port());
        std::fs::create_dir(&folder).unwrap();
        let server = format!(
            "server {{ listen 127.0.0.1:{port} ssl; ssl_certificate {certificate:?}; ssl_certificate_key {key:?};
               root {folder:?}; try_files $uri @fallback;
               location @fallback {{ proxy_buffering off; proxy_pass http://127.0.0.1:{fallback_port}; }} }}"
        );
        Self {
            folder,
            manifest: format!("https://localhost:{port}/release.json"),
            key: new_key(world, "release").await,
            fallback_port,
            _nginx: Nginx::start(world, &server, &format!("127.0.0.1:{port}")).await,
        }
    }

    pub fn binary(&self) -> PathBuf {
        self.folder.join(format!("edgeward-{OS}-{ARCH}"))
    }

    pub async fn publish(&self, world: &World, version: &str, binary: impl AsRef<[u8]>) {
        world.write(self.binary(), binary);
        self.sign(world, version).await;
    }

    /// The real binary, with a higher number written over its version.
    pub async fn publish_newer_build(&self, world: &World) {
        let change = format!("s/{}/{}/g", VERSION.replace('.', r"\."), newer_version());
        let mut sed = world.program(program("sed"));
        sed.args([&change, env!("CARGO_BIN_EXE_edgeward")])
            .stdout(std::fs::File::create(self.binary()).unwrap());
        assert!(sed.status().await.unwrap().success());
        self.sign(world, &newer_version()).await;
    }

    async fn sign(&self, world: &World, version: &str) {
        let script = Path::new(env!("CARGO_MANIFEST_DIR")).join(".github/sign-release");
        let mut sign = world.program(script);
        sign.args([version, "releases", "release.key"])
            .env("PATH", std::env::var_os("PATH").unwrap());
        Output::of(&mut sign).await.ok();
    }

    pub fn arguments(&self) -> [&str; 5] {
        ["update", "--manifest", &self.manifest, "--key", &self.key]
    }

    pub async fn update(&self, machine: &Machine, more: &[&str]) -> Output {
        machine.run(&[&self.arguments()[..], more].concat()).await
    }
}
