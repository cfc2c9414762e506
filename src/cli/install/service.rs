//! `service`.

use std::{io::Write, path::PathBuf, time::Duration};

use anyhow::{Context, ensure};
use edgeward_common::{private, process};
use serde::Serialize;

use super::{
    Exit, Session, WaitFlag, print_health, refuse_foreground, service_install, success_if,
};
use crate::{
    cli::output::{self, clean},
    config::Places,
    install::{binary, runner::Health, service::Service},
    platform::service::{LOG_FILE, leave_console},
};

const RESTART_DELAY: Duration = Duration::from_secs(3);

/// Run edgeward in the background, also after a reboot
#[derive(clap::Subcommand)]
#[command(after_help = "Example:\n  edgeward service install")]
pub enum Command {
    Install(Box<service_install::Args>),
    /// Stop and remove the service; settings and clients stay
    #[command(after_help = "Example:\n  edgeward service uninstall")]
    Uninstall(Scope),
    /// Show the service; exit 1 unless it runs and is ready
    #[command(after_help = "Example:\n  edgeward service status --json")]
    Status(Scope),
    /// Start the service again, and wait until it is ready
    #[command(after_help = "Example:\n  edgeward service restart")]
    Restart {
        #[command(flatten)]
        scope: Scope,
        #[command(flatten)]
        wait: WaitFlag,
    },
    /// What the Windows logon task runs
    #[command(hide = true)]
    Run {
        state_dir: PathBuf,
    },
}

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct Scope {
    /// The system's service, under an account of its own (Linux, as root)
    #[arg(long)]
    pub system: bool,
}

impl Scope {
    pub fn service(&self, session: &Session) -> anyhow::Result<Service> {
        if self.system {
            Service::of_system()
        } else {
            Ok(Service::at_hand(&session.places))
        }
    }
}

#[derive(Serialize)]
pub struct ServiceReport {
    installed: bool,
    service: String,
    file: PathBuf,
    /// The manager will start it at the next boot or login.
    enabled: bool,
    runs: String,
    log: String,
    /// None unless the service runs.
    health: Option<Health>,
}

impl ServiceReport {
    pub fn of(service: &Service, health: Option<Health>) -> Self {
        let manager = &service.manager;
        Self {
            installed: service.is_installed(),
            service: manager.title(),
            file: manager.file(),
            enabled: manager.is_registered(),
            runs: manager.lifetime(),
            log: manager.log(),
            health,
        }
    }

    pub fn is_healthy(&self) -> bool {
        let health = self.health.as_ref();
        health.is_some_and(|health| health.state.is_healthy())
    }

    pub fn print(&self) {
        if !self.installed {
            output::line("No service is installed. Install one with `edgeward service install`.");
            return;
        }
        output::field("Service", &self.service);
        output::field("File", clean(self.file.display()));
        let runs = if self.enabled {
            &self.runs
        } else {
            "Not after a reboot. Fix that with `edgeward service install`."
        };
        output::field("Runs", runs);
        output::field("Log", clean(&self.log));
        match &self.health {
            Some(health) => print_health(health),
            None => output::field(
                "State",
                "not running; start it with `edgeward service restart`",
            ),
        }
    }
}

pub async fn run(command: Command, session: &Session) -> Exit {
    let (service, health) = match command {
        Command::Install(args) => return service_install::run(*args, session).await,
        Command::Uninstall(scope) => return uninstall(&scope.service(session)?, session).await,
        Command::Run { state_dir } => return keep_running(state_dir, session).await,
        Command::Status(scope) => {
            let service = scope.service(session)?;
            let health = health(&service).await?;
            (service, health)
        }
        Command::Restart { scope, wait } => {
            let service = scope.service(session)?;
            ensure!(
                service.is_installed(),
                "no service is installed; install one with `edgeward service install`"
            );
            let program = program(&service)?;
            refuse_foreground(service.runner.fitness(&program).await?.running)?;
            let health = service.restart(&program, wait.time()).await?;
            (service, Some(health))
        }
    };
    let report = ServiceReport::of(&service, health);
    session.show(&report, ServiceReport::print)?;
    Ok(success_if(report.is_healthy()))
}

/// A binary that the service's account can run.
pub fn program(service: &Service) -> anyhow::Result<PathBuf> {
    let installed = service.program().filter(|program| program.exists());
    installed.map_or_else(binary::own_path, Ok)
}

async fn health(service: &Service) -> anyhow::Result<Option<Health>> {
    if !service.is_installed() {
        return Ok(None);
    }
    let program = program(service)?;
    Ok(match service.runner.fitness(&program).await?.running {
        Some(running) if running.as_service => service.runner.health(&program).await,
        _ => None,
    })
}

async fn uninstall(service: &Service, session: &Session) -> Exit {
    let removed = service.is_installed();
    if removed {
        service.remove(&program(service)?).await?;
    }
    session.show(&serde_json::json!({"removed": removed}), |_| {
        output::line(if removed {
            format!(
                "Removed the {}. Settings and clients stay; `edgeward edge off` removes what was published.",
                service.manager.title()
            )
        } else {
            "No service is installed.".to_owned()
        });
    })
}

/// Does what other managers do by themselves. The instance dies with this process.
async fn keep_running(state_dir: PathBuf, session: &Session) -> Exit {
    let places = Places {
        state_dir,
        ..session.places.clone()
    };
    let definition = Service::of_user(&places)
        .recorded()
        .context("no service is installed for that folder")?;
    leave_console();
    let log_file = places.state_dir.join(LOG_FILE);
    loop {
        private::open(&log_file)?;
        let mut log = std::fs::File::options().append(true).open(&log_file)?;
        let mut command = process::Command {
            cwd: places.state_dir.clone(),
            env: std::env::vars_os().collect(),
            ..process::Command::new(&definition.program)
        };
        command.arg("--no-open").envs(&definition.environment);
        let handles = process::Handles {
            log: Some(log.try_clone()?),
            ..process::Handles::default()
        };
        // The binary may be missing for a moment while it is updated.
        match command.spawn_with(handles).await {
            Ok(mut instance) => drop(instance.wait().await?),
            Err(error) => drop(writeln!(
                log,
                "can't run {}: {error}",
                definition.program.display()
            )),
        }
        tokio::time::sleep(RESTART_DELAY).await;
    }
}
