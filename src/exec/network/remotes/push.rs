//! Serves a push, as gitprotocol-pack(5) has it: takes the objects, judges them, and only then
//! pushes exactly those commits to the real remote.

use std::{
    collections::{BTreeSet, HashMap},
    path::Path,
    time::Instant,
};

use anyhow::{Context, bail, ensure};
use edgeward_common::{
    process::Stdin,
    text::{disturbs_line, printable},
};
use tokio::io::AsyncReadExt;

use super::{
    Session, mirror,
    wire::{FLUSH, Wire, on_band, section},
};
use crate::{
    access::reach::{Push, Reach, RefUpdate},
    audit::Outcome,
    exec::network::{Gateway, consent::Refusal},
};

pub const ACTION: &str = "git.push";
/// Hosts keep many more, such as one for each pull request, which nobody pushes to.
const OFFERED: [&str; 3] = ["refs/heads/", "refs/tags/", "refs/notes/"];
const MAX_UPDATES: usize = 100;
const MAX_PACK_BYTES: u64 = 2 << 30;
/// Of each list that the owner is shown.
const MAX_LISTED: usize = 100;

/// For each ref by its name, why it was not updated, if it was not.
type Report = HashMap<String, Option<String>>;

impl Session {
    pub(super) async fn serve_push(&self, wire: &mut Wire) -> anyhow::Result<()> {
        let offered = self.offered().map(|one| format!("{} {}", one.id, one.name));
        let mut lines = Vec::from_iter(offered);
        if lines.is_empty() {
            lines.push(format!("{} capabilities^{{}}", self.mirror.no_id()));
        }
        lines[0] +=
            "\0report-status delete-refs side-band-64k atomic ofs-delta no-thin object-format=";
        lines[0] += self.mirror.object_format();
        wire.send(&section(lines)).await?;

        let mut commands = wire.request().await?;
        commands.retain(|line| !line.starts_with("shallow "));
        let Some(first) = commands.first() else {
            return Ok(());
        };
        let asked_for = first.split_once('\0').unwrap_or_default().1;
        let is_atomic = asked_for.split(' ').any(|word| word == "atomic");
        let updates = commands.iter().map(|line| self.parse_update(line));
        let updates = updates.collect::<anyhow::Result<Vec<_>>>()?;
        let mut sent = String::new();
        if updates.iter().any(|update| update.new.is_some()) {
            self.receive_pack(wire).await?;
            sent = self.mirror.list_only_pack().await?;
        }

        let names = Vec::from_iter(updates.iter().map(|update| update.name.clone()));
        let subject = format!("{} {}", self.remote.url, names.join(" "));
        let (report, messages) = match self.push(updates, &sent, is_atomic).await {
            Ok(done) => done,
            Err(error) => {
                let why = self.gateway.record_error(ACTION, &subject, &error);
                (Report::new(), format!("edgeward: {why}"))
            }
        };
        let statuses = names.iter().map(|name| match report.get(name) {
            Some(None) => format!("ok {name}"),
            Some(Some(why)) => format!("ng {name} {why}"),
            None => format!("ng {name} see edgeward's message"),
        });
        let statuses = section(["unpack ok".to_owned()].into_iter().chain(statuses));
        let messages: String = messages.lines().flat_map(|line| [line, "\n"]).collect();
        let reply = [on_band(2, messages.as_bytes()), on_band(1, &statuses)];
        Ok(wire.send(&[&reply.concat(), FLUSH].concat()).await?)
    }

    fn offered(&self) -> impl Iterator<Item = &mirror::Ref> {
        (self.refs.iter()).filter(|one| OFFERED.iter().any(|start| one.name.starts_with(start)))
    }

    fn parse_update(&self, line: &str) -> anyhow::Result<RefUpdate> {
        let command = line.split('\0').next().unwrap_or_default();
        let [old, new, name] = Vec::from_iter(command.splitn(3, ' '))[..] else {
            bail!("That is not git's protocol.");
        };
        let is_plain = name.starts_with("refs/")
            && name.len() <= 250
            && !name.contains(|c| disturbs_line(c) || " ~^:?*[\\".contains(c));
        ensure!(
            is_plain,
            "`{}` can't be pushed to; choose a plainer name.",
            printable(name, 250)
        );
        let id = |id: &str| Some(id.to_owned()).filter(|id| *id != self.mirror.no_id());
        let known = self.offered().find(|one| one.name == name);
        ensure!(
            self.mirror.is_id(new) && id(old) == known.map(|one| one.id.clone()),
            "That is not git's protocol."
        );
        Ok(RefUpdate {
            name: name.to_owned(),
            old: id(old),
            new: id(new),
            ..RefUpdate::default()
        })
    }

