//! `/authorize`: the consent page. The request travels in the form and is checked again when it
//! comes back, so a stranger's visits use no memory and can't push out the owner's.

use axum::{
    Form,
    extract::{
        Query, State,
        rejection::{FormRejection, QueryRejection},
    },
    response::{IntoResponse, Redirect, Response},
};
use edgeward_common::{secret::Digest, text::printable};
use http::{HeaderMap, StatusCode, header};
use serde::{Deserialize, Serialize};

use super::{
    Gate, Shared, blocking,
    pages::{self, ConsentPage, ProofFields},
    proof::{self, Occasion, Retry},
    resource_origin, visitor,
};
use crate::{
    access::{
        oauth::{
            Client, Consent, DocumentUrl, Error, Limits, OFFLINE_SCOPE, SCOPE, callbacks::Callback,
        },
        permit::Profile,
    },
    audit::Outcome,
    exec,
    health::attempts::{Step, Visitor},
};

#[derive(Deserialize, Serialize)]
pub struct Params {
    response_type: Option<String>,
    client_id: Option<String>,
    redirect_uri: Option<String>,
    state: Option<String>,
    code_challenge: Option<String>,
    code_challenge_method: Option<String>,
    scope: Option<String>,
    resource: Option<String>,
}

#[derive(Deserialize)]
pub struct Answer {
    #[serde(flatten)]
    params: Params,
    #[serde(flatten)]
    proof: proof::Offered,
    profile: Option<Offered>,
    decision: Option<String>,
}

/// `autonomous` is not here: a public page never grants it.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Offered {
    Observe,
    Operate,
    Develop,
}

/// A request whose client and callback are trusted, so that answers may be sent there.
struct Request<'a> {
    gate: &'a Gate,
    headers: &'a HeaderMap,
    params: &'a Params,
    client: Client,
    callback: Callback,
    name: String,
    limits: Limits,
}

pub async fn show(
    State(gate): Shared,
    headers: HeaderMap,
    query: Result<Query<Params>, QueryRejection>,
) -> Response {
    let Ok(Query(params)) = query else {
        return malformed();
    };
    let client_id = params.client_id.as_deref().unwrap_or_default();
    renew_document(&gate, client_id).await;
    blocking(move || {
        with_valid_request(&gate, &headers, &params, |request, _| {
            gate.attempt_log
                .reached(request.visitor(), Step::Registration);
            request.page(request.limits.profile, None)
        })
    })
    .await
}

/// If the fetch fails, the copy that is kept still serves.
async fn renew_document(gate: &Gate, client_id: &str) {
    let Ok(url) = DocumentUrl::try_from(client_id) else {
        return;
    };
    let (authority, wanted) = (gate.authority.clone(), url.clone());
    if blocking(move || authority.claim_renewal(&wanted))
        .await
        .unwrap_or_default()
    {
        let fetched = url.fetch(gate.origin().is_loopback()).await;
        let authority = gate.authority.clone();
        let renewed = blocking(move || anyhow::Ok(authority.renew_document(&fetched?)?));
        if let Err(error) = renewed.await {
            tracing::warn!("can't renew the client document {url}: {error:#}");
        }
    }
}

pub async fn decide(
    State(gate): Shared,
    headers: HeaderMap,
    form: Result<Form<Answer>, FormRejection>,
) -> Response {
    let Ok(Form(answer)) = form else {
        return malformed();
    };
    blocking(move || {
        with_valid_request(&gate, &headers, &answer.params, |request, challenge| {
            request.decide(&answer, challenge)
        })
    })
    .await
}

fn malformed() -> Response {
    pages::notice(
        StatusCode::BAD_REQUEST,
        "This sign-in link is malformed",
        "Start again from your chat's connector settings.",
    )
}

fn unavailable(error: Error) -> Response {
    pages::notice(
        StatusCode::SERVICE_UNAVAILABLE,
        "Something went wrong",
        error.description,
    )
}

