//! Decides what to change in Funnel, from one observation. No I/O.
//!
//! `tailscale funnel` replaces a handler on `/` in silence and publishes every other handler on the
//! port, so each change here is first shown to touch only what is ours.

use std::net::SocketAddr;

use edgeward_common::text::printable;
use jiff::Timestamp;

use super::{
    ledger::{Ledger, Lifted},
    node::Node,
    serve::{Handler, ServeConfig, site_key},
};
use crate::{Code, Finding, Origin, Repair, origin::leads_to_gate};

/// What the public name serves while edgeward is stopped.
pub(super) const PARKED_TEXT: &str = "edgeward is not running.";
/// A handler on or under one of these would take requests away from the gate.
const GATE_PATHS: [&str; 8] = [
    "mcp",
    ".well-known",
    "authorize",
    "token",
    "register",
    "revoke",
    "approve",
    "owner",
];

/// A change to the handler on `/` of port 443.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Change {
    /// Set it, with Funnel on for the whole port.
    Public(Target),
    /// Set it, with Funnel off for the whole port.
    Private(Target),
    Remove,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Target {
    Proxy(String),
    Parked,
}

impl Target {
    pub fn handler(&self) -> Handler {
        match self {
            Self::Proxy(url) => Handler {
                proxy: Some(url.clone()),
                ..Handler::default()
            },
            Self::Parked => Handler {
                text: Some(PARKED_TEXT.into()),
                ..Handler::default()
            },
        }
    }
}

impl Change {
    pub fn opens_the_gate(&self) -> bool {
        matches!(self, Self::Public(Target::Proxy(_)))
    }

    /// The reading back: the CLI can exit 0 having done nothing.
    pub fn shows_in(&self, config: &ServeConfig, origin: &Origin) -> bool {
        let site = site_key(origin);
        let (root, public) = (config.root(&site), config.is_public(&site));
        match self {
            Self::Public(target) => public && root == Some(&target.handler()),
            Self::Private(target) => !public && root == Some(&target.handler()),
            Self::Remove => root.is_none(),
        }
    }
}

