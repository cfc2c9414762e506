//! The `tailscale` command, with each of its failures turned into a finding.

use std::{path::PathBuf, time::Duration};

use edgeward_common::{
    process::{Captured, Command},
    text::printable,
};
use serde::de::DeserializeOwned;

use super::{
    node::{Node, Status},
    plan::{Change, PARKED_TEXT, Target},
    serve::ServeConfig,
};
use crate::{Code, Finding, programs};

const TIME_LIMIT: Duration = Duration::from_secs(6);
/// Where Funnel is not allowed, the CLI asks the control plane for a link, and may then wait for ever.
const LINK_TIME_LIMIT: Duration = Duration::from_secs(20);

pub(super) struct Tailscale {
    pub path: PathBuf,
}

impl Tailscale {
    pub fn find() -> Result<Self, Finding> {
        // The macOS app's binary has a capital, which matters on a case-sensitive volume.
        let path = ["tailscale", "Tailscale"]
            .into_iter()
            .find_map(programs::find);
        path.map(|path| Self { path }).ok_or_else(|| {
            Finding::new(
                Code::TailscaleMissing,
                "Tailscale is not installed, so Funnel has no public URL. Clients on this machine still work.",
                "Install it from https://tailscale.com/download and log in; edgeward then continues by itself. \
                 For a URL with no account, install cloudflared and run `edgeward --quick`.",
            )
        })
    }

    pub async fn status(&self) -> Result<Status, Finding> {
        self.read(&["status", "--json", "--peers=false"]).await
    }

    pub async fn serve_config(&self) -> Result<ServeConfig, Finding> {
        let config: Option<_> = self.read(&["funnel", "status", "--json"]).await?;
        Ok(config.unwrap_or_default())
    }

    /// Runs the command for `change`. Only reading back shows whether it worked.
    pub async fn change(&self, change: &Change, node: &Node) -> Result<Captured, Finding> {
        let (command, target) = match change {
            Change::Public(target) => ("funnel", Some(target)),
            Change::Private(target) => ("serve", Some(target)),
            // `funnel … off` first waits for Funnel to be allowed.
            Change::Remove => (if node.allowed { "funnel" } else { "serve" }, None),
        };
        let parked = format!("text:{PARKED_TEXT}");
        let args = match target {
            Some(Target::Parked) => [command, "--bg", "--https=443", &parked],
            Some(Target::Proxy(url)) => [command, "--bg", "--https=443", short_form(url)],
            // Without the path, every handler on the port would go.
            None => [command, "--https=443", "--set-path=/", "off"],
        };
        if command != "funnel" || node.allowed {
            return self.run(&args).await;
        }
        let has_link = |stdout: &[u8]| {
            stdout.ends_with(b"\n") && enable_link(&String::from_utf8_lossy(stdout), node).is_some()
        };
        let command = self.command(&args);
        let output = command.capture_until(LINK_TIME_LIMIT, has_link).await;
        output.map_err(|error| not_running(&error.to_string()))
    }

    async fn read<T: DeserializeOwned>(&self, args: &[&str]) -> Result<T, Finding> {
        let output = self.run(args).await?;
        if !output.status.is_some_and(|status| status.success()) {
            return Err(known_failure(&output).unwrap_or_else(|| not_running(&complaint(&output))));
        }
        serde_json::from_str(&output.stdout).map_err(|_| {
            not_running(&format!(
                "`tailscale {}` printed no usable JSON",
                args.join(" ")
            ))
        })
    }

    async fn run(&self, args: &[&str]) -> Result<Captured, Finding> {
        let output = self.command(args).capture(TIME_LIMIT).await;
        output.map_err(|error| not_running(&error.to_string()))
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = programs::command(&self.path, &[]);
        // Without it, the macOS app may open its window and exit 0.
        command.args(args).env("TAILSCALE_BE_CLI", "1");
        command
    }
}

/// A bare port, which is stored as the URL that it stands for.
fn short_form(url: &str) -> &str {
    url.strip_prefix("http://127.0.0.1:")
        .filter(|port| port.parse::<u16>().is_ok())
        .unwrap_or(url)
}

/// The link that the CLI prints when Funnel must first be allowed.
pub(super) fn enable_link(stdout: &str, node: &Node) -> Option<String> {
    // It stands alone on its line, unlike the targets of the handlers that a success lists.
    let lines = stdout.lines().map(str::trim);
    let mut links = lines.filter(|line| line.starts_with("https://"));
    links
        .find(|link| !link.starts_with(node.origin.as_str()))
        .map(|link| printable(link, 300))
}

/// Why a change does not show when read back.
pub(super) fn why_not_applied(output: &Captured, node: &Node) -> Finding {
    if let Some(link) = enable_link(&output.stdout, node) {
        return not_allowed(Some(&link));
    }
    known_failure(output).unwrap_or_else(|| {
        Finding::new(
            Code::FunnelNotApplied,
            format!("Tailscale did not take the change to Funnel: {}.", complaint(output)),
            "edgeward keeps trying. If this keeps happening, see `tailscale funnel status`, and update Tailscale.",
        )
    })
}

pub(super) fn not_allowed(link: Option<&str>) -> Finding {
    Finding::new(
        Code::FunnelNotAllowed,
        "Your tailnet does not allow this machine to use Funnel on port 443.",
        match link {
            Some(link) => format!("Allow it at {link}"),
            None => "Turn on HTTPS, and give this machine the `funnel` attribute in the tailnet's policy: https://tailscale.com/s/no-funnel".into(),
        },
    )
}

fn known_failure(output: &Captured) -> Option<Finding> {
    let says = |text| output.stderr.contains(text);
    Some(if says("failed to connect to local") {
        not_running("its daemon is not running")
    } else if says("Access denied") {
        Finding::new(
            Code::FunnelPermissionDenied,
            "This user may not change what Tailscale serves.",
            "Run `sudo tailscale set --operator=$USER` once.",
        )
    } else if says("shields-up") {
        Finding::new(
            Code::FunnelNotAllowed,
            "Tailscale blocks incoming connections on this machine (shields up).",
            "Run `tailscale set --shields-up=false`.",
        )
    } else if says("Funnel not available") {
        not_allowed(None)
    } else {
        return None;
    })
}

fn not_running(cause: &str) -> Finding {
    let remedy = if cfg!(target_os = "linux") {
        "Start it with `sudo systemctl start tailscaled`."
    } else {
        "Start the Tailscale app."
    };
    Finding::new(
        Code::TailscaleNotRunning,
        format!("Tailscale does not answer: {cause}."),
        remedy,
    )
}

fn complaint(output: &Captured) -> String {
    // A client that is newer than its daemon starts every answer with a warning.
    let line = output
        .stderr
        .lines()
        .find(|line| !line.trim().is_empty() && !line.starts_with("Warning:"));
    match (line, output.status) {
        (Some(line), _) => printable(line.trim_end_matches('.'), 200),
        (None, Some(status)) => format!("the command ended ({status}) and said nothing"),
        (None, None) => "the command timed out".into(),
    }
}