    async fn receive_pack(&self, wire: &mut Wire) -> anyhow::Result<()> {
        let line = format!("index-pack --stdin --max-input-size={MAX_PACK_BYTES}");
        let git = self.mirror.git(&line, "")?;
        let mut child = git.spawn_with(Stdin::Piped.into()).await?;
        let pipes = child.stdin.take().zip(child.stderr.take());
        let (mut input, mut errors) = pipes.context("git has no pipes")?;
        // Only git knows where the pack ends.
        let feeding = async {
            let _ = tokio::io::copy_buf(&mut wire.0, &mut input).await;
            drop(input);
            std::future::pending().await
        };
        let status = tokio::select! {
            status = child.wait() => status?,
            never = feeding => never,
        };
        let mut why = String::new();
        errors.read_to_string(&mut why).await?;
        ensure!(
            status.success(),
            "Nothing was pushed: {}",
            printable(&why, 500)
        );
        Ok(())
    }

    /// Also gives what the remote said.
    async fn push(
        &self,
        mut updates: Vec<RefUpdate>,
        sent: &str,
        is_atomic: bool,
    ) -> anyhow::Result<(Report, String)> {
        ensure!(
            updates.len() <= MAX_UPDATES,
            "Push at most {MAX_UPDATES} refs at once."
        );
        // The pack leaves out all that the remote has.
        let branches = self
            .offered()
            .filter(|one| one.name.starts_with(OFFERED[0]));
        let needed: BTreeSet<&str> = (branches.map(|one| one.id.as_str()))
            .chain(updates.iter().filter_map(|update| update.old.as_deref()))
            .collect();
        self.mirror.fetch(&needed, None).await?;
        for update in &mut updates {
            self.describe(update).await?;
        }
        self.refuse_secrets(&updates, sent).await?;
        let push = Push {
            url: self.remote.url.clone(),
            remote: self.remote.name.clone(),
            updates,
        };
        let layout = &self.gateway.context.layout;
        let is_owners = (self.remote.owners_repository())
            .is_some_and(|repository| layout.is_in_writable_folder(&repository.top));
        let asked = push.clone();
        let admit = move |gateway: &Gateway| gateway.admit_push(asked, is_owners);
        self.gateway.blocking(admit).await??;
        self.send(&push, is_atomic).await
    }

    /// As lines for `--stdin` that leave out what the remote has, but for one ref.
    fn all_but(&self, name: &str) -> String {
        let others = self.offered().filter(|one| one.name != name);
        others.map(|one| format!("^{}\n", one.id)).collect()
    }

    async fn describe(&self, update: &mut RefUpdate) -> anyhow::Result<()> {
        const COMMITS: &str = "log --format=%h%x20%s --abbrev=10 --ignore-missing --stdin";
        const FILES: &str =
            "log --format= --name-only --root -c --no-renames -z --ignore-missing --stdin";
        let since = |other: &Option<String>| match other {
            Some(id) => format!("^{id}\n"),
            None => self.all_but(&update.name),
        };
        if let Some(new) = &update.new {
            let peeled = format!("{new}^{{commit}}\n");
            let kind = self
                .mirror
                .text("cat-file --batch-check=%(objecttype)", peeled);
            ensure!(
                kind.await? == "commit\n",
                "Only commits, and tags of commits, can be pushed."
            );
            let range = format!("{new}\n{}", since(&update.old));
            update.commits = listed(
                self.mirror
                    .text(COMMITS, &range)
                    .await?
                    .split_terminator('\n'),
            );
            let files = self.mirror.text(FILES, &range).await?;
            let files = files.split('\0').filter(|name| !name.trim().is_empty());
            update.files = listed(BTreeSet::from_iter(files));
        }
        if let Some(old) = &update.old {
            let range = format!("{old}\n{}", since(&update.new));
            update.dropped = listed(
                self.mirror
                    .text(COMMITS, range)
                    .await?
                    .split_terminator('\n'),
            );
            update.destroys = update.new.is_none()
                || update.name.starts_with("refs/tags/")
                || !update.dropped.is_empty();
        }
        Ok(())
    }

