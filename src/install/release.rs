//! A release channel: a signed manifest over HTTPS, which gives each binary's size and SHA-256.
//!
//! The signature covers the version too, so a server can't pass an old binary off as a new one.

use std::{
    collections::BTreeMap,
    env::consts::{ARCH, OS},
    io::Write,
    path::Path,
    time::Duration,
};

use anyhow::{Context, ensure};
use edgeward_common::private;
use minisign_verify::{PublicKey, Signature};
use ring::digest;
use serde::Deserialize;
use url::Url;

/// The release workflow builds these in. Any other build has no channel.
pub const BUILT_IN_MANIFEST: Option<&str> = option_env!("EDGEWARD_RELEASE_MANIFEST");
pub const BUILT_IN_KEY: Option<&str> = option_env!("EDGEWARD_RELEASE_KEY");

const MAX_MANIFEST_BYTES: u64 = 1 << 20;
const SILENCE_TIME: Duration = Duration::from_secs(30);

pub struct Channel {
    manifest: Url,
    key: PublicKey,
    client: reqwest::Client,
}

#[derive(Deserialize)]
pub struct Release {
    pub version: semver::Version,
    /// By system and processor, such as `linux-x86_64`.
    binaries: BTreeMap<String, Binary>,
}

#[derive(Deserialize)]
pub struct Binary {
    /// Relative to the manifest.
    file: String,
    pub size: u64,
    sha256: String,
}

impl Release {
    pub fn for_this_machine(&self) -> anyhow::Result<&Binary> {
        self.binaries.get(&format!("{OS}-{ARCH}")).with_context(|| {
            format!(
                "version {} has no binary for {OS}-{ARCH}; build it from source",
                self.version
            )
        })
    }
}

/// The line that `minisign -G` prints, or the whole of its public key file.
pub fn parse_key(text: &str) -> Result<PublicKey, String> {
    PublicKey::from_base64(text.split_whitespace().last().unwrap_or_default())
        .map_err(|_| "write minisign's public key itself, which starts with RW".to_owned())
}

pub fn parse_manifest_url(text: &str) -> Result<Url, String> {
    let url = Url::parse(text).ok().filter(|url| url.scheme() == "https");
    url.ok_or_else(|| "write the https:// URL of a release.json".to_owned())
}

impl Channel {
    pub fn new(manifest: Url, key: PublicKey) -> anyhow::Result<Self> {
        let client = reqwest::Client::builder()
            .https_only(true)
            .user_agent("edgeward")
            .connect_timeout(SILENCE_TIME)
            .read_timeout(SILENCE_TIME)
            .build()?;
        Ok(Self {
            manifest,
            key,
            client,
        })
    }

    pub async fn latest(&self) -> anyhow::Result<Release> {
        let mut signature_url = self.manifest.clone();
        signature_url.set_path(&format!("{}.minisig", self.manifest.path()));
        let manifest = self.read(&self.manifest).await?;
        let signature = self.read(&signature_url).await?;
        Signature::decode(&String::from_utf8_lossy(&signature))
            .and_then(|signature| self.key.verify(&manifest, &signature, false))
            .with_context(|| {
                format!(
                    "{} does not carry the release key's signature, so it is not used",
                    self.manifest
                )
            })?;
        serde_json::from_slice(&manifest).with_context(|| {
            format!(
                "{} is no release manifest that this version can read; install the release by hand",
                self.manifest
            )
        })
    }

    /// `progress` hears how many bytes have come. On failure `to` is the caller's to delete.
    pub async fn download(
        &self,
        binary: &Binary,
        to: &Path,
        progress: impl Fn(u64),
    ) -> anyhow::Result<()> {
        let url = self.manifest.join(&binary.file)?;
        let mut file = private::open(to)?;
        let mut hash = digest::Context::new(&digest::SHA256);
        let size = self
            .get(&url, binary.size, |chunk, so_far| {
                hash.update(chunk);
                progress(so_far);
                file.write_all(chunk)
            })
            .await?;
        ensure!(
            size == binary.size,
            "the download was cut short, at {size} of {} bytes; try again",
            binary.size
        );
        ensure!(
            hex::encode(hash.finish()) == binary.sha256,
            "the download is not the binary that was signed: its SHA-256 differs"
        );
        Ok(private::set_mode(to, 0o755)?)
    }

    async fn read(&self, url: &Url) -> anyhow::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.get(url, MAX_MANIFEST_BYTES, |chunk, _| bytes.write_all(chunk))
            .await?;
        Ok(bytes)
    }

    async fn get(
        &self,
        url: &Url,
        most: u64,
        mut each: impl FnMut(&[u8], u64) -> std::io::Result<()>,
    ) -> anyhow::Result<u64> {
        let response = self.client.get(url.clone()).send().await;
        let mut response = response
            .and_then(reqwest::Response::error_for_status)
            .map_err(reqwest::Error::without_url)
            .with_context(|| format!("can't get {url}"))?;
        let mut size = 0;
        let cut = || format!("the download of {url} was cut short; try again");
        while let Some(chunk) = response.chunk().await.with_context(cut)? {
            size += chunk.len() as u64;
            ensure!(size <= most, "{url} is longer than its {most} bytes");
            each(&chunk, size).context("can't save the download")?;
        }
        Ok(size)
    }
}