fn with_valid_request(
    gate: &Gate,
    headers: &HeaderMap,
    params: &Params,
    then: impl FnOnce(&Request, Digest) -> Response,
) -> Response {
    let client = match gate
        .authority
        .client(params.client_id.as_deref().unwrap_or_default())
    {
        Ok(Some(client)) => client,
        Ok(None) => {
            let (why, advice) = match DocumentUrl::try_from(params.client_id.as_deref().unwrap_or_default()) {
                Ok(url) => (
                    "Its metadata document has not been added; see `edgeward clients documents`.",
                    format!("It names itself by the document {0}. If you trust it, run “edgeward clients documents add {0}” on the machine, and try again.", url),
                ),
                Err(_) => (
                    "Its client id is unknown.",
                    "Remove the connector from your chat and add it again. If you pasted a client id, check it against “edgeward credentials”.".to_owned(),
                ),
            };
            gate.attempt_log
                .refused(visitor(headers), Step::Consent, why, None);
            return pages::notice(StatusCode::BAD_REQUEST, "This client is unknown", &advice);
        }
        Err(error) => return unavailable(error),
    };
    let uri = params
        .redirect_uri
        .as_deref()
        .or(client.only_callback().map(url::Url::as_str))
        .unwrap_or_default();
    let acceptable = Callback::accept(uri, &gate.policy.current().config.gate.callbacks);
    let Some(callback) = acceptable
        .clone()
        .filter(|callback| client.may_return_to(callback))
    else {
        let log_refusal = |why, callback| {
            let visitor = Visitor {
                client_id: Some(&client.id),
                ..visitor(headers)
            };
            gate.attempt_log
                .refused(visitor, Step::Consent, why, callback);
        };
        let advice = if acceptable.is_some() || uri.is_empty() {
            log_refusal("It asked for a callback that it did not register.", None);
            "The client did not register this address. Remove the connector from your chat and add it again.".to_owned()
        } else {
            log_refusal("Its callback is not allowed.", Some(uri));
            format!(
                "It would send your approval to {}, which is not a known client's address. If you trust it, allow it in the panel or with “edgeward callbacks add”.",
                printable(uri, 200)
            )
        };
        return pages::notice(
            StatusCode::BAD_REQUEST,
            "This callback is not allowed",
            &advice,
        );
    };
    let name = client.name_at(&callback);
    let limits = match gate.authority.inherited_limits(&name, &client.id) {
        Ok(limits) => limits,
        Err(error) => return unavailable(error.into()),
    };
    let request = Request {
        name,
        limits,
        gate,
        headers,
        params,
        client,
        callback,
    };
    match request.challenge() {
        Ok(challenge) => then(&request, challenge),
        Err(error) => request.refuse(error),
    }
}

