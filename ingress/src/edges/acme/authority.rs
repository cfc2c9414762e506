//! The conversation with the certificate authority, on instant-acme.

use std::{path::Path, sync::Arc, time::Duration};

use bytes::Bytes;
use edgeward_common::text::{printable, with_causes};
use futures::future::BoxFuture;
use instant_acme::{
    Account, AccountBuilder, AuthorizationStatus, BodyWrapper, BytesResponse,
    CertificateIdentifier, ChallengeType, Error, HttpClient, Identifier, NewAccount, NewOrder,
    Order, OrderStatus, Problem, RetryPolicy,
};
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;

use super::{
    certificate::{AnyError, Certificate, challenge_answer},
    listener::Identities,
    schedule::{Failure, FailureKind, Window},
};
use crate::{Origin, context::AcmeSettings, storage};

const REQUEST_TIME_LIMIT: Duration = Duration::from_secs(30);
const POLLING: RetryPolicy = RetryPolicy::new()
    .backoff(1.5)
    .timeout(Duration::from_secs(120));
const ADVICE_INTERVAL: SignedDuration = SignedDuration::from_hours(6);
pub(super) const MAX_ADVICE_INTERVAL: SignedDuration = SignedDuration::from_hours(24);
/// The longest of Let's Encrypt's rate limits.
const MAX_RETRY_AFTER: SignedDuration = SignedDuration::from_hours(7 * 24);

/// One conversation.
pub(super) struct Authority<'a> {
    settings: &'a AcmeSettings,
    account_file: &'a Path,
    retry_at: Arc<Mutex<Option<Timestamp>>>,
}

impl<'a> Authority<'a> {
    pub fn new(settings: &'a AcmeSettings, account_file: &'a Path) -> Self {
        Self {
            settings,
            account_file,
            retry_at: Arc::default(),
        }
    }

    /// A new certificate, and the PEM of its key and chain.
    pub async fn order(
        &self,
        origin: &Origin,
        replaces: Option<&Certificate>,
        identities: &Identities,
    ) -> Result<(Certificate, String), Failure> {
        let outcome = async {
            let mut order = self.place_order(origin, replaces).await?;
            validate(&mut order, origin, identities).await?;
            let pem = order.finalize().await? + &order.poll_certificate(&POLLING).await?;
            Ok((Certificate::from_pem(pem.as_bytes())?, pem))
        };
        let outcome = outcome.await;
        identities.answer_challenge(None);
        outcome.map_err(|error| self.failure(&error))
    }

    /// The window that the authority suggests, if it offers ARI, and when to ask again.
    pub async fn renewal_window(&self, held: &Certificate) -> (Option<Window>, SignedDuration) {
        let advice = async {
            let id = CertificateIdentifier::try_from(&held.leaf).ok()?;
            let (info, wait) = self
                .saved_account()
                .await
                .ok()??
                .renewal_info(&id)
                .await
                .ok()?;
            let window = Window {
                start: Timestamp::from_second(info.suggested_window.start.unix_timestamp()).ok()?,
                end: Timestamp::from_second(info.suggested_window.end.unix_timestamp()).ok()?,
            };
            let wait = SignedDuration::try_from(wait).ok()?;
            Some((
                Some(window),
                wait.clamp(SignedDuration::from_mins(1), MAX_ADVICE_INTERVAL),
            ))
        };
        advice.await.unwrap_or((None, ADVICE_INTERVAL))
    }

    async fn place_order(
        &self,
        origin: &Origin,
        replaces: Option<&Certificate>,
    ) -> Result<Order, AnyError> {
        let names = [Identifier::Dns(origin.host().to_owned())];
        if let Some(account) = self.saved_account().await? {
            let replaced =
                replaces.and_then(|held| CertificateIdentifier::try_from(&held.leaf).ok());
            if let Some(id) = replaced {
                match account.new_order(&NewOrder::new(&names).replaces(id)).await {
                    // An earlier order may have claimed it, or the authority may not echo it.
                    Err(_) if self.retry_at.lock().is_none() => {}
                    order => return Ok(order?),
                }
            }
            match account.new_order(&NewOrder::new(&names)).await {
                Err(Error::Api(problem)) if problem_type(&problem) == "accountDoesNotExist" => {}
                order => return Ok(order?),
            }
        }
        Ok(self
            .new_account()
            .await?
            .new_order(&NewOrder::new(&names))
            .await?)
    }

    async fn saved_account(&self) -> Result<Option<Account>, AnyError> {
        let Some(credentials) = storage::read_json(self.account_file) else {
            return Ok(None);
        };
        Ok(Some(self.builder()?.from_credentials(credentials).await?))
    }

    async fn new_account(&self) -> Result<Account, AnyError> {
        let contact = self
            .settings
            .email
            .as_ref()
            .map(|address| format!("mailto:{address}"));
        let contact = contact.as_deref();
        let request = NewAccount {
            contact: contact.as_slice(),
            terms_of_service_agreed: true,
            only_return_existing: false,
        };
        let directory = self.settings.directory.to_string();
        let (account, credentials) = self.builder()?.create(&request, directory, None).await?;
        storage::write_json(self.account_file, &credentials)?;
        Ok(account)
    }

