//! Serves a fetch, in version 2 of git's protocol: see gitprotocol-v2(5).

use std::collections::{BTreeSet, HashSet};

use anyhow::{Context, bail, ensure};
use edgeward_common::text::printable;
use tokio::io::{AsyncReadExt, BufReader};

use super::{
    Session,
    wire::{self, DELIMITER, Wire, packet, section},
};
use crate::{access::reach::Reach, exec::network::Gateway};

/// The depth that stands for all of history.
const UNSHALLOW: u32 = i32::MAX as u32;

/// One `fetch` command.
#[derive(Default)]
struct Request<'a> {
    /// All its lines, each checked.
    arguments: Vec<&'a str>,
    wants: BTreeSet<&'a str>,
    haves: Vec<&'a str>,
    depth: Option<u32>,
    /// It deepens in a way that no depth stands for.
    deepens_otherwise: bool,
    is_shallow: bool,
}

impl Session {
    pub(super) async fn serve_fetch(&self, wire: &mut Wire) -> anyhow::Result<()> {
        let format = format!("object-format={}", self.mirror.object_format());
        let capabilities = ["version 2", "ls-refs", "fetch=shallow", &format];
        wire.send(&section(capabilities)).await?;
        let mut fetched = HashSet::new();
        loop {
            let lines = wire.request().await?;
            match lines.first().map(String::as_str) {
                None => return Ok(()),
                Some("command=ls-refs") => wire.send(&self.list(&lines)).await?,
                Some("command=fetch") => {
                    let request = self.parse(&lines[1..])?;
                    // Each round of the negotiation names the same ones.
                    if !request.wants.iter().all(|id| fetched.contains(*id)) {
                        self.fetch_wanted(&request).await?;
                        fetched.extend(request.wants.iter().map(|id| (*id).to_owned()));
                    }
                    self.upload(&request, &format, wire).await?;
                }
                Some(_) => bail!("Only a fetch is served here."),
            }
        }
    }

    fn list(&self, arguments: &[String]) -> Vec<u8> {
        let prefixes = (arguments.iter()).filter_map(|line| line.strip_prefix("ref-prefix "));
        let prefixes = Vec::from_iter(prefixes);
        let wanted = self.refs.iter().filter(|one| {
            // As git does: the client filters too, and many prefixes would cost more than they save.
            !(1..100).contains(&prefixes.len())
                || prefixes.iter().any(|start| one.name.starts_with(start))
        });
        section(wanted.map(|one| {
            let mut line = format!("{} {}", one.id, one.name);
            for (label, value) in [(" symref-target:", &one.target), (" peeled:", &one.peeled)] {
                line.extend(value.iter().flat_map(|value| [label, value.as_str()]));
            }
            line
        }))
    }

    fn parse<'a>(&self, lines: &'a [String]) -> anyhow::Result<Request<'a>> {
        let mut request = Request::default();
        for line in lines {
            let (name, value) = line.split_once(' ').unwrap_or((line.as_str(), ""));
            let is_id = self.mirror.is_id(value);
            match name {
                "want" if is_id => drop(request.wants.insert(value)),
                "have" if is_id => request.haves.push(value),
                "shallow" if is_id => request.is_shallow = true,
                "deepen" => request.depth = Some(value.parse()?),
                "deepen-relative" | "deepen-since" => request.deepens_otherwise = true,
                "done" | "thin-pack" | "no-progress" | "include-tag" | "ofs-delta" => {}
                _ if name.starts_with("object-format=") => continue,
                _ => bail!("A fetch with `{}` is not served here.", printable(name, 40)),
            }
            request.arguments.push(line);
        }
        Ok(request)
    }

    async fn fetch_wanted(&self, request: &Request<'_>) -> anyhow::Result<()> {
        // Any other object has no name to be judged by, and may be one that only this machine has.
        if self.remote.name.is_some() {
            let offered: HashSet<&str> = (self.refs.iter())
                .flat_map(|one| one.peeled.iter().chain([&one.id]))
                .map(String::as_str)
                .collect();
            ensure!(
                request.wants.iter().all(|id| offered.contains(id)),
                "From this remote, fetch a branch or a tag by its name, and not a commit by its id."
            );
        }
        let mut ids = request.wants.clone();
        let tags = self.refs.iter().filter(|one| {
            (one.peeled.as_deref()).is_some_and(|tagged| request.wants.contains(tagged))
        });
        ids.extend(tags.map(|tag| tag.id.as_str()));
        let depth = match request.deepens_otherwise {
            true => self.mirror.is_shallow().then_some(UNSHALLOW),
            false => request.depth,
        };
        self.mirror.fetch(&ids, depth).await
    }

    async fn upload(
        &self,
        request: &Request<'_>,
        format: &str,
        wire: &mut Wire,
    ) -> anyhow::Result<()> {
        let command = [
            packet("command=fetch\n"),
            packet(format),
            DELIMITER.to_vec(),
        ];
        let input = [command.concat(), section(&request.arguments)].concat();
        let mut git = self
            .mirror
            .git_reading("upload-pack --stateless-rpc .", "request", input)?;
        let mut server = git.env("GIT_PROTOCOL", "version=2").spawn().await?;
        let pipes = server.stdout.take().zip(server.stderr.take());
        let (response, mut errors) = pipes.context("git has no pipes")?;
        let mut response = BufReader::with_capacity(64 << 10, response);
        while let Some(packet) = wire::read_packet(&mut response).await? {
            let starts_pack = packet.ends_with(b"packfile\n");
            if starts_pack {
                self.screen(request).await?;
            }
            wire.send(&packet).await?;
            if starts_pack {
                tokio::io::copy_buf(&mut response, &mut wire.0).await?;
            }
        }
        let mut why = String::new();
        errors.read_to_string(&mut why).await?;
        let is_success = server.wait().await?.success();
        ensure!(
            is_success,
            "edgeward's git failed: {}",
            printable(&why, 1_000)
        );
        Ok(())
    }

    /// The sandbox hides the secret files in a project's history, so its remote must not hand them out.
    async fn screen(&self, request: &Request<'_>) -> anyhow::Result<()> {
        let Some(repository) = self.remote.owners_repository() else {
            return Ok(());
        };
        // To have a shallow commit is not to have what lies behind it.
        let haves = request.haves.iter().filter(|_| !request.is_shallow);
        let range: String = (request.wants.iter().map(|id| format!("{id}\n")))
            .chain(haves.map(|id| format!("^{id}\n")))
            .collect();
        let protected = self.secret_files(&repository.top, &range, |_| true).await?;
        if protected.is_empty() {
            return Ok(());
        }
        let why = format!(
            "The fetch was stopped, since it would show secret files: {}.",
            printable(&protected.join(", "), 300)
        );
        let url = self.remote.url.clone();
        let wanted = Reach::Fetch {
            url,
            is_owners: true,
            protected,
        };
        let admit = move |gateway: &Gateway| match gateway.is_approved(&wanted)? {
            true => Ok(()),
            false => Err(gateway.ask(wanted, &why, "run that command again")),
        };
        Ok(self.gateway.blocking(admit).await??)
    }
}
