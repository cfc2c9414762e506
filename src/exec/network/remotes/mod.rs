//! Fetch and push, with the owner's credentials.
//!
//! Git runs in the sandbox, with whatever flags and settings the model likes. Only its transports
//! are [shims](shim), which bring git's wire protocol here. edgeward plays the server, from a
//! [`Mirror`] that its own git fills from the real remote, or pushes from. So of the model's making
//! only a URL, ref names and objects get outside.

mod fetch;
mod mirror;
mod push;
mod remote;
mod secrets;
mod shim;
mod trust;
mod wire;

use std::sync::Arc;

use mirror::Mirror;
use remote::Remote;
use shim::{Answer, Hello, Service};
pub use shim::{install as install_shims, run as run_as_shim};
use tokio::net::TcpStream;
use wire::Wire;

use super::{Gateway, consent::Refusal};
use crate::{
    access::{permit::Profile, reach::Reach},
    audit::Outcome,
    config::{
        commands::Allowed,
        network::{Destination, RemoteUrl, Transport},
    },
};

/// For one command. More wait their turn.
pub const MAX_AT_ONCE: usize = 4;

/// One fetch or push.
struct Session {
    gateway: Arc<Gateway>,
    remote: Remote,
    mirror: Mirror,
    /// The remote's.
    refs: Vec<mirror::Ref>,
}

pub async fn serve(gateway: &Arc<Gateway>, stream: TcpStream) {
    let mut wire = Wire::new(stream);
    let hello = wire.hello().await.ok();
    let Some(hello) = hello.filter(|hello| gateway.password.matches(&hello.password)) else {
        return;
    };
    let Some(service) = hello.service else {
        let is_own = gateway.blocking(move |gateway| gateway.is_own_server(&hello.url));
        let answer = match is_own.await {
            Ok(true) => Answer::Direct,
            _ => Answer::Served,
        };
        return drop(wire.answer(&answer).await);
    };
    let _turn = gateway.git_turns.acquire().await;
    let action = match service {
        Service::Fetch => "git.fetch",
        Service::Push => push::ACTION,
    };
    let url = hello.url.as_str();
    let record = |error: anyhow::Error| gateway.record_error(action, url, &error);
    let (answer, session) = match Session::open(gateway, &hello, service).await {
        Ok(Some(session)) => (Answer::Served, Some(session)),
        Ok(None) => (Answer::Direct, None),
        Err(error) => (Answer::Refused(record(error)), None),
    };
    let Some((session, ())) = session.zip(wire.answer(&answer).await.ok()) else {
        return;
    };
    let served = match service {
        Service::Fetch => session.serve_fetch(&mut wire).await,
        Service::Push => session.serve_push(&mut wire).await,
    };
    match served {
        Ok(()) if service == Service::Fetch => gateway.record(action, url, Outcome::Ok, ""),
        Ok(()) => {}
        Err(error) => drop(wire.fail(&record(error)).await),
    }
    wire.close().await;
}

impl Session {
    /// None if git can do without the owner's rights.
    async fn open(
        gateway: &Arc<Gateway>,
        hello: &Hello,
        service: Service,
    ) -> anyhow::Result<Option<Self>> {
        let Some(remote) = Remote::find(gateway, hello, service).await? else {
            return Ok(None);
        };
        let (url, is_owners) = (remote.url.clone(), remote.name.is_some());
        let may_go_direct = hello.may_go_direct && service == Service::Fetch;
        let admit = move |gateway: &Gateway| {
            // A push is judged when its commits are known.
            if is_owners && (service == Service::Push || gateway.fetches_freely()) {
                return Ok(true);
            }
            gateway.admit_remote(url, is_owners, service, may_go_direct)
        };
        if !gateway.blocking(admit).await?? {
            return Ok(None);
        }
        let mut mirror = Mirror::new(&gateway.context, &remote)?;
        Ok(Some(Self {
            gateway: Arc::clone(gateway),
            refs: mirror.list_remote().await?,
            remote,
            mirror,
        }))
    }
}

impl Gateway {
    /// Gives it in words.
    fn record_error(&self, action: &str, subject: &str, error: &anyhow::Error) -> String {
        let outcome = match error.is::<Refusal>() {
            true => Outcome::Refused,
            false => Outcome::Failed,
        };
        let why = format!("{error:#}");
        self.record(action, subject, outcome, &why);
        why
    }

    /// As a test suite starts one, on the client's loopback. Blocks.
    fn is_own_server(&self, url: &RemoteUrl) -> bool {
        let address = web_host(url).and_then(|host| host.address());
        let Some(address) = address.filter(|address| address.ip().is_loopback()) else {
            return false;
        };
        self.network().loopbacks().iter().any(|ports| {
            ports.grant == self.task.identity.grant && ports.servers().contains_key(&address.port())
        })
    }

    /// From the owner's own remotes. Below `develop`, only if the owner has allowed this very
    /// fetch or pull; a rule for all of `git` does not say that.
    fn fetches_freely(&self) -> bool {
        if self.caller.permit.principal().may_use(Profile::Develop) {
            return true;
        }
        let rules = self.context.policy.config.commands.allow.iter();
        let fitting = rules.filter_map(|rule| match &rule.what {
            Allowed::Prefix(prefix) if self.argv.starts_with(&prefix.words) => {
                Some(prefix.words.len())
            }
            _ => None,
        });
        let subcommand = self.context.git_invocation(&self.argv);
        subcommand.is_some_and(|(_, name)| ["fetch", "pull"].contains(&name))
            && fitting.max() != Some(1)
    }

    /// False if git should first try through the proxy, as anyone. Blocks.
    fn admit_remote(
        &self,
        url: RemoteUrl,
        is_owners: bool,
        service: Service,
        may_go_direct: bool,
    ) -> Result<bool, Refusal> {
        let policy = self.network().0.policy.current();
        let rules = &policy.config.network;
        let has_push_rule = (rules.push.iter()).any(|rule| rule.remote.as_ref() == Some(&url));
        if rules.fetch.contains(&url) || service == Service::Push && has_push_rule {
            return Ok(true);
        }
        // With no certificate to check, a harmless name may lead to any server of this machine or
        // its network. So only the proxy, which judges addresses, may go there.
        if !is_owners && url.as_str().starts_with("http://") {
            return match may_go_direct {
                true => Ok(false),
                false => Err(Refusal(format!(
                    "{url} can't be used anonymously, and edgeward signs in only over HTTPS or SSH. Use such a URL, or ask the owner to name this one with `edgeward network allow --fetch`."
                ))),
            };
        }
        let why = match service {
            Service::Fetch => {
                format!("Git was stopped at {url}, which needs the owner's approval.")
            }
            Service::Push => format!(
                "{url} is not one of the owner's remotes, so they must let git read it before they are asked about the push."
            ),
        };
        let host = web_host(&url);
        let wanted = Reach::Fetch {
            url,
            is_owners,
            protected: Vec::new(),
        };
        if self.is_approved(&wanted)? {
            return Ok(true);
        }
        match host {
            Some(host) if may_go_direct && self.may_connect(&host)? => Ok(false),
            _ => Err(self.ask(wanted, &why, "run that command again")),
        }
    }
}

fn web_host(url: &RemoteUrl) -> Option<Destination> {
    let parsed = url::Url::parse(url.as_str()).ok();
    let parsed = parsed.filter(|_| url.transport == Transport::Web)?;
    Destination::new(parsed.host_str()?, parsed.port_or_known_default()?)
}
