//! Findings about what stands between a client and the server.

use edgeward_common::finding::{Code, Finding};
use url::Url;

use super::{Fault, ShownBy, list, quote};
use crate::{
    echo::TICKET_HEADER,
    metadata,
    observation::{Exchange, Outcome, Reply, Walk},
};

pub const ORIGIN_DOWN_REMEDY: &str =
    "Check that the server runs, and that the edge forwards to its address and port.";

/// A reply that the edge made in the server's place, whatever path was asked for.
pub fn interference(url: &Url, reply: &Reply) -> Option<Finding> {
    let (status, path) = (reply.status.as_u16(), quote(url.path()));
    let body = reply.body.to_ascii_lowercase();
    if status == 530 || (status >= 500 && body.contains("error code: 1033")) {
        Some(Finding::new(
            Code::EdgeNoConnector,
            format!(
                "Cloudflare answers {status}: no tunnel is connected for this name, whatever cloudflared itself says."
            ),
            "Start or restart cloudflared, and check that the name's DNS record points at this tunnel.",
        ))
    } else if is_challenge(reply) {
        Some(Finding::new(
            Code::EdgeChallenge,
            format!(
                "The edge answers {path} with a browser challenge ({status}), which no AI client can pass."
            ),
            "Exempt this host name from challenges. In Cloudflare, turn off Bot Fight Mode and Under Attack Mode; \
             a skip rule can't bypass Bot Fight Mode.",
        ))
    } else if reply.status.is_redirection() {
        Some(redirect(url, reply))
    } else if asks_for_login(reply, &body) {
        Some(login_wall(format!(
            "The edge answers {path} with a login of its own ({status})"
        )))
    } else if is_gateway_error(reply) {
        Some(Finding::new(
            Code::EdgeOriginDown,
            format!(
                "The edge answers {path} with {status}: it is up, but can't reach the server behind it."
            ),
            ORIGIN_DOWN_REMEDY,
        ))
    } else if reply.is_rate_limit() {
        Some(rate_limit(&path, status))
    } else if status == 421
        || (matches!(status, 400 | 403)
            && ["host header", "invalid host"]
                .iter()
                .any(|words| body.contains(words)))
    {
        Some(Finding::new(
            Code::HttpHostRefused,
            format!(
                "The server refuses its public name in the Host header ({status}: {}).",
                quote(reply.body.trim())
            ),
            "Add the public name to the server's allowed hosts (its DNS rebinding protection).",
        ))
    } else {
        None
    }
}

pub fn rate_limit(path: &str, status: u16) -> Finding {
    let remedy = "Let the edge take a burst of 20 requests from one address: a probe sends one, and so does a client that connects.";
    if status == 429 {
        let message = format!("A rate limit refuses {path} (429).");
        return Finding::new(Code::HttpUnexpected, message, remedy);
    }
    Finding::new(
        Code::HttpUnexpected,
        format!("nginx itself refuses {path} with {status}, as it does for a rate limit."),
        format!(
            "{remedy} See limit_req and limit_conn; with neither, look for a `return 503` or a route that has no server."
        ),
    )
}

pub fn is_gateway_error(reply: &Reply) -> bool {
    matches!(reply.status.as_u16(), 502..=504 | 520..=526 | 530)
        && !is_challenge(reply)
        && !reply.is_rate_limit()
}

fn is_challenge(reply: &Reply) -> bool {
    ["cf-mitigated", "x-vercel-mitigated", "x-amzn-waf-action"]
        .iter()
        .any(|name| matches!(reply.header(name), "challenge" | "captcha"))
        || (!reply.status.is_success() && reply.body.contains("<title>Just a moment"))
}

