//! How a command reaches the owner's actions: through the running instance, or on the saved state.

use std::{path::PathBuf, process::ExitCode, sync::Arc, time::Duration};

use anyhow::{Context, anyhow};
use http::StatusCode;
use serde::Serialize;

use super::{Exit, output};
use crate::{
    config::{Config, Places, Settings, StartFlags},
    install::saved_config,
    instance::{
        AppState,
        lock::{self, Contact, Presence},
    },
    owner::{Action, ApiError, Frontend, Owner, usage},
};

const ANSWER_TIME: Duration = Duration::from_secs(120);
/// An action may take long, but a working instance serves its front page at once.
const SIGN_OF_LIFE_TIME: Duration = Duration::from_secs(5);
const SIGN_OF_LIFE_PAUSE: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Session {
    pub places: Places,
    pub env_file: Option<PathBuf>,
    pub json: bool,
}

impl Session {
    /// What a launch from here, with these flags, would run with.
    pub fn resolve(&self, launch: StartFlags) -> anyhow::Result<(Settings, Config)> {
        let (launch, config) = (self.with_env_file(launch), saved_config(&self.places));
        Ok((
            Settings::resolve(self.places.clone(), &launch, &config)?,
            config?,
        ))
    }

    /// With defaults in place of faulty settings, and the faults.
    pub fn resolve_leniently(&self) -> (Settings, Vec<String>) {
        let flags = self.with_env_file(StartFlags::default());
        Settings::resolve_leniently(self.places.clone(), &flags, &saved_config(&self.places))
    }

    fn with_env_file(&self, launch: StartFlags) -> StartFlags {
        StartFlags {
            env_file: self.env_file.clone(),
            ..launch
        }
    }

    /// The running instance, if there is one.
    pub fn instance(&self) -> anyhow::Result<Option<Contact>> {
        Ok(match lock::find(&self.places.state_dir)? {
            Presence::Running(contact) => Some(contact),
            Presence::Absent(_) => None,
        })
    }

    pub async fn perform<A: Action>(&self, action: A) -> anyhow::Result<A::Output> {
        self.places.create_state_dir()?;
        let _no_instance_starts = match lock::find(&self.places.state_dir)? {
            Presence::Running(contact) => return ask(&contact, &action).await,
            Presence::Absent(lock) => lock,
        };
        let (settings, config) = if A::WORKS_WITHOUT_CONFIG {
            let (settings, _) = self.resolve_leniently();
            let config = settings.start_config.clone();
            (settings, config)
        } else {
            self.resolve(StartFlags::default())?
        };
        Arc::new(Owner {
            app: AppState::open(settings, config)?,
            live: None,
        })
        .perform(action, Frontend::Cli)
        .await
    }

    /// Prints a result as JSON if that was asked for, and else for people.
    pub fn show<T: Serialize>(&self, result: &T, for_people: impl FnOnce(&T)) -> Exit {
        if self.json {
            output::json(result)?;
        } else {
            for_people(result);
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// For this machine only: no proxy, whatever the environment says, and no roots to load.
pub fn local_client() -> anyhow::Result<reqwest::Client> {
    let builder = reqwest::Client::builder()
        .no_proxy()
        .redirect(reqwest::redirect::Policy::none());
    Ok(builder.tls_certs_only([]).build()?)
}

/// Has the running instance perform an action.
pub async fn ask<A: Action>(contact: &Contact, action: &A) -> anyhow::Result<A::Output> {
    let client = local_client()?;
    tokio::select! {
        answer = post(&client, contact, action) => answer,
        () = stops_answering(&client, contact) => {
            let unsure = action.change().map(|_| ". This change is not confirmed, so run it again then");
            Err(anyhow!(
                "edgeward runs as process {pid}, but does not answer. If it is suspended, as by Ctrl+Z, continue it with `fg` or `kill -CONT {pid}`; or else restart it{}",
                unsure.unwrap_or_default(),
                pid = contact.pid
            ))
        }
    }
}

/// The system accepts connections for a suspended process, so only silence tells of one.
async fn stops_answering(client: &reqwest::Client, contact: &Contact) {
    loop {
        tokio::time::sleep(SIGN_OF_LIFE_PAUSE).await;
        let page = client
            .head(contact.panel.as_str())
            .timeout(SIGN_OF_LIFE_TIME);
        if page.send().await.is_err_and(|error| error.is_timeout()) {
            return;
        }
    }
}

async fn post<A: Action>(
    client: &reqwest::Client,
    contact: &Contact,
    action: &A,
) -> anyhow::Result<A::Output> {
    let body = serde_json::to_vec(action)
        .map_err(|error| usage(format!("{error}; rename it, or give a symlink to it")))?;
    let request = client
        .post(format!("{}/api/{}", contact.panel, A::NAME))
        .bearer_auth(contact.key.expose());
    let silent = || {
        format!(
            "edgeward runs as process {}, but does not answer; try again, or restart it",
            contact.pid
        )
    };
    let response = request
        .body(body)
        .timeout(ANSWER_TIME)
        .send()
        .await
        .map_err(|_| anyhow!(silent()))?;
    let status = response.status();
    if status.is_success() {
        return response
            .json()
            .await
            .context("the running edgeward is another version; restart it");
    }
    let ApiError { error, .. } = response.json().await.with_context(silent)?;
    Err(if status == StatusCode::BAD_REQUEST {
        usage(error)
    } else {
        anyhow!(error)
    })
}
