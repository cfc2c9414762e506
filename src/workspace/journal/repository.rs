//! Protected files go along when the whole of their repository is moved, deleted or restored, since
//! none of them changes. A worktree or submodule alone stays: its `.git` points elsewhere.

use std::path::Path;

use super::{
    Author, Writer,
    tree::{Entry, Spot},
};
use crate::{
    platform::fs::{self, Kind},
    workspace::{
        Access, Fault, Level,
        rules::{self, Group},
        secrets,
    },
};

/// The protected files of one tree on its way.
pub(super) struct Carried<'a> {
    writer: &'a Writer<'a>,
    top: Spot<'a>,
    from: &'a Path,
    to: &'a Path,
    has_any: bool,
    pub has_secrets: bool,
}

impl<'a> Carried<'a> {
    pub fn new(writer: &'a Writer<'a>, top: Spot<'a>, from: &'a Path, to: &'a Path) -> Self {
        Self {
            writer,
            top,
            from,
            to,
            has_any: false,
            has_secrets: false,
        }
    }

    /// Overrules the policy's verdict on an entry that may go along.
    pub fn judge(&mut self, entry: &Entry, verdict: Result<(), Fault>) -> Result<(), Fault> {
        let Err(Fault::Protected(group)) = &verdict else {
            return verdict;
        };
        let (dir, name) = self.top;
        let has_git_folder = |folder: &Path| {
            let found = dir.symlink_metadata(Path::new(name).join(folder).join(".git"));
            found.is_ok_and(|found| found.is_dir())
        };
        let is_gits = [&rules::GIT, &rules::GIT_OBJECTS, &rules::HOOKS]
            .iter()
            .any(|own| group.is(own))
            && entry.below.iter().any(|part| part == ".git");
        let is_secret_at = |top| (self.own_rule(entry, top)).is_some_and(|own| own.is(group));
        let stays_secret =
            || group.level == Level::Secret && is_secret_at(self.from) && is_secret_at(self.to);
        if !(entry.below.ancestors().skip(1).any(has_git_folder) && (is_gits || stays_secret())) {
            return verdict;
        }
        self.has_any = true;
        self.has_secrets |= !is_gits;
        Ok(())
    }

    /// Once all entries are judged, and before they are in place.
    pub fn arrive(self) -> Result<(), Fault> {
        match self.writer.author {
            Author::Client { may_carry, .. } if self.has_any => may_carry(self.to),
            _ => Ok(()),
        }
    }

    /// The rule that makes an entry below `top` a secret by its own name or content. A file that is
    /// secret only through a link has none, and nor has that link: they must not be parted.
    fn own_rule(&self, entry: &Entry, top: &Path) -> Option<&'static Group> {
        let protection = self.writer.layout()?.rules(Access::Read);
        let real = entry.path_under(top);
        let named = protection.of_names(&real);
        match entry.kind {
            Kind::Link => {
                let destination = entry.dir.read_link_contents(entry.name).ok()?;
                protection.naming(top, destination.file_name()?).and(named)
            }
            Kind::File if named.is_none() => {
                let file = fs::open_file_in(entry.dir, entry.name).ok()?;
                secrets::by_content(protection, &real, &file, &entry.metadata).ok()?
            }
            _ => named,
        }
    }
}