fn asks_for_login(reply: &Reply, body: &str) -> bool {
    let other_scheme =
        matches!(reply.status.as_u16(), 401 | 407) && !metadata::challenges(reply).is_empty();
    let access = reply.status.is_client_error() && reply.headers.contains_key("cf-access-domain");
    // A style sheet may name password fields, and a site's "not found" page may carry its login box.
    let form = matches!(reply.status.as_u16(), 200 | 401 | 403)
        && reply.header("content-type").starts_with("text/html")
        && body.split("<input").skip(1).any(|rest| {
            let tag = rest.split('>').next().unwrap_or_default();
            tag.replace(['"', '\''], "").contains("type=password")
        });
    (other_scheme || access || form) && !metadata::offers_bearer(reply)
}

fn redirect(url: &Url, reply: &Reply) -> Finding {
    let (status, path) = (reply.status.as_u16(), quote(url.path()));
    // A query can hold a session's secrets, and says nothing here.
    let location = reply
        .header("location")
        .split(['?', '#'])
        .next()
        .unwrap_or_default();
    let is_login = url.join(location).is_ok_and(|to| {
        let words = [
            "login",
            "signin",
            "sign_in",
            "sign-in",
            "sso",
            "oauth2",
            "authorize",
        ];
        to.host_str()
            .is_some_and(|host| host.ends_with(".cloudflareaccess.com"))
            || to
                .path()
                .split('/')
                .any(|segment| words.iter().any(|word| segment.eq_ignore_ascii_case(word)))
    });
    if is_login {
        return login_wall(format!(
            "The edge sends {path} to a login page, {}",
            quote(location)
        ));
    }
    Finding::new(
        Code::HttpRedirect,
        format!(
            "{path} is redirected ({status}) to {}. Clients lose their token or their request on the way.",
            quote(location)
        ),
        "Serve this path with no redirect. If the target is the real endpoint, give clients that URL. \
         In nginx, a location that ends in a slash causes this.",
    )
}

fn login_wall(what: String) -> Finding {
    Finding::new(
        Code::EdgeLoginWall,
        format!("{what}. AI clients can't sign in there."),
        "Take this host name out of Cloudflare Access, basic auth or the proxy's single sign-on. \
         The MCP server's own OAuth guards it.",
    )
}

/// A reply to `initialize` that no MCP server would give.
pub fn not_mcp(url: &Url, reply: &Reply, own_gate: bool) -> Option<Finding> {
    let status = reply.status.as_u16();
    let is_json = reply.header("content-type").contains("json");
    let is_open = reply.status.is_success() && (is_json || reply.is_stream());
    let is_rpc = matches!(status, 200 | 400 | 406) && reply.body.contains("\"jsonrpc\"");
    let is_refusal = status == 403 && (is_json || metadata::offers_bearer(reply));
    if status == 401 || (!own_gate && (is_open || is_rpc || is_refusal)) {
        return None;
    }
    let remedy = match status {
        403 => "Look for a firewall or country rule at the edge that refuses this request.",
        _ if own_gate && status < 500 => return Some(wrong_server(url, reply)),
        500.. => "Read the logs of the server and of the proxy.",
        _ => {
            "Check the URL's path (most servers use /mcp), and that the edge routes this name to the MCP server."
        }
    };
    let message = format!(
        "{} answers {}, which is not how an MCP server replies.",
        quote(url.path()),
        summary(reply)
    );
    Some(Finding::new(Code::HttpUnexpected, message, remedy))
}

pub fn wrong_server(url: &Url, reply: &Reply) -> Finding {
    Finding::new(
        Code::WrongServer,
        format!(
            "{url} is answered by something other than this edgeward: {}.",
            summary(reply)
        ),
        "Point the name and the edge at this machine's gate, and stop any other edgeward that uses the name. \
         A proxy must pass on all request headers.",
    )
}

fn summary(reply: &Reply) -> String {
    match reply.header("server") {
        "" => format!("status {}", reply.status.as_u16()),
        server => format!("status {} from {}", reply.status.as_u16(), quote(server)),
    }
}

