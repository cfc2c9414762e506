//! Signing in to a provider by OAuth: from the link that the owner opens to the server's answer.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Context as _, anyhow, bail, ensure};
use edgeward_common::{
    secret::{Digest, digest_of},
    text::printable,
};
use edgeward_ingress::Origin;
use rmcp::transport::auth::{
    AuthorizationManager, AuthorizationMetadata, CredentialStore, InMemoryCredentialStore,
    OAuthClientConfig,
};
use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use url::Url;

use super::{
    Provider, Providers, not_stored, record,
    target::{Target, is_nearby},
    tokens::{Login, manager_for},
};
use crate::config::providers::{ProviderName, Source};

/// On the gate.
pub const CALLBACK_PATH: &str = "/provider-callback";
const TIME_TO_SIGN_IN: Duration = Duration::from_secs(15 * 60);

/// For a server at which edgeward can't register by itself.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct LoginOptions {
    pub client_id: Option<String>,
    pub client_secret: Option<String>,
    /// Those that the server asks for, if none.
    pub scopes: Vec<String>,
}

/// The latest sign-in to each provider.
pub(super) type Attempts = BTreeMap<ProviderName, Attempt>;

pub(super) enum Attempt {
    Waiting(Box<Waiting>),
    Finishing,
    Ended(Result<(), String>),
}

pub(super) struct Waiting {
    state: Digest,
    started: Instant,
    manager: AuthorizationManager,
    tokens: InMemoryCredentialStore,
    login: Login,
}

/// None if the server names no authorization server.
pub(super) async fn discover(
    url: &Url,
    challenge: Option<&str>,
) -> anyhow::Result<Option<(AuthorizationManager, AuthorizationMetadata)>> {
    let mut manager = manager_for(url).await?;
    let found = manager.resolve_metadata_from_challenge(challenge).await?;
    manager.set_metadata(found.metadata.clone());
    Ok((found.source.is_discovered()).then_some((manager, found.metadata)))
}

fn parameter(url: &Url, name: &str) -> Option<String> {
    let mut pairs = url.query_pairs();
    pairs
        .find(|(key, _)| key == name)
        .map(|(_, value)| value.into_owned())
}

fn is_safe(endpoint: &str) -> bool {
    Url::parse(endpoint).is_ok_and(|url| match url.scheme() {
        "https" => true,
        "http" => url.host().is_some_and(|host| is_nearby(&host)),
        _ => false,
    })
}

impl Providers {
    /// Gives the page to open. The server then sends the browser to the gate at `origin`.
    pub async fn start_login(
        &self,
        provider: &Provider,
        origin: &Origin,
        options: LoginOptions,
    ) -> anyhow::Result<Url> {
        let (name, secrets) = (&provider.name, self.secrets(&provider.name)?);
        let Source::Url(saved_url) = &provider.source else {
            bail!(
                "{name} is a command, and only a URL has a sign-in; give it its secrets with `edgeward providers secrets {name} --env …`"
            );
        };
        ensure!(
            !secrets.has_token(),
            "{name} has a token already; to sign in instead, first run `edgeward providers secrets {name} --header Authorization:`"
        );
        let target = Target::prepare(&self.0.context, name, &provider.source, &secrets);
        let Target::Remote { url, .. } = target.map_err(anyhow::Error::msg)? else {
            bail!("{name} has no URL");
        };
        let callback = format!("{origin}{CALLBACK_PATH}");
        let asked = ask(provider, saved_url, &url, &callback, options).await;
        let (page, waiting) = asked.map_err(|error| {
            let fault = provider.signals.clean(&format!("{error:#}"));
            anyhow!("can't sign in to {name}: {fault}")
        })?;
        let attempt = Attempt::Waiting(Box::new(waiting));
        self.0.logins.lock().insert(name.clone(), attempt);
        Ok(page)
    }

    /// Whether the latest sign-in has succeeded, or is still under way.
    pub fn has_logged_in(&self, name: &ProviderName) -> anyhow::Result<bool> {
        match self.0.logins.lock().get(name) {
            Some(Attempt::Waiting(waiting)) if waiting.started.elapsed() < TIME_TO_SIGN_IN => {
                Ok(false)
            }
            Some(Attempt::Finishing) => Ok(false),
            Some(Attempt::Ended(outcome)) => {
                outcome.clone().map(|()| true).map_err(anyhow::Error::msg)
            }
            _ => bail!(
                "the sign-in took too long, or edgeward restarted; run `edgeward providers login {name}` again"
            ),
        }
    }

