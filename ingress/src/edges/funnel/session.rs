//! One observation of Tailscale, and the changes made on the strength of it.

use std::net::SocketAddr;

use super::{
    cli::{self, Tailscale},
    ledger::Ledger,
    node::Node,
    plan::{Change, View},
    serve::ServeConfig,
};
use crate::{Context, Finding, socket};

pub(super) struct Session<'a> {
    context: &'a Context,
    socket: SocketAddr,
    tailscale: Tailscale,
    pub node: Node,
    config: ServeConfig,
    pub ledger: Ledger,
}

impl<'a> Session<'a> {
    /// Changes nothing, not even our own files.
    pub async fn observe(context: &'a Context) -> Result<Self, Finding> {
        let tailscale = Tailscale::find()?;
        let (status, config) = tokio::join!(tailscale.status(), tailscale.serve_config());
        let (node, mut config) = (status?.into_node()?, config?);
        // A daemon that is still logging in shows no handlers. Now it is known to be done.
        if config == ServeConfig::default() {
            config = tailscale.serve_config().await?;
        }
        let mut ledger = Ledger::load(context, &node.origin);
        ledger.forget_missing(&config, &node.origin);
        Ok(Self {
            context,
            socket: socket::of_funnel(context),
            tailscale,
            node,
            config,
            ledger,
        })
    }

    pub fn view(&self) -> View<'_> {
        View {
            node: &self.node,
            config: &self.config,
            ledger: &self.ledger,
            gate: self.context.gate,
            socket: self.socket,
        }
    }

    /// Records the change, makes it, and reads it back.
    pub async fn apply(&mut self, change: &Change) -> Result<(), Finding> {
        self.ledger = self.view().ledger_for(change);
        let recorded = self.ledger.save(self.context, &self.node.origin);
        // A full disk must not keep us from closing a way in.
        if change.opens_the_gate() {
            recorded?;
        }
        let output = self.tailscale.change(change, &self.node).await?;
        self.config = self.tailscale.serve_config().await?;
        self.ledger.forget_missing(&self.config, &self.node.origin);
        self.ledger.enable_link = cli::enable_link(&output.stdout, &self.node);
        self.save_ledger();
        if change.shows_in(&self.config, &self.node.origin) {
            Ok(())
        } else {
            Err(cli::why_not_applied(&output, &self.node))
        }
    }

    /// Puts back a handler of the user's that a toggle has left off.
    pub async fn restore(&mut self) -> Result<(), Finding> {
        match self.view().to_restore() {
            Some(change) => self.apply(&change).await,
            None => Ok(()),
        }
    }

    /// Writes down the claims that were dropped. If that fails, the next observation drops them again.
    pub fn save_ledger(&self) {
        if Ledger::load(self.context, &self.node.origin) != self.ledger {
            self.ledger.save(self.context, &self.node.origin).ok();
        }
    }

    pub fn not_allowed(&self) -> Option<Finding> {
        (!self.node.allowed).then(|| cli::not_allowed(self.ledger.enable_link.as_deref()))
    }

    /// What is wrong, or soon will be, apart from the handler.
    pub fn side_findings(&self) -> impl Iterator<Item = Finding> + use<> {
        let expiring = self.node.key_warning(jiff::Timestamp::now());
        [
            self.node.bad_version.clone(),
            self.view().renamed(),
            expiring,
            Ledger::damage(self.context),
        ]
        .into_iter()
        .flatten()
    }
}
