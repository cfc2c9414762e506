//! Finds secrets among the commits that would travel.

use std::{
    collections::{BTreeSet, HashSet},
    path::Path,
    sync::Arc,
};

use anyhow::Context;
use edgeward_common::text::printable;

use super::{Session, mirror};
use crate::{exec::network::Gateway, platform::fs, workspace::masking::CONTEXT_BYTES};

/// A longer line is looked at in parts.
const MAX_LINE_BYTES: usize = 1 << 20;

const SUBMODULE: &str = "160000";

impl Session {
    /// Those that the file tools would refuse, were they below `top`. `range` is for `rev-list --stdin`.
    /// Only the objects that `counts` are judged.
    pub(super) async fn secret_files(
        &self,
        top: &Path,
        range: &str,
        mut counts: impl FnMut(&[u8]) -> bool,
    ) -> anyhow::Result<Vec<String>> {
        let layout = Arc::clone(&self.gateway.context.layout);
        let (mut suspects, mut rest) = (Vec::new(), Vec::new());
        let listing = self
            .mirror
            .git("rev-list --objects --ignore-missing --stdin", range)?;
        let sort = |part: &[u8]| {
            rest.extend_from_slice(part);
            let whole = memchr::memrchr(b'\n', &rest).map_or(0, |end| end + 1);
            for line in rest[..whole].split(|byte| *byte == b'\n') {
                let Some(space) = memchr::memchr(b' ', line).filter(|end| counts(&line[..*end]))
                else {
                    continue;
                };
                let name = Path::new(fs::name_from_bytes(&line[space + 1..]));
                let path = top.join(name);
                if layout.is_secret_by_name(&path) || layout.is_ambiguous(&path) {
                    suspects.push(([&line[..space], b"\n"].concat(), name.to_owned()));
                }
            }
            rest.drain(..whole);
            Ok(())
        };
        mirror::run(listing, None, sort).await?.or_fail()?;
        if suspects.is_empty() {
            return Ok(Vec::new());
        }

        let ids = Vec::from_iter(suspects.iter().flat_map(|(id, _)| id).copied());
        let contents = self.mirror.git("cat-file --batch", ids)?;
        let (contents, top) = (mirror::bytes(contents).await?, top.to_owned());
        let judge = move |_: &Gateway| {
            let (mut secret, mut rest) = (BTreeSet::new(), &contents[..]);
            for (_, name) in suspects {
                let (head, after) = rest.split_at(memchr::memchr(b'\n', rest)? + 1);
                let mut fields = str::from_utf8(head).ok()?.split_whitespace().skip(1);
                let (kind, size) = (fields.next()?, fields.next()?.parse::<usize>().ok()?);
                let (content, path) = (after.get(..size)?, top.join(&name));
                rest = after.get(size + 1..)?;
                let version = || Some(vec![String::from_utf8_lossy(content).into_owned()]);
                if kind == "blob" && size > 0 && layout.was_secret(&path, version) {
                    secret.insert(printable(&name.to_string_lossy(), 200));
                }
            }
            Some(Vec::from_iter(secret))
        };
        (self.gateway.blocking(judge).await?).context("git's list of objects is malformed")
    }

    /// A command can name a blob that it can't read, and the mirror would find that in the project.
    /// So a file that was not `sent` must be one that the remote has already, as no secret.
    pub(super) async fn renames_secret(
        &self,
        top: &Path,
        range: &str,
        remotes_tips: &str,
        sent: &str,
    ) -> anyhow::Result<bool> {
        let changes =
            "log --format= --raw --root -c --no-renames --no-abbrev --ignore-missing --stdin";
        let changes = self.mirror.text(changes, range).await?;
        let sent: HashSet<&str> = sent.split_whitespace().collect();
        let no_id = self.mirror.no_id();
        let mut unsent = HashSet::new();
        for (change, _) in changes.lines().filter_map(|line| line.split_once('\t')) {
            // The modes, then as many ids, then a status. Of each, the last is the new one.
            let fields = Vec::from_iter(change.split(' '));
            let (modes, ids) = fields[..fields.len() - 1].split_at((fields.len() - 1) / 2);
            if let (Some(mode), Some(id)) = (modes.last(), ids.last())
                && *mode != SUBMODULE
                && *id != no_id
                && !sent.contains(id)
            {
                unsent.insert(id.as_bytes().to_vec());
            }
        }
        if unsent.is_empty() {
            return Ok(false);
        }
        let secret = self.secret_files(top, remotes_tips, |id| unsent.remove(id));
        Ok(!secret.await?.is_empty() || !unsent.is_empty())
    }

    /// Where these commits add a value from one of the owner's secret files, if they do. What a
    /// file held before does not count, since the remote has that already.
    pub(super) async fn known_secret(
        &self,
        tips: &str,
        range: &str,
    ) -> anyhow::Result<Option<String>> {
        let masker = &self.gateway.caller.masker;
        let (mut commit, mut place) = (String::new(), String::new());
        let (mut found, mut rest) = (None, Vec::new());
        let mut look_at = |line: &[u8]| {
            let text = |bytes| printable(&String::from_utf8_lossy(bytes), 200);
            if let Some(id) = line.strip_prefix(b"commit ") {
                (commit, place) = (text(id.get(..10).unwrap_or(id)), "the message".to_owned());
            } else if let Some(name) = line.strip_prefix(b"+++ b/") {
                place = format!("`{}`", text(name.trim_ascii_end()));
            }
            let is_old = line.starts_with(b"-") || line.starts_with(b"@@");
            if found.is_none() && !is_old && masker.holds_known(line) {
                found = Some(format!("{place} of commit {commit}"));
            }
        };
        let scan = |part: &[u8]| {
            rest.extend_from_slice(part);
            let whole = memchr::memrchr(b'\n', &rest).map_or(0, |end| end + 1);
            rest[..whole]
                .split(|byte| *byte == b'\n')
                .for_each(&mut look_at);
            rest.drain(..whole);
            if rest.len() > MAX_LINE_BYTES {
                look_at(&rest);
                // Its first byte says whether it is old.
                rest.drain(1..rest.len() - CONTEXT_BYTES);
            }
            Ok(())
        };
        let changes = "log --format=raw --root -p --cc -U0 --text --ignore-missing --stdin";
        mirror::run(self.mirror.git(changes, range)?, None, scan)
            .await?
            .or_fail()?;
        let tags = mirror::bytes(self.mirror.git("cat-file --batch", tips)?).await?;
        Ok(found.or_else(|| {
            masker
                .holds_known(&tags)
                .then(|| "a tag's message".to_owned())
        }))
    }
}
