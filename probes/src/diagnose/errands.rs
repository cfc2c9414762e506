//! Findings about the rest of a client's path: each path, method and header that it depends on.

use edgeward_common::finding::{Code, Finding, Severity};
use http::{Method, StatusCode};

use super::{Fault, ShownBy, edge, list, quote, transport};
use crate::{
    errand::{Errand, Kind},
    metadata,
    observation::{Agent, Damage, EchoExchange, ErrandExchange, Observation, Reply, Walk},
};

/// Whether the errand reached the server, or met only what its real sender would get past.
pub(crate) fn is_served(errand: &Errand, sent: &EchoExchange, own_gate: bool) -> bool {
    let Some(reply) = sent.exchange.reply() else {
        return false;
    };
    if errand.kind == Kind::Page && wall(sent).is_some() {
        return true;
    }
    if !own_gate {
        return may_be_the_servers(errand, reply);
    }
    match (errand.kind, &errand.request.method) {
        (Kind::Document, _) => metadata::document(&sent.exchange).is_some(),
        _ if sent.heard.is_some() => true,
        // A proxy may say these in the gate's place, and clients go on.
        (Kind::Client, &Method::GET | &Method::DELETE) => {
            reply.status == StatusCode::METHOD_NOT_ALLOWED
        }
        (_, &Method::OPTIONS) => reply.status.is_success(),
        _ => false,
    }
}

/// Any server refuses these requests, so only the way in which it does so tells it from an edge.
fn may_be_the_servers(errand: &Errand, reply: &Reply) -> bool {
    let (status, content_type) = (reply.status.as_u16(), reply.header("content-type"));
    let is_other_site = reply.status.is_redirection()
        || reply.status.is_success()
        || (content_type.starts_with("text/html") && status == 401);
    let is_turned_away = matches!(status, 403..=405 | 410)
        || reply.is_rate_limit()
        || (errand.kind != Kind::Page && is_other_site && !metadata::offers_bearer(reply));
    !edge::is_gateway_error(reply) && (content_type.contains("json") || !is_turned_away)
}

/// A challenge or a login. A page that merely has a password field may be some other site's.
fn wall(sent: &EchoExchange) -> Option<Finding> {
    let reply = sent.exchange.reply()?;
    edge::interference(&sent.exchange.url, reply).filter(|finding| match finding.code {
        Code::EdgeLoginWall => !reply.status.is_success(),
        code => code == Code::EdgeChallenge,
    })
}

/// What one errand met by chance: it passed at another try, or was never sent.
pub fn hiccup(walk: &Walk) -> Option<Fault<'_>> {
    walk.errands.iter().find_map(|done| {
        let exchange = &done.sent.exchange;
        let unsent = Some(&exchange.outcome)
            .filter(|outcome| (outcome.as_ref()).is_err_and(|failure| failure.is_before_sending()));
        // A query says nothing here, and is long.
        let mut url = exchange.url.clone();
        url.set_query(None);
        let finding = match exchange.hiccup.as_ref().or(unsent)? {
            Ok(reply) => {
                edge::interference(&url, reply).unwrap_or_else(|| edge::wrong_server(&url, reply))
            }
            Err(failure) => transport::explain(&url, walk, failure),
        };
        Some(fault(finding, walk, done))
    })
}

pub fn judge<'a>(seen: &Observation, walk: &'a Walk) -> Vec<Fault<'a>> {
    let (mut faults, mut blocked) = (Vec::new(), Vec::new());
    for done in &walk.errands {
        let (errand, sent) = (&done.errand, &done.sent);
        if is_served(errand, sent, seen.own_gate) {
            blocked.extend(damage(done).map(|how| (done, how)));
            continue;
        }
        let gets = edge::result_in_words(&sent.exchange.outcome);
        let finding = match sent.exchange.reply().filter(|reply| reply.is_rate_limit()) {
            // It holds for this machine's address, and may not for a client's.
            Some(reply) if errand.is_essential => Finding {
                severity: Severity::Warning,
                ..edge::rate_limit(&quote(sent.exchange.url.path()), reply.status.as_u16())
            },
            Some(_) => continue,
            None if done.passes_when_named => edge::refuses_nameless(&name(errand), &gets),
            None => match wall(sent) {
                Some(finding) => finding,
                None if errand.kind == Kind::Call => refuses_headers(errand, &gets),
                None => {
                    blocked.push((done, format!("gets {gets}")));
                    continue;
                }
            },
        };
        faults.push(fault(finding, walk, done));
    }
    blocked.sort_by_key(|(done, _)| !done.errand.is_essential);
    if let Some((first, how)) = blocked.first() {
        let others = list(blocked[1..].iter().map(|(done, _)| name(&done.errand)));
        faults.push(fault(
            path_blocked(&first.errand, how, &others),
            walk,
            first,
        ));
    }
    faults
}

fn damage(done: &ErrandExchange) -> Option<String> {
    Some(match done.sent.heard.as_ref()?.damage.as_ref()? {
        Damage::Rewritten(request) => format!("arrives as {}", quote(request)),
        Damage::QueryLost => "arrives without its query".to_owned(),
        Damage::BodyCut => "arrives without its whole body".to_owned(),
    })
}

fn path_blocked(errand: &Errand, how: &str, others: &str) -> Finding {
    let mut message = format!(
        "The edge does not pass on {}: it {how}. Without it, {}.",
        name(errand),
        errand.loss
    );
    if !others.is_empty() {
        message.push_str(&format!(" Nor does it pass on {others}."));
    }
    Finding::new(
        Code::EdgePathBlocked,
        message,
        "Forward the whole host name, with every method, and leave path and query as they are. \
         In nginx that is `location /`, and a proxy_pass with no path.",
    )
}

fn refuses_headers(errand: &Errand, gets: &str) -> Finding {
    let headers = errand.request.headers.iter();
    let own = headers.filter(|(name, _)| name.to_ascii_lowercase().starts_with("mcp-"));
    Finding::new(
        Code::EdgeStripsHeaders,
        format!(
            "The edge refuses a tool call with the headers {}: it gets {gets}. So {}.",
            list(own.map(|(name, value)| format!("{name}: {value}"))),
            errand.loss
        ),
        "Look for a firewall rule on these headers, and have the proxy pass on all that start with Mcp-.",
    )
}

/// Such as `POST /token`. The path of a URL is escaped already.
fn name(errand: &Errand) -> String {
    let path = errand.request.url.path();
    format!(
        "{} {path:.*}",
        errand.request.method,
        super::MAX_QUOTED_CHARS
    )
}

fn fault<'a>(mut finding: Finding, walk: &'a Walk, done: &'a ErrandExchange) -> Fault<'a> {
    if !done.errand.is_essential {
        finding.severity = Severity::Warning;
    }
    Fault {
        finding,
        shown_by: Some(ShownBy {
            walk,
            exchange: &done.sent.exchange,
            agent: done.passes_when_named.then_some(Agent::NAMELESS),
            request: Some(&done.errand.request),
        }),
    }
}
