//! Findings about the challenge and the two metadata documents.

use edgeward_common::finding::{Code, Finding, Severity};
use url::Url;

use super::{Fault, edge, quote};
use crate::{
    metadata::{self, Document},
    observation::{Exchange, Failure, Observation, Reply, Walk},
    target::is_internal,
};

const RESOURCE: &str = "protected resource metadata";
const SERVER: &str = "authorization server metadata";

pub fn judge<'a>(seen: &'a Observation, walk: &'a Walk) -> Vec<Fault<'a>> {
    let Some(reply) = walk.challenge.reply() else {
        return Vec::new();
    };
    let mut judge = Judge {
        mcp: seen.target.url(),
        walk,
        faults: Vec::new(),
    };
    judge.follow(reply);
    judge.faults
}

struct Judge<'a> {
    mcp: &'a Url,
    walk: &'a Walk,
    faults: Vec<Fault<'a>>,
}

impl<'a> Judge<'a> {
    /// Takes a client's steps, and stops at the first that a client could not get past.
    fn follow(&mut self, challenge: &Reply) -> Option<()> {
        self.challenge(challenge)?;
        let (resource, from) = self.document(RESOURCE, &self.walk.discovery.resource)?;
        let issuer = self.resource(&resource, from)?;
        let (server, from) = self.document(SERVER, &self.walk.discovery.server)?;
        self.server(&server, &issuer, from)
    }

    fn note(&mut self, finding: Finding, from: &'a Exchange) {
        self.faults.push(Fault::at(finding, self.walk, from));
    }

    fn stop<T>(&mut self, finding: Finding, from: &'a Exchange) -> Option<T> {
        self.note(finding, from);
        None
    }

    fn challenge(&mut self, reply: &Reply) -> Option<()> {
        let status = reply.status.as_u16();
        let finding = if !matches!(status, 401 | 403) {
            Finding::new(
                Code::McpUnprotected,
                "The server answers with no sign-in, so whoever finds the URL can use its tools.",
                "Unless it is meant to be public, put it behind OAuth.",
            )
        } else if status == 403 || !metadata::offers_bearer(reply) {
            let lacks = if status == 403 {
                "403 instead of 401"
            } else {
                "401 with no WWW-Authenticate: Bearer"
            };
            Finding::new(
                Code::OauthNoChallenge,
                format!("A request with no token gets {lacks}, so clients never start to sign in."),
                "Answer 401 with WWW-Authenticate: Bearer resource_metadata=\"…\", and let the proxy pass that header on.",
            )
        } else {
            match metadata::announced(reply)
                .filter(|url| Url::parse(url).map_or(true, |url| is_internal(&url)))
            {
                Some(url) => self.mismatch("The challenge's resource_metadata", &url),
                None => return Some(()),
            }
        };
        self.stop(finding, &self.walk.challenge)
    }