    /// `landed` is where the server sent the browser. None if no sign-in waits for that answer.
    pub async fn finish_login(&self, landed: Url) -> Option<(ProviderName, Result<(), String>)> {
        let state = digest_of(&parameter(&landed, "state")?);
        let (name, waiting) = self
            .0
            .logins
            .lock()
            .iter_mut()
            .find_map(|(name, attempt)| {
                let is_it = matches!(attempt, Attempt::Waiting(waiting)
                if waiting.state == state && waiting.started.elapsed() < TIME_TO_SIGN_IN);
                match is_it.then(|| std::mem::replace(attempt, Attempt::Finishing))? {
                    Attempt::Waiting(waiting) => Some((name.clone(), waiting)),
                    _ => None,
                }
            })?;
        let providers = self.clone();
        // The code works once, so this goes on even if the browser hangs up.
        let finished = tokio::spawn(async move {
            let outcome = providers.redeem(&name, *waiting, &landed).await;
            let outcome = outcome.map_err(|error| printable(&format!("{error:#}"), 400));
            let ended = Attempt::Ended(outcome.clone());
            providers.0.logins.lock().insert(name.clone(), ended);
            (name, outcome)
        });
        finished.await.ok()
    }

    async fn redeem(
        &self,
        name: &ProviderName,
        waiting: Waiting,
        landed: &Url,
    ) -> anyhow::Result<()> {
        let Some(code) = parameter(landed, "code") else {
            let why = parameter(landed, "error_description").or(parameter(landed, "error"));
            bail!(
                "the server of {name} refused the sign-in: {}",
                why.unwrap_or_default()
            );
        };
        let (state, issuer) = (
            parameter(landed, "state").unwrap_or_default(),
            parameter(landed, "iss"),
        );
        (waiting.manager)
            .exchange_code_for_token_with_issuer(&code, &state, issuer.as_deref())
            .await?;
        let login = Login {
            tokens: waiting.tokens.load().await?,
            ..waiting.login
        };
        let gone = || format!("{name} was removed or changed meanwhile");
        let before = self.get(name.as_str());
        let before = before.filter(|found| found.source == Source::Url(login.url.clone()));
        let is_first = !before.with_context(gone)?.has_signed_in();
        record::set_login(&self.0.context, name, Some(&login)).map_err(not_stored)?;
        self.restart(name);
        let provider = self.get(name.as_str()).with_context(gone)?;
        if provider.session().await.is_none() {
            let fault = provider
                .summary()
                .fault
                .unwrap_or_else(|| "it is slow to answer".to_owned());
            bail!("signed in, but {name} does not work yet: {fault}");
        }
        // As `add` would have, had it been let in.
        let catalog = provider.catalog();
        if is_first && catalog.pinned.is_empty() {
            provider.accept(&catalog.digest())?;
        }
        Ok(())
    }

    /// Deletes the tokens. Blocks.
    pub fn log_out(&self, name: &ProviderName) -> anyhow::Result<()> {
        record::set_login(&self.0.context, name, None).map_err(not_stored)?;
        self.0.logins.lock().remove(name);
        self.restart(name);
        Ok(())
    }
}

async fn ask(
    provider: &Provider,
    saved_url: &str,
    url: &Url,
    callback: &str,
    options: LoginOptions,
) -> anyhow::Result<(Url, Waiting)> {
    let no_oauth = "it offers no OAuth; give it a token with `edgeward providers secrets`";
    // One that has just been added has yet to be refused.
    provider.session().await;
    let challenge = provider.signals.challenge.lock().clone();
    let (mut manager, server) = (discover(url, challenge.as_deref()).await?).context(no_oauth)?;
    ensure!(
        is_safe(&server.authorization_endpoint) && is_safe(&server.token_endpoint),
        "its sign-in does not use https"
    );
    let tokens = InMemoryCredentialStore::new();
    manager.set_credential_store(tokens.clone());
    let earlier = provider.tokens.as_ref().map(|tokens| tokens.login());
    let scopes = match options.scopes {
        given if !given.is_empty() => given,
        _ => (earlier.as_ref().map(|login| login.scopes.clone()))
            .unwrap_or_else(|| manager.select_scopes(None, &[])),
    };
    let asked: Vec<&str> = scopes.iter().map(String::as_str).collect();
    // The owner's own registration is kept, but never shown to another server.
    let earlier = earlier
        .filter(|login| {
            login.is_owners_client && login.server.token_endpoint == server.token_endpoint
        })
        .map(|login| (login.client_id, login.client_secret));
    let given = options
        .client_id
        .map(|id| (id, options.client_secret))
        .or(earlier);
    let is_owners_client = given.is_some();
    let client = match given {
        Some((id, secret)) => {
            let mut client = OAuthClientConfig::new(id, callback);
            client.client_secret = secret;
            manager.configure_client(client.clone())?;
            client
        }
        None => (manager.register_client("edgeward", callback, &asked).await).with_context(|| {
            format!("register an app there with the callback {callback}, and give --client-id; edgeward could not register by itself")
        })?,
    };
    let page = Url::parse(&manager.get_authorization_url(&asked).await?)?;
    let waiting = Waiting {
        state: digest_of(&parameter(&page, "state").context("the request has no state")?),
        started: Instant::now(),
        login: Login {
            url: saved_url.to_owned(),
            resource: parameter(&page, "resource").unwrap_or_else(|| url.to_string()),
            challenge,
            server,
            client_id: client.client_id,
            client_secret: client.client_secret,
            is_owners_client,
            scopes,
            tokens: None,
        },
        manager,
        tokens,
    };
    Ok((page, waiting))
}
