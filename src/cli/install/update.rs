//! `update` and `rollback`.

use anyhow::{Context, bail, ensure};
use indicatif::{HumanBytes, ProgressBar, ProgressStyle};
use minisign_verify::PublicKey;
use serde_json::json;
use url::Url;

use super::{Exit, Session, WaitFlag, print_health, print_sentences, refuse_foreground};
use crate::{
    cli::output::{self, clean},
    install::{
        VERSION, binary,
        release::{self, BUILT_IN_KEY, BUILT_IN_MANIFEST, Channel, Release},
        runner::Fitness,
        upgrade::Upgrade,
    },
    owner::usage,
    platform::runtime,
};

/// Install the newest signed release
#[derive(clap::Args)]
#[command(
    after_help = "If the service fails with the new version, the old one is put back.\n\nExamples:\n  edgeward update --check\n  edgeward update"
)]
pub struct UpdateArgs {
    /// Only say whether there is a newer version
    #[arg(long)]
    check: bool,
    /// The release.json of a mirror, or of builds of your own
    #[arg(long, value_name = "URL", default_value = BUILT_IN_MANIFEST, value_parser = release::parse_manifest_url)]
    manifest: Option<Url>,
    /// The minisign public key that the manifest must be signed with
    #[arg(long, value_name = "KEY", default_value = BUILT_IN_KEY, value_parser = release::parse_key)]
    key: Option<PublicKey>,
    #[command(flatten)]
    wait: WaitFlag,
}

/// Return to the previous version
#[derive(clap::Args)]
#[command(after_help = "Example:\n  edgeward rollback")]
pub struct RollbackArgs {
    /// If that version can't read the store, return the store to the time of the update too
    #[arg(long)]
    with_store: bool,
    #[command(flatten)]
    wait: WaitFlag,
}

pub async fn update(args: UpdateArgs, session: &Session) -> Exit {
    let channel = match (args.manifest, args.key) {
        (Some(manifest), Some(key)) => Channel::new(manifest, key)?,
        (None, None) => bail!(
            "this build has no release channel. {}",
            binary::how_to_update(&binary::own_path()?)
        ),
        _ => {
            return Err(usage(
                "this build has no release channel; give both --manifest and --key",
            ));
        }
    };
    let release = channel.latest().await?;
    let latest = &release.version;
    let available = latest.cmp_precedence(&VERSION.parse()?).is_gt();
    if args.check || !available {
        let report = json!({"current": VERSION, "latest": latest, "available": available});
        return session.show(&report, |_| {
            output::line(if available {
                format!("Version {latest} is available; this is {VERSION}. Install it with `edgeward update`.")
            } else {
                format!("Version {VERSION} is up to date.")
            });
        });
    }
    let upgrade = Upgrade::prepare(&session.places)?;
    let candidate = tokio::select! {
        fetched = fetch(&channel, &release, &upgrade) => fetched.context("nothing was changed")?,
        // So that the download is removed.
        () = runtime::stop_signal()? => bail!("interrupted, so nothing was changed"),
    };
    run_upgrade(upgrade, &candidate, args.wait, session).await
}

async fn fetch(channel: &Channel, release: &Release, upgrade: &Upgrade) -> anyhow::Result<Fitness> {
    let (version, binary) = (release.version.to_string(), release.for_this_machine()?);
    output::note(format_args!(
        "Downloading version {version} ({})…",
        HumanBytes(binary.size)
    ));
    let style = ProgressStyle::with_template("{wide_bar} {bytes} of {total_bytes}, {eta} left")?;
    let bar = ProgressBar::new(binary.size).with_style(style);
    channel
        .download(binary, &upgrade.candidate(), |bytes| {
            bar.set_position(bytes)
        })
        .await?;
    bar.finish_and_clear();
    let candidate = upgrade.try_candidate().await?;
    ensure!(
        candidate.version == version,
        "the binary is version {}, and the manifest says {version}",
        candidate.version
    );
    ensure!(
        !candidate.store_is_too_new(),
        "the store is from a version that is newer still"
    );
    Ok(candidate)
}

pub async fn rollback(args: RollbackArgs, session: &Session) -> Exit {
    let upgrade = Upgrade::prepare(&session.places)?;
    ensure!(
        upgrade.previous().exists(),
        "there is no version to go back to; `edgeward update` keeps the one that it replaces"
    );
    binary::copy(&upgrade.previous(), &upgrade.candidate())?;
    let candidate = upgrade
        .try_candidate()
        .await
        .context("nothing was changed")?;
    if candidate.store_is_too_new() {
        let too_old = format!(
            "nothing was changed: version {} can't read the store's present format",
            candidate.version
        );
        ensure!(
            candidate.has_saved_store,
            "{too_old}, and no older copy of the store is left"
        );
        ensure!(
            args.with_store,
            "{too_old}. Add --with-store to return the store to the time of the update too: clients that first connected since must connect again, and later history is set aside"
        );
        refuse_foreground(candidate.running)?;
    }
    run_upgrade(upgrade, &candidate, args.wait, session).await
}

async fn run_upgrade(
    upgrade: Upgrade,
    candidate: &Fitness,
    wait: WaitFlag,
    session: &Session,
) -> Exit {
    output::note(format_args!(
        "Switching to version {}…",
        clean(&candidate.version)
    ));
    session.show(&upgrade.run(candidate, wait.time()).await?, |upgraded| {
        output::line(format_args!(
            "Version {} is installed. `edgeward rollback` returns to {}.",
            clean(&upgraded.to),
            upgraded.from
        ));
        upgraded.health.iter().for_each(print_health);
        print_sentences(&upgraded.notes);
    })
}
