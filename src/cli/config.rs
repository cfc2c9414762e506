//! `config` and `callbacks`.

use std::process::ExitCode;

use serde_json::json;

use super::{
    Exit, Session,
    output::{self, clean},
    status::print_edges,
};
use crate::{
    config::{StartFlags, variables::Source},
    owner::{
        callbacks::EditCallbacks,
        settings::{Saved, SetConfig, ShowConfig, Shown},
    },
};

/// Show, set and check settings
#[derive(clap::Subcommand)]
#[command(after_help = "Example:\n  edgeward config show")]
pub enum Command {
    /// Show each setting's value, and where it comes from
    #[command(after_help = "Example:\n  edgeward config show --json")]
    Show,
    /// Save one value in config.toml, keeping your comments
    #[command(
        after_help = "Examples:\n  edgeward config set gate.port 9000\n  edgeward config set PROBE_RESOLVERS 9.9.9.9,1.1.1.1"
    )]
    Set {
        /// A key of config.toml, or the name of its variable
        key: String,
        #[arg(allow_hyphen_values = true)]
        value: String,
    },
    /// Remove one value from config.toml
    #[command(after_help = "Example:\n  edgeward config unset gate.port")]
    Unset { key: String },
    /// Check config.toml, .env and the environment as a start would; exit 2 on an error
    #[command(after_help = "Example:\n  edgeward config check --env-file ~/edgeward.env")]
    Check,
}

/// Allow more OAuth callback URLs
#[derive(clap::Subcommand)]
#[command(after_help = "Example:\n  edgeward callbacks list")]
pub enum CallbacksCommand {
    /// Allow exactly this URL
    #[command(
        after_help = "Example:\n  edgeward callbacks add https://chat.example.com/oauth/callback"
    )]
    Add { url: String },
    /// Stop allowing it; clients that signed in through it stay connected
    #[command(
        after_help = "Example:\n  edgeward callbacks remove https://chat.example.com/oauth/callback"
    )]
    Remove { url: String },
    /// List those that you added
    #[command(after_help = "Example:\n  edgeward callbacks list")]
    List,
}

pub async fn run(command: Command, session: &Session) -> Exit {
    match command {
        Command::Show => session.show(&session.perform(ShowConfig {}).await?, print_all),
        Command::Set { key, mut value } => {
            if key.to_lowercase().ends_with("_file") {
                let path = session.places.absolute(value.as_ref());
                value = path.display().to_string();
            }
            set(key, Some(value), session).await
        }
        Command::Unset { key } => set(key, None, session).await,
        Command::Check => check(session),
    }
}

async fn set(key: String, value: Option<String>, session: &Session) -> Exit {
    let saved = session.perform(SetConfig { key, value }).await?;
    session.show(&saved, print_saved)
}

fn check(session: &Session) -> Exit {
    match session.resolve(StartFlags::default()) {
        Ok((settings, config)) => {
            let warnings = config.crowded_out_by(&settings.edge(&config).spec);
            session.show(&json!({"ok": true, "faults": []}), |_| {
                output::line("The settings are in order.");
                output::findings(&warnings);
            })
        }
        Err(faults) if session.json => {
            output::json(
                &json!({"ok": false, "faults": format!("{faults:#}").lines().collect::<Vec<_>>()}),
            )?;
            Ok(ExitCode::from(2))
        }
        Err(faults) => Err(faults),
    }
}

fn print_all(shown: &Shown) {
    output::field("Config file", clean(shown.file.display()));
    let env_file = shown.env_file.as_deref().unwrap_or("none".as_ref());
    output::field("Env file", clean(env_file.display()));
    print_edges(&shown.edge, &shown.added_edges);
    output::line("");
    let rows = shown.settings.iter().map(|setting| {
        let when = if setting.needs_restart {
            ", after a restart"
        } else {
            ""
        };
        let key = setting.key.clone().unwrap_or_default();
        [
            setting.name.clone(),
            key,
            setting.value.clone(),
            format!("{}{when}", setting.source),
        ]
    });
    output::table(["VARIABLE", "KEY", "VALUE", "FROM"], rows);
    if let Some(fault) = &shown.fault {
        output::line(clean(format_args!(
            "These are the last good settings: {fault}"
        )));
    }
}

fn print_saved(Saved { key, in_force }: &Saved) {
    let note = match in_force {
        Some(setting) if !matches!(setting.source, Source::Config | Source::Default) => {
            format!(
                " But {} in {} overrides it, with `{}`.",
                setting.name, setting.source, setting.value
            )
        }
        Some(setting) if setting.needs_restart => " Restart edgeward to apply it.".to_owned(),
        _ => String::new(),
    };
    output::line(clean(format_args!("Saved {key}.{note}")));
}

pub async fn callbacks(command: CallbacksCommand, session: &Session) -> Exit {
    let action = match command {
        CallbacksCommand::Add { url } => EditCallbacks::Add(url),
        CallbacksCommand::Remove { url } => EditCallbacks::Remove(url),
        CallbacksCommand::List => EditCallbacks::List,
    };
    session.show(&session.perform(action).await?, |list| {
        output::line("Allowed: the known clients' callbacks, and loopback on any port.");
        for callback in &list.callbacks {
            output::line(format_args!("Added:   {}", clean(callback.url())));
        }
    })
}