    fn document(&mut self, what: &str, tried: &'a [Exchange]) -> Option<(Document, &'a Exchange)> {
        let (first, last) = (tried.first()?, tried.last()?);
        if let Some(document) = metadata::document(last) {
            return Some((document, last));
        }
        let is_here = first.url.origin() == self.mcp.origin();
        let interference = |exchange: &'a Exchange| {
            Some((
                edge::interference(&exchange.url, exchange.reply()?)?,
                exchange,
            ))
        };
        if let Some((finding, from)) = tried.iter().filter(|_| is_here).find_map(interference) {
            return self.stop(finding, from);
        }
        let gets = match &first.outcome {
            Err(failure)
                if !is_here
                    && (*failure == Failure::NoAddress || first.url.host() == self.mcp.host()) =>
            {
                return self.stop(
                    self.mismatch(
                        &format!("The address given for the {what}"),
                        first.url.as_str(),
                    ),
                    first,
                );
            }
            Err(_) => "no reply".to_owned(),
            Ok(reply) if reply.status.is_success() => "a reply that is no JSON object".to_owned(),
            Ok(reply) => format!("status {}", reply.status.as_u16()),
        };
        self.stop(
            missing(format!(
                "The {what} is missing: {} gets {gets}",
                quote(first.url.as_str())
            )),
            first,
        )
    }

    /// Returns the issuer that the document names.
    fn resource(&mut self, document: &Document, from: &'a Exchange) -> Option<Url> {
        let (Some(resource), Some(issuer)) = (
            metadata::text(document, "resource"),
            metadata::issuer(document),
        ) else {
            return self.stop(
                missing(format!(
                    "The {RESOURCE} lacks resource or authorization_servers"
                )),
                from,
            );
        };
        let folder = |url: &Url| format!("{}/", url.path().trim_end_matches('/'));
        let named = Url::parse(resource)
            .ok()
            .filter(|url| url.origin() == self.mcp.origin());
        match named.as_ref().map(folder) {
            Some(path) if path == folder(self.mcp) => {}
            Some(path) if folder(self.mcp).starts_with(&path) => {
                let message = format!(
                    "The metadata's resource is {}, a parent of the URL. Most clients accept that; Claude asks for the URL itself.",
                    quote(resource)
                );
                let finding = Finding::new(
                    Code::OauthOriginMismatch,
                    message,
                    format!("Set resource to {}.", self.mcp),
                );
                self.note(
                    Finding {
                        severity: Severity::Warning,
                        ..finding
                    },
                    from,
                );
            }
            _ => return self.stop(self.mismatch("The metadata's resource", resource), from),
        }
        match Url::parse(issuer).ok().filter(|url| !is_internal(url)) {
            Some(issuer) => Some(issuer),
            None => self.stop(
                self.mismatch("The metadata's authorization server", issuer),
                from,
            ),
        }
    }

    fn server(&mut self, document: &Document, issuer: &Url, from: &'a Exchange) -> Option<()> {
        for field in [
            "issuer",
            "authorization_endpoint",
            "token_endpoint",
            "registration_endpoint",
        ] {
            let Some(value) = metadata::text(document, field) else {
                if field == "registration_endpoint" {
                    continue;
                }
                return self.stop(missing(format!("The {SERVER} lacks {field}")), from);
            };
            let fits = Url::parse(value).is_ok_and(|url| match field {
                "issuer" => {
                    url.as_str().trim_end_matches('/') == issuer.as_str().trim_end_matches('/')
                }
                _ => {
                    !is_internal(&url)
                        && (url.host() != issuer.host() || url.port() == issuer.port())
                }
            });
            if !fits {
                return self.stop(
                    self.mismatch(&format!("The metadata's {field}"), value),
                    from,
                );
            }
        }
        let methods = document
            .get("code_challenge_methods_supported")
            .and_then(|methods| methods.as_array());
        if !methods.is_some_and(|methods| methods.iter().any(|method| method == "S256")) {
            let finding = Finding::new(
                Code::OauthNoPkce,
                "The authorization server does not offer PKCE with S256, so clients stop before they sign in.",
                "Support S256, and list it in code_challenge_methods_supported.",
            );
            self.note(finding, from);
        }
        let takes_documents = document
            .get("client_id_metadata_document_supported")
            .is_some_and(|value| value == true);
        if metadata::text(document, "registration_endpoint").is_none() && !takes_documents {
            let finding = Finding::new(
                Code::OauthNoRegistration,
                "The authorization server offers no way for clients to register themselves.",
                "Add a registration_endpoint (RFC 7591), or paste a client id and secret into each client.",
            );
            self.note(finding, from);
        }
        Some(())
    }

    fn mismatch(&self, what: &str, value: &str) -> Finding {
        Finding::new(
            Code::OauthOriginMismatch,
            format!(
                "{what} is {}, which does not fit {}. Clients reach the server, but can't sign in.",
                quote(value),
                self.mcp
            ),
            format!(
                "Set the server's public URL to {} (in edgeward, --origin or PUBLIC_ORIGIN), and give clients the URL that it names.",
                self.mcp.origin().ascii_serialization()
            ),
        )
    }
}

fn missing(what: String) -> Finding {
    Finding::new(
        Code::OauthMetadataMissing,
        format!("{what}. Clients can't learn where to sign in."),
        "Serve both OAuth documents, and have the proxy forward /.well-known/ and the sign-in paths to the server, not only /mcp.",
    )
}