    fn builder(&self) -> Result<AccountBuilder, AnyError> {
        let mut client = crate::http::client(REQUEST_TIME_LIMIT).https_only(true);
        if let Some(file) = &self.settings.ca_file {
            client = client.tls_certs_only(reqwest::Certificate::from_pem_bundle(&std::fs::read(
                file,
            )?)?);
        }
        let client = Client {
            inner: client.build()?,
            retry_at: self.retry_at.clone(),
        };
        Ok(Account::builder_with_http(Box::new(client)))
    }

    fn failure(&self, error: &AnyError) -> Failure {
        let (kind, detail) = match error.downcast_ref() {
            Some(Error::Api(problem)) => {
                let kind = match problem_type(problem) {
                    "connection" | "dns" | "tls" | "unauthorized" | "incorrectResponse" => {
                        FailureKind::Validation
                    }
                    _ => FailureKind::Refused,
                };
                (
                    kind,
                    problem
                        .detail
                        .clone()
                        .unwrap_or_else(|| problem.to_string()),
                )
            }
            Some(Error::Other(cause)) if cause.is::<reqwest::Error>() => {
                (FailureKind::Unreachable, with_causes(cause.as_ref()))
            }
            _ => (FailureKind::Refused, with_causes(error.as_ref())),
        };
        Failure {
            kind,
            detail: printable(&detail, 400),
            retry_at: *self.retry_at.lock(),
        }
    }
}

async fn validate(
    order: &mut Order,
    origin: &Origin,
    identities: &Identities,
) -> Result<(), AnyError> {
    let mut authorizations = order.authorizations();
    while let Some(authorization) = authorizations.next().await {
        let mut authorization = authorization?;
        if authorization.status == AuthorizationStatus::Valid {
            continue;
        }
        let challenge = authorization.challenge(ChallengeType::TlsAlpn01);
        let mut challenge = challenge.ok_or("the authority does not offer TLS-ALPN-01")?;
        let answer = challenge_answer(
            origin.host(),
            challenge.key_authorization().digest().as_ref(),
        )?;
        identities.answer_challenge(Some(answer));
        challenge.set_ready().await?;
    }
    if order.poll_ready(&POLLING).await? == OrderStatus::Ready {
        return Ok(());
    }
    // The reason is on the challenge, and not on the order.
    let mut authorizations = order.authorizations();
    while let Some(authorization) = authorizations.next().await {
        let mut authorization = authorization?;
        let challenges = &authorization.refresh().await?.challenges;
        if let Some(problem) = challenges
            .iter()
            .find_map(|challenge| challenge.error.clone())
        {
            return Err(Error::Api(problem).into());
        }
    }
    Err("the authority marked the order invalid".into())
}

fn problem_type(problem: &Problem) -> &str {
    problem
        .r#type
        .as_deref()
        .unwrap_or_default()
        .trim_start_matches("urn:ietf:params:acme:error:")
}

/// instant-acme's own client has no time limit, and its errors drop `Retry-After`.
struct Client {
    inner: reqwest::Client,
    retry_at: Arc<Mutex<Option<Timestamp>>>,
}

impl HttpClient for Client {
    fn request(
        &self,
        request: http::Request<BodyWrapper<Bytes>>,
    ) -> BoxFuture<'static, Result<BytesResponse, Error>> {
        let (client, retry_at) = (self.inner.clone(), self.retry_at.clone());
        Box::pin(async move {
            let sent = async {
                client
                    .execute(request.map(reqwest::Body::wrap).try_into()?)
                    .await
            };
            let reply = sent.await.map_err(|error| Error::Other(error.into()))?;
            if !reply.status().is_success() {
                let header = reply.headers().get(http::header::RETRY_AFTER);
                *retry_at.lock() =
                    header.and_then(|value| retry_time(value.to_str().ok()?, Timestamp::now()));
            }
            Ok(http::Response::from(reply).into())
        })
    }
}

fn retry_time(header: &str, now: Timestamp) -> Option<Timestamp> {
    let wait = match header.trim().parse() {
        Ok(seconds) => SignedDuration::from_secs(seconds),
        Err(_) => jiff::fmt::rfc2822::parse(header)
            .ok()?
            .timestamp()
            .duration_since(now),
    };
    Some(now + wait.clamp(SignedDuration::ZERO, MAX_RETRY_AFTER))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date_within_reason() {
        let now = "2027-01-02T00:00:00Z".parse().unwrap();
        let read = |header| retry_time(header, now).map(|time| time.to_string());
        assert_eq!(read("90").unwrap(), "2027-01-02T00:01:30Z");
        assert_eq!(
            read("Sun, 03 Jan 2027 08:00:00 GMT").unwrap(),
            "2027-01-03T08:00:00Z"
        );
        assert_eq!(read("999999999999999999").unwrap(), "2027-01-09T00:00:00Z");
        assert_eq!(read("soon"), None);
    }
}