impl Request<'_> {
    /// The PKCE challenge, if the rest of the request is in order too.
    fn challenge(&self) -> Result<Digest, Error> {
        let params = self.params;
        if params.response_type.as_deref() != Some("code") {
            return Err(Error::new(
                "unsupported_response_type",
                "response_type must be code.",
            ));
        }
        if resource_origin(params.resource.as_deref())?
            .is_some_and(|resource| resource != self.gate.origin())
        {
            return Err(Error::wrong_resource());
        }
        let challenge = params
            .code_challenge
            .as_deref()
            .and_then(Consent::parse_challenge);
        challenge
            .filter(|_| params.code_challenge_method.as_deref() == Some("S256"))
            .ok_or(Error::request(
                "PKCE is required: send a code_challenge with code_challenge_method S256.",
            ))
    }

    fn visitor(&self) -> Visitor<'_> {
        Visitor {
            client_id: Some(&self.client.id),
            name: Some(&self.name),
            ..visitor(self.headers)
        }
    }

    fn offers_develop(&self) -> bool {
        exec::why_unconfined(&self.gate.policy.current().config).is_none()
    }

    fn page(&self, profile: Profile, retry: Option<Retry>) -> Response {
        let fields = serde_json::to_value(self.params).unwrap_or_default();
        let fields = fields.as_object().into_iter().flatten();
        let page = ConsentPage {
            client: &self.name,
            claimed_name: self
                .client
                .claimed_name
                .as_deref()
                .filter(|claimed| *claimed != self.name),
            host: self.gate.origin().host().to_owned(),
            callback: &self.callback,
            fields: fields
                .filter_map(|(name, value)| Some((name.as_str(), value.as_str()?)))
                .collect(),
            limits: &self.limits,
            profile,
            offers_develop: self.offers_develop(),
            is_signed_in: self.gate.session(self.headers).is_some(),
            proof: ProofFields::new(self.gate, self.headers, retry),
        };
        pages::form(&page, retry)
    }

    fn decide(&self, answer: &Answer, challenge: Digest) -> Response {
        if answer.decision.as_deref() == Some("deny") {
            return self.refuse(Error::new("access_denied", "The owner declined."));
        }
        let profile = match answer.profile {
            Some(Offered::Observe) => Profile::Observe,
            Some(Offered::Operate) => Profile::Operate,
            Some(Offered::Develop) if self.offers_develop() => Profile::Develop,
            Some(Offered::Develop) => return self.page(self.limits.profile, None),
            None => self.limits.profile,
        };
        let request = serde_json::to_string(self.params).unwrap_or_default();
        let occasion = Occasion {
            who: &super::unverified(&self.name),
            action: "consent",
            terms: &format!("{profile}\0{request}"),
        };
        let retry = match self.gate.prove(self.headers, &answer.proof, occasion) {
            Ok(proof) => {
                let cookie = self.gate.remember(self.headers, &answer.proof, &proof);
                return (cookie, self.approve(challenge, profile)).into_response();
            }
            Err(retry) => retry,
        };
        match retry {
            Retry::Missing | Retry::Wrong => self.log_refusal("The passphrase was wrong."),
            Retry::Throttled(_) => self.log_refusal("There were too many tries of the passphrase."),
            Retry::PasskeyRefused => self.log_refusal("The passkey was not accepted."),
            Retry::Sign(_) => {}
        }
        self.page(profile, Some(retry))
    }

    fn log_refusal(&self, why: &'static str) {
        let log = &self.gate.attempt_log;
        log.refused(self.visitor(), Step::Consent, why, None);
    }

    fn approve(&self, challenge: Digest, profile: Profile) -> Response {
        let offline = self
            .params
            .scope
            .iter()
            .flat_map(|scope| scope.split(' '))
            .any(|scope| scope == OFFLINE_SCOPE);
        let code = self.gate.authority.issue_code(Consent {
            client_id: self.client.id.clone(),
            name: self.name.clone(),
            callback: self.callback.clone(),
            challenge,
            audience: self.gate.origin(),
            scope: if offline {
                format!("{SCOPE} {OFFLINE_SCOPE}")
            } else {
                SCOPE.to_owned()
            },
            profile,
        });
        self.gate.attempt_log.reached(self.visitor(), Step::Consent);
        let (gate, callback) = (self.gate, self.callback.url().as_str());
        gate.audit_sign_in(self.headers, &self.name, "consent", callback, Outcome::Ok);
        self.send_back(&[("code", code.expose())])
    }

    fn refuse(&self, error: Error) -> Response {
        self.log_refusal(error.description);
        self.send_back(&[
            ("error", error.code),
            ("error_description", error.description),
        ])
    }

    /// 303, never 307: that would make the browser post the passphrase to the client.
    fn send_back(&self, answer: &[(&str, &str)]) -> Response {
        let mut url = self.callback.url().clone();
        url.query_pairs_mut()
            .extend_pairs(answer)
            .extend_pairs(self.params.state.iter().map(|state| ("state", state)))
            .append_pair("iss", self.gate.origin().as_str());
        (
            [(header::CACHE_CONTROL, "no-store")],
            Redirect::to(url.as_str()),
        )
            .into_response()
    }
}