/// Completes "it gets".
pub fn result_in_words(outcome: &Outcome) -> String {
    outcome.as_ref().map_or("no reply".to_owned(), summary)
}

pub fn refuses_nameless(request: &str, gets: &str) -> Finding {
    Finding::new(
        Code::EdgeBlocksAiClients,
        format!(
            "The edge blocks {request} when it has no User-Agent: it gets {gets}. Claude sends such requests as it signs in."
        ),
        "Allow an empty User-Agent for this host name. In nginx, look for a rule on $http_user_agent.",
    )
}

/// The same request fares worse under an AI client's name.
pub fn blocks_agents(walk: &Walk) -> Option<Fault<'_>> {
    let usual = walk.challenge.reply()?.status;
    // A rate limit or a dead origin would have hit any name.
    let is_blocked = |exchange: &Exchange| {
        exchange.reply().is_none_or(|reply| {
            reply.status != usual
                && reply.status != 401
                && !reply.is_rate_limit()
                && !is_gateway_error(reply)
        })
    };
    let blocked: Vec<_> = walk
        .agents
        .iter()
        .filter(|(_, exchange)| is_blocked(exchange))
        .collect();
    let (agent, exchange) = blocked.first()?;
    let finding = if agent.user_agent.is_empty() {
        refuses_nameless("a request", &result_in_words(&exchange.outcome))
    } else {
        let gets = exchange.reply().map_or("no reply".to_owned(), |reply| {
            reply.status.as_u16().to_string()
        });
        Finding::new(
            Code::EdgeBlocksAiClients,
            format!(
                "The edge blocks {}: with the User-Agent {} a request gets {gets}, and otherwise {}.",
                list(blocked.iter().map(|(agent, _)| agent.client)),
                agent.user_agent,
                usual.as_u16(),
            ),
            "Allow AI clients for this host name. In Cloudflare, turn off \"Block AI bots\" and allow them in AI Crawl Control.",
        )
    };
    Some(Fault {
        finding,
        shown_by: Some(ShownBy {
            walk,
            exchange,
            agent: Some(*agent),
            request: None,
        }),
    })
}

/// What the echo shows the edge doing to requests that do arrive.
pub fn tampering(walk: &Walk) -> impl Iterator<Item = Fault<'_>> {
    let mut lost: Vec<_> = (walk.heard().flat_map(|heard| &heard.lost_headers))
        .copied()
        .collect();
    let lacks_authorization = lost.contains(&"Authorization");
    lost.retain(|name| *name != "Authorization");
    // The probe's own header matters least.
    lost.sort_by_key(|name| *name == TICKET_HEADER);
    let strips_others = (!lost.is_empty()).then(|| {
        let harm = if lost[0] == TICKET_HEADER {
            "It seems to pass on only the headers that it knows, so the rest of the path can't be checked"
        } else {
            "The gate refuses a call or a sign-in that lacks one"
        };
        Finding::new(
            Code::EdgeStripsHeaders,
            format!("The edge removes or changes these request headers: {}. {harm}.", list(lost)),
            "Have the proxy pass on all request headers unchanged.",
        )
    });
    let heard = || walk.echoes.iter().filter_map(|echo| echo.heard.as_ref());
    let strips = lacks_authorization.then(|| {
        Finding::new(
            Code::EdgeStripsAuthorization,
            "The edge removes or replaces the Authorization header, so clients sign in and then always get 401.",
            "Have the proxy pass Authorization on unchanged.",
        )
    });
    let buffers = (heard().next().is_some() && heard().all(|heard| heard.buffered)).then(|| {
        Finding::new(
            Code::EdgeBuffersStreams,
            "The edge holds event streams back until they end. Tool calls work, but their progress comes late.",
            "Turn off response buffering for /mcp (nginx: proxy_buffering off). A quick tunnel can't be changed.",
        )
    });
    [strips, strips_others, buffers]
        .into_iter()
        .flatten()
        .map(Fault::from)
}