    async fn refuse_secrets(&self, updates: &[RefUpdate], sent: &str) -> anyhow::Result<()> {
        let tips = updates.iter().filter_map(|update| update.new.as_deref());
        let tips: String = tips.flat_map(|id| [id, "\n"]).collect();
        if tips.is_empty() {
            return Ok(());
        }
        let range = tips.clone() + &self.all_but("");
        let top: &Path = (self.remote.repository.as_ref())
            .map_or(&self.gateway.context.cwd, |repository| &repository.top);
        let remotes_tips = self.all_but("").replace('^', "");
        let found = if let Some(name) = self.secret_files(top, &range, |_| true).await?.first() {
            format!("they hold the secret file `{name}`")
        } else if let Some(place) = self.known_secret(&tips, &range).await? {
            format!("{place} holds one of the owner's secrets")
        } else if self
            .renames_secret(top, &range, &remotes_tips, sent)
            .await?
        {
            "they give a secret file another name".to_owned()
        } else {
            return Ok(());
        };
        let why = format!(
            "These commits were not pushed, because {found}. Rewrite them without it; a later commit that removes it is not enough."
        );
        self.gateway.task.alert(&why);
        Err(Refusal(why).into())
    }

    async fn send(&self, push: &Push, is_atomic: bool) -> anyhow::Result<(Report, String)> {
        let mut options = Vec::from_iter(is_atomic.then(|| "--atomic".to_owned()));
        let mut refspecs = Vec::new();
        for RefUpdate { name, old, new, .. } in &push.updates {
            let [old, new] = [old, new].map(|id| id.as_deref().unwrap_or_default());
            // What was judged holds only while the ref is where it was.
            options.push(format!("--force-with-lease={name}:{old}"));
            refspecs.push(format!("{new}:{name}"));
        }
        let subject = format!("{} {}", push.url, refspecs.join(" "));
        let (mut entry, started) = (self.gateway.entry(ACTION, &subject), Instant::now());
        let first = entry.clone();
        let begin = move |gateway: &Gateway| gateway.network().0.audit.begin(&first);
        let begun = self.gateway.blocking(begin).await?.map_err(Refusal::from)?;

        let (porcelain, is_success, messages) = match self.mirror.push(options, refspecs).await {
            Ok((porcelain, ended)) if porcelain.contains('\t') => {
                let said = (ended.messages.lines()).filter_map(|line| line.strip_prefix("remote:"));
                let said = Vec::from_iter(said.map(str::trim_start)).join("\n");
                (porcelain, ended.is_success, said)
            }
            Ok((_, ended)) => (String::new(), false, self.mirror.explain(&ended)),
            Err(error) => {
                let why = format!("{error:#} `git fetch` shows whether the push arrived.");
                (String::new(), false, why)
            }
        };
        entry.end(
            if is_success {
                Outcome::Ok
            } else {
                Outcome::Failed
            },
            started,
        );
        entry.set_reason(if is_success { "" } else { &messages });
        self.gateway.network().0.audit.finish(entry, Some(begun));
        let status = |line: &str| {
            let [flag, refspec, summary] = Vec::from_iter(line.splitn(3, '\t'))[..] else {
                return None;
            };
            let why = (flag == "!").then(|| printable(summary, 300));
            Some((refspec.split_once(':')?.1.to_owned(), why))
        };
        Ok((porcelain.lines().filter_map(status).collect(), messages))
    }
}

impl Gateway {
    /// Blocks.
    fn admit_push(&self, push: Push, is_owners_remote: bool) -> Result<(), Refusal> {
        let rules = &self.network().0.policy.current().config.network.push;
        let has_rule = |update: &RefUpdate| {
            let branch = update.branch().filter(|_| !update.destroys);
            branch.is_some_and(|branch| {
                (rules.iter()).any(|rule| rule.covers(branch, &push.url, is_owners_remote))
            })
        };
        if push.updates.iter().all(has_rule) {
            return Ok(());
        }
        let why = format!("The push to {} needs the owner's approval.", push.url);
        let wanted = Reach::Push(push);
        match self.is_approved(&wanted)? {
            true => Ok(()),
            false => Err(self.ask(
                wanted,
                &why,
                "run only the `git push` again, with no new commit,",
            )),
        }
    }
}

fn listed<'a>(all: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    let mut all = all.into_iter();
    let shown = all
        .by_ref()
        .take(MAX_LISTED)
        .map(|line| printable(line, 200));
    let mut lines = Vec::from_iter(shown);
    let more = all.count();
    lines.extend((more > 0).then(|| format!("and {more} more")));
    lines
}
