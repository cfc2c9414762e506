//! Sends the errands to one address, each often enough to tell a rule from bad luck.

use std::time::Duration;

use futures::{StreamExt, stream};

use super::{
    Probe,
    connection::{Connection, TRIES},
};
use crate::{
    diagnose::is_served,
    echo::{Manner, TICKET_HEADER},
    errand::{self, Errand, Kind},
    metadata,
    observation::{EchoExchange, ErrandExchange, Exchange, Reply, Walk},
    request::{OWN_AGENT, Request},
};

/// Fewer than the connections that are open by now, so that HTTP/1.1 needs no more.
const AT_ONCE: usize = 4;

impl Probe<'_> {
    /// None, unless a client would have got this far on `walk`.
    pub(super) async fn run_errands(
        &self,
        connection: &Connection<'_>,
        walk: &Walk,
    ) -> Vec<ErrandExchange> {
        let server = walk.discovery.server.last().and_then(metadata::document);
        let mut errands = match server.filter(|_| walk.address.is_ipv4()) {
            None => Vec::new(),
            Some(_) if self.depth.echo().is_some() => self.own_errands(walk),
            Some(server) => errand::of_any_server(self.target.url(), &server),
        };
        // A rule against every nameless request is known by now, and would hide all others.
        let status = |exchange: &Exchange| exchange.reply().map(|reply| reply.status);
        let may_be_nameless = walk.agents.iter().any(|(agent, exchange)| {
            agent.user_agent.is_empty() && status(exchange) == status(&walk.challenge)
        });
        for errand in &mut errands {
            if may_be_nameless && matches!(errand.kind, Kind::Client | Kind::Document) {
                errand.request.agent = "";
            }
        }
        let runs: Vec<_> = (errands.into_iter())
            .map(|errand| self.run_errand(connection, errand))
            .collect();
        let done: Vec<_> = stream::iter(runs).buffered(AT_ONCE).collect().await;
        done.into_iter().flatten().collect()
    }

    fn own_errands(&self, walk: &Walk) -> Vec<Errand> {
        if !walk.was_heard() {
            return Vec::new();
        }
        let mut errands = errand::of_own_gate(self.target.url());
        // Where the ticket's header is removed, only a bearer token keeps a request from its handler.
        if (walk.heard()).any(|heard| heard.lost_headers.contains(&TICKET_HEADER)) {
            errands.retain(|errand| errand.kind == Kind::Call);
        }
        errands
    }

    /// Nothing if there was no time to be sure.
    async fn run_errand(
        &self,
        connection: &Connection<'_>,
        errand: Errand,
    ) -> Option<ErrandExchange> {
        let own_gate = self.depth.echo().is_some();
        let mut failures = Vec::new();
        let mut served = None;
        while served.is_none() && failures.len() < TRIES && self.has_time_left() {
            let sent = self.send_errand(connection, &errand, &errand.request).await;
            if is_served(&errand, &sent, own_gate) {
                served = Some(sent);
            } else if is_limited(&sent) && failures.is_empty() && self.has_time_left() {
                return Some(ErrandExchange {
                    errand,
                    sent,
                    passes_when_named: false,
                });
            } else {
                failures.push(sent);
            }
        }
        let mut passes_when_named = false;
        let sent = match served {
            Some(mut sent) => {
                let hiccup = failures.into_iter().next();
                sent.exchange.hiccup = hiccup.map(|failure| failure.exchange.outcome);
                sent
            }
            None if failures.len() < 2 => return None,
            None => {
                if errand.request.agent.is_empty() && self.has_time_left() {
                    let named = errand.request.clone().sent_as(OWN_AGENT);
                    let control = self.send_errand(connection, &errand, &named).await;
                    passes_when_named = is_served(&errand, &control, own_gate);
                }
                failures.swap_remove(0)
            }
        };
        Some(ErrandExchange {
            errand,
            sent,
            passes_when_named,
        })
    }

    async fn send_errand(
        &self,
        connection: &Connection<'_>,
        errand: &Errand,
        request: &Request,
    ) -> EchoExchange {
        let attempt = || async {
            match self.depth.echo() {
                Some(echo) if errand.kind != Kind::Document => {
                    let ticket = echo.ticket(Manner::After(Duration::ZERO));
                    let mut request = request.clone();
                    if errand.kind == Kind::Call {
                        request = request.with("Authorization", ticket.bearer());
                    }
                    connection.present(request, &ticket).await
                }
                _ => (connection.fetch(request).await, None),
            }
        };
        let (outcome, heard) = connection.outwait_rate_limit(attempt).await;
        let exchange = Exchange::new(&request.url, outcome);
        EchoExchange { exchange, heard }
    }
}

fn is_limited(sent: &EchoExchange) -> bool {
    sent.exchange.reply().is_some_and(Reply::is_rate_limit)
}