/// Whose the handler on `/` is.
enum Root<'a> {
    Empty,
    Parked,
    /// Possibly for the port of an earlier run.
    Ours(&'a str),
    /// Made by the user, and it leads to the gate.
    Users(&'a str),
    Foreign(&'a Handler),
}

pub(super) struct View<'a> {
    pub node: &'a Node,
    pub config: &'a ServeConfig,
    pub ledger: &'a Ledger,
    /// The shared port, to which the user's own handlers lead.
    pub gate: SocketAddr,
    /// Funnel's own.
    pub socket: SocketAddr,
}

impl View<'_> {
    /// The change that makes Funnel lead to the gate, or `None` if it does.
    pub fn to_publish(&self) -> Result<Option<Change>, Finding> {
        if let Some(session) = self
            .config
            .sessions()
            .find(|session| session.listener().is_some())
        {
            let serves_gate = session
                .root(&self.site())
                .is_some_and(|root| self.is_gate(root));
            if serves_gate && session.is_public(&self.site()) {
                return Ok(None);
            }
            let message =
                "A `tailscale serve` or `tailscale funnel` in some terminal holds port 443.";
            return Err(port_in_use(message, "End that command"));
        }
        self.check_neighbours()?;
        match self.root() {
            Root::Foreign(handler) => {
                let served = handler
                    .proxy
                    .as_deref()
                    .map_or("something else".into(), |url| printable(url, 100));
                let message = format!(
                    "Tailscale already serves {served} at {}/.",
                    self.node.origin
                );
                Err(port_in_use(&message, &move_away("/")))
            }
            Root::Ours(target) if target == self.own_target() && self.is_public() => Ok(None),
            Root::Users(_) if self.is_public() && self.borrowed().is_none() => Ok(None),
            // A tailnet-only handler is replaced, since a crash would leave its port public.
            _ => Ok(Some(Change::Public(Target::Proxy(self.own_target())))),
        }
    }

    /// The ledger to write before making `change`.
    pub fn ledger_for(&self, change: &Change) -> Ledger {
        let mut ledger = self.ledger.clone();
        match (change, self.root()) {
            (Change::Remove, root) => {
                let (target, public) = match (self.borrowed(), root) {
                    (Some(target), _) => (target.to_owned(), false),
                    (None, Root::Users(target)) => (target.to_owned(), true),
                    _ => return ledger,
                };
                ledger.lifted = Some(Lifted { target, public });
            }
            (Change::Public(Target::Proxy(ours)), root) if *ours == self.own_target() => {
                if let Root::Users(target) = root {
                    ledger.borrowed = Some(target.to_owned());
                }
                if !ledger.targets.contains(ours) {
                    ledger.targets.push(ours.clone());
                }
            }
            _ => {}
        }
        ledger
    }

    /// The change that puts back the user's handler after a toggle, even one cut short by a crash.
    pub fn to_restore(&self) -> Option<Change> {
        let lifted = self.ledger.lifted.as_ref()?;
        Some(self.put_back(&lifted.target, lifted.public))
    }

    /// What the user has added meanwhile stays as visible as it is.
    fn put_back(&self, target: &str, was_public: bool) -> Change {
        let target = Target::Proxy(target.to_owned());
        let neighbour = self.neighbours().next();
        if neighbour.map_or(was_public, |_| self.is_public()) {
            Change::Public(target)
        } else {
            Change::Private(target)
        }
    }

    /// The change that takes our port off the internet, and leaves Funnel as it is.
    pub fn to_park(&self) -> Option<Change> {
        match self.root() {
            _ if self.borrowed().is_some() => self.to_give_back(),
            Root::Ours(_) if !self.is_public() => Some(Change::Private(Target::Parked)),
            Root::Ours(_) if self.node.allowed => Some(Change::Public(Target::Parked)),
            // The `funnel` command would only print its link.
            Root::Ours(_) => Some(Change::Remove),
            _ => None,
        }
    }

    pub fn to_withdraw(&self) -> Option<Change> {
        match self.root() {
            _ if self.borrowed().is_some() => self.to_give_back(),
            Root::Ours(_) | Root::Parked => Some(Change::Remove),
            _ => None,
        }
    }

    fn to_give_back(&self) -> Option<Change> {
        let change = self.put_back(self.borrowed()?, false);
        (!change.shows_in(self.config, &self.node.origin)).then_some(change)
    }

    /// Not by `root`, since the gate may have moved to another port.
    fn borrowed(&self) -> Option<&str> {
        let is_plain = self.config.root(&self.site())?.extras.is_empty();
        self.ledger.borrowed.as_deref().filter(|_| is_plain)
    }

    fn own_target(&self) -> String {
        Origin::loopback(self.socket).to_string()
    }

    /// The first change of a repair that can help. The rest is publishing again.
    pub fn to_repair(&self, repair: Repair, now: Timestamp) -> Option<Change> {
        let healthy = self.node.allowed && self.node.online && self.node.bad_version.is_none();
        let can_be_set_again = self.config.root(&self.site())?.extras.is_empty();
        if !healthy || !can_be_set_again || !self.is_public() || self.to_publish() != Ok(None) {
            return None;
        }
        match (repair, self.root()) {
            (Repair::Reapply, Root::Ours(target) | Root::Users(target)) => {
                Some(Change::Public(Target::Proxy(target.to_owned())))
            }
            (Repair::Toggle, Root::Ours(_) | Root::Users(_)) => {
                // The control plane hears of a toggle only if nothing else keeps Funnel on.
                let everywhere = self.config.sessions().chain([self.config]);
                let only_funnel = everywhere.flat_map(ServeConfig::public_sites).count() == 1;
                let alone = only_funnel && self.neighbours().next().is_none();
                (alone && self.ledger.may_toggle(now)).then_some(Change::Remove)
            }
            _ => None,
        }
    }

    /// A handler for the gate under another name: the node was renamed.
    pub fn renamed(&self) -> Option<Finding> {
        let was_ours = |root: &Handler| self.is_gate(root) || *root == Target::Parked.handler();
        let (former, _) = self
            .config
            .roots()
            .find(|(key, root)| *key != self.site() && was_ours(root))?;
        Some(Finding::new(
            Code::TailscaleRenamed,
            format!(
                "This machine was renamed from {} to {}.",
                former.trim_end_matches(":443"),
                self.node.origin.host()
            ),
            format!(
                "Reconnect clients to {}/mcp, or restore the old name. If you serve nothing else with Tailscale, `tailscale serve reset` clears this.",
                self.node.origin
            ),
        ))
    }

    pub fn is_public(&self) -> bool {
        self.config.is_public(&self.site())
    }

    /// Whether any public handler leads to the gate: on any port or path, or from a terminal.
    pub fn gate_is_public(&self) -> bool {
        let own_name = format!("{}:", self.node.origin.host());
        self.config.sessions().chain([self.config]).any(|config| {
            let sites = config
                .public_sites()
                .filter(|site| site.starts_with(&own_name));
            sites
                .flat_map(|site| config.handlers(site))
                .any(|(path, handler)| self.mounts_gate(path, handler))
        })
    }

    /// Whether a handler on `path` leads to the same path of the gate.
    fn mounts_gate(&self, path: &str, handler: &Handler) -> bool {
        let target = handler.proxy.as_deref().unwrap_or_default();
        let base = target
            .trim_end_matches('/')
            .strip_suffix(path.trim_end_matches('/'));
        base.is_some_and(|url| self.leads_here(url))
    }

    fn check_neighbours(&self) -> Result<(), Finding> {
        if self
            .config
            .listener()
            .is_some_and(|listener| !listener.https)
        {
            let message = "Tailscale already forwards port 443 as plain TCP or HTTP.";
            return Err(port_in_use(
                message,
                "Move that to another port (see `tailscale serve status`)",
            ));
        }
        for (path, handler) in self.neighbours() {
            let first_segment = path.split('/').nth(1).unwrap_or_default();
            let harm = if !self.is_public() {
                "to your tailnet only, and turning Funnel on would put it on the internet"
            } else if GATE_PATHS.contains(&first_segment) && !self.mounts_gate(path, handler) {
                "and edgeward needs that path"
            } else {
                continue;
            };
            let path = printable(path, 100);
            let message = format!("Tailscale serves {}{path} {harm}.", self.node.origin);
            return Err(port_in_use(&message, &move_away(&path)));
        }
        Ok(())
    }

    fn site(&self) -> String {
        site_key(&self.node.origin)
    }

    fn neighbours(&self) -> impl Iterator<Item = (&String, &Handler)> {
        self.config
            .handlers(&self.site())
            .filter(|(path, _)| *path != "/")
    }

    fn is_gate(&self, handler: &Handler) -> bool {
        handler
            .proxy
            .as_deref()
            .is_some_and(|target| self.leads_here(target))
    }

    fn leads_here(&self, target: &str) -> bool {
        leads_to_gate(target, self.gate) || leads_to_gate(target, self.socket)
    }

    fn root(&self) -> Root<'_> {
        let Some(handler) = self.config.root(&self.site()) else {
            return Root::Empty;
        };
        match &handler.proxy {
            Some(target) if self.ledger.targets.contains(target) => Root::Ours(target),
            Some(target)
                if self.is_gate(handler) && (self.is_public() || handler.extras.is_empty()) =>
            {
                Root::Users(target)
            }
            _ if *handler == Target::Parked.handler() => Root::Parked,
            _ => Root::Foreign(handler),
        }
    }
}

fn move_away(path: &str) -> String {
    let path = shlex::try_quote(path).unwrap_or_default();
    format!(
        "Move it to another port (`tailscale serve --bg --https=8443 TARGET`), then run `tailscale serve --https=443 --set-path={path} off`"
    )
}

fn port_in_use(message: &str, step: &str) -> Finding {
    let remedy = format!("{step}. Or use another edge, such as `edgeward --quick`.");
    Finding::new(Code::FunnelPortInUse, message, remedy)
}
