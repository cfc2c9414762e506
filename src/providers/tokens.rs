//! A provider's OAuth tokens: what is kept of a sign-in, and how rmcp refreshes it.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use parking_lot::Mutex;
use rmcp::transport::auth::{
    AuthClient, AuthError, AuthorizationManager, AuthorizationMetadata, CredentialStore,
    OAuthClientConfig, StoredCredentials,
};
use serde::{Deserialize, Serialize};
use url::Url;

use super::{Context, record, target::is_nearby};
use crate::config::providers::ProviderName;

/// It has no `Debug`, and is serialized only on its way to the store.
#[derive(Clone, Serialize, Deserialize)]
pub struct Login {
    /// As `config.toml` had it. The tokens go to no other.
    pub url: String,
    /// The name by which the authorization server knows the provider.
    pub resource: String,
    /// The refusal that led to its metadata, which may be at no usual place.
    #[serde(default)]
    pub challenge: Option<String>,
    pub server: AuthorizationMetadata,
    pub client_id: String,
    pub client_secret: Option<String>,
    /// The owner registered that client, so the next sign-in uses it again.
    pub is_owners_client: bool,
    pub scopes: Vec<String>,
    pub tokens: Option<StoredCredentials>,
}

impl Login {
    /// By name, for masking.
    pub fn secrets(&self) -> Vec<(&'static str, String)> {
        let tokens = self.tokens.as_ref().map(|tokens| &tokens.token_response);
        let tokens = serde_json::json!(tokens);
        let named = ["access_token", "refresh_token"].into_iter();
        let named = named.filter_map(|name| Some((name, tokens[name].as_str()?.to_owned())));
        let client = (self.client_secret.clone()).map(|secret| ("client_secret", secret));
        named.chain(client).collect()
    }
}

/// A server on the internet may not send edgeward to an address on this machine or its network.
pub async fn manager_for(url: &Url) -> Result<AuthorizationManager, AuthError> {
    if url.host().is_some_and(|host| is_nearby(&host)) {
        AuthorizationManager::new_allowing_private_addresses(url.clone()).await
    } else {
        AuthorizationManager::new(url.clone()).await
    }
}

/// One provider's sign-in, which all its connections share.
#[derive(Clone)]
pub struct Tokens(Arc<Kept>);

struct Kept {
    context: Arc<Context>,
    name: ProviderName,
    login: Mutex<Login>,
    /// The store has older ones, which the server may no longer take.
    is_unsaved: AtomicBool,
}

impl Tokens {
    pub(super) fn new(context: Arc<Context>, name: ProviderName, login: Login) -> Self {
        Self(Arc::new(Kept {
            context,
            name,
            login: Mutex::new(login),
            is_unsaved: false.into(),
        }))
    }

    pub fn login(&self) -> Login {
        self.0.login.lock().clone()
    }

    pub async fn client(
        &self,
        url: &Url,
        http: reqwest::Client,
    ) -> Result<AuthClient<reqwest::Client>, AuthError> {
        let (login, mut manager) = (self.login(), manager_for(url).await?);
        if login.resource != url.as_str() {
            // The only way to have rmcp name that resource in a refresh.
            (manager.resolve_metadata_from_challenge(login.challenge.as_deref())).await?;
        }
        manager.set_metadata(login.server);
        manager.set_credential_store(self.clone());
        let mut client = OAuthClientConfig::new(login.client_id, url.as_str());
        client.client_secret = login.client_secret;
        manager.configure_client(client)?;
        Ok(AuthClient::new(http, manager))
    }

    /// If the store can't be written, the tokens go on working, and the next use tries again.
    fn save_if_due(&self) -> anyhow::Result<()> {
        let kept = &*self.0;
        if kept.is_unsaved.load(Ordering::Relaxed) {
            record::renew_login(&kept.context, &kept.name, &self.login())?;
            kept.is_unsaved.store(false, Ordering::Relaxed);
        }
        Ok(())
    }
}

#[async_trait::async_trait]
impl CredentialStore for Tokens {
    async fn load(&self) -> Result<Option<StoredCredentials>, AuthError> {
        let _ = self.save_if_due();
        Ok(self.0.login.lock().tokens.clone())
    }

    async fn save(&self, tokens: StoredCredentials) -> Result<(), AuthError> {
        self.0.login.lock().tokens = Some(tokens);
        self.0.is_unsaved.store(true, Ordering::Relaxed);
        if let Err(error) = self.save_if_due() {
            tracing::error!(
                "can't save the new tokens of the provider {}: {error}",
                self.0.name
            );
        }
        Ok(())
    }

    /// Only the owner deletes a sign-in. A server's refusal may be a passing fault.
    async fn clear(&self) -> Result<(), AuthError> {
        Ok(())
    }
}
