//! Secrets that a name does not give away: those known by content, and hard links to protected files.

use std::{cell::OnceCell, collections::HashMap, fs::File, io, path::Path, sync::OnceLock};

use cap_fs_ext::MetadataExt;
use cap_std::fs::Metadata;

use super::{
    Target, content,
    protection::Protection,
    rules::{self, Group},
};
use crate::platform::fs::{self, Identity};

/// Enough for a chain of certificates before the key.
const HEAD: u64 = 16 << 10;
const MAX_FILES_OF_A_PLACE: usize = 500;

pub struct Secrets {
    guards_keys: bool,
    /// Files in the protected places that have a second name. Found when first needed.
    linked: OnceLock<HashMap<Identity, &'static Group>>,
}

impl Secrets {
    pub fn new(lifted: &[String]) -> Self {
        let lifts_keys = |entry: &String| {
            rules::KEYS
                .name
                .is_some_and(|name| entry.eq_ignore_ascii_case(name))
        };
        Self {
            guards_keys: !lifted.iter().any(lifts_keys),
            linked: OnceLock::new(),
        }
    }

    fn is_key(
        &self,
        protection: &Protection,
        real: &Path,
        file: &File,
        metadata: &Metadata,
    ) -> io::Result<bool> {
        if !self.guards_keys || protection.is_lifted(real, &rules::KEYS) {
            return Ok(false);
        }
        let mut head = vec![0; HEAD.min(metadata.len()) as usize];
        let length = fs::peek(file, &mut head)?;
        Ok(content::is_private_key(&head[..length]))
    }

    /// The rule that covers an open file.
    pub fn of(
        &self,
        protection: &Protection,
        real: &Path,
        file: &File,
        metadata: &Metadata,
        nearby: &Nearby,
    ) -> io::Result<Option<&'static Group>> {
        if let Some(group) = confirmed(protection, real, file, metadata)? {
            return Ok(Some(group));
        }
        if rules::is_among_dependencies(real) {
            return Ok(None);
        }
        if self.is_key(protection, real, file, metadata)? {
            return Ok(Some(&rules::KEYS));
        }
        let linked = protection.of_links_to(real);
        if metadata.nlink() < 2 {
            return Ok(linked);
        }
        let identity = fs::identity(metadata);
        let in_a_place = self
            .linked
            .get_or_init(|| linked_files(protection))
            .get(&identity)
            .copied();
        let groups = in_a_place
            .into_iter()
            .chain(linked)
            .chain(nearby.naming(protection, identity));
        Ok(groups
            .filter(|group| !protection.is_lifted(real, group))
            .max_by_key(|group| group.level))
    }
}

/// The rule of an ambiguous name, if the file holds what that name suggests.
fn confirmed(
    protection: &Protection,
    named: &Path,
    file: &File,
    metadata: &Metadata,
) -> io::Result<Option<&'static Group>> {
    let suspected = named.parent().zip(named.file_name());
    let suspected = suspected.and_then(|(folder, name)| protection.suspecting(folder, name));
    let Some(group) = suspected.filter(|group| !protection.is_lifted(named, group)) else {
        return Ok(None);
    };
    let mut head = vec![0; metadata.len().min(content::MAX_JUDGED_BYTES + 1) as usize];
    let length = fs::peek(file, &mut head)?;
    Ok(content::confirms(group, named, &head[..length]).then_some(group))
}

/// The same for the file at `real`, which the ambiguous name `named` is or leads to.
pub fn confirmed_at(protection: &Protection, named: &Path, real: &Path) -> Option<&'static Group> {
    protection.suspecting(named.parent()?, named.file_name()?)?;
    let (file, metadata) = Target::new(real.to_owned()).open_file().ok()?;
    confirmed(protection, named, &file, &metadata).ok()?
}

fn linked_files(protection: &Protection) -> HashMap<Identity, &'static Group> {
    let mut linked = HashMap::new();
    let mut places: Vec<_> = protection.places.iter().collect();
    places.sort_by_key(|place| place.level);
    // Build tools hard-link what they install, and /proc has no hard links.
    places.retain(|place| {
        !std::ptr::eq(place.group, &rules::PATH) && place.path != Path::new("/proc")
    });
    for place in places {
        let mut waiting = std::collections::VecDeque::from([place.path.clone()]);
        for _ in 0..MAX_FILES_OF_A_PLACE {
            let Some(path) = waiting.pop_front() else {
                break;
            };
            match fs::stat(&path) {
                Ok(found) if found.is_dir() && !path.is_symlink() => {
                    let entries = path.read_dir().into_iter().flatten().flatten();
                    waiting.extend(entries.take(MAX_FILES_OF_A_PLACE).map(|entry| entry.path()));
                }
                Ok(found) if found.nlink() > 1 => {
                    linked.insert(fs::identity(&found), place.group);
                }
                _ => {}
            }
        }
    }
    linked
}

/// The files with a protected name beside a path, or in a folder above. Found when first needed.
pub struct Nearby<'a> {
    real: &'a Path,
    files: OnceCell<Vec<(Identity, &'static Group)>>,
}

impl<'a> Nearby<'a> {
    pub fn of(real: &'a Path) -> Self {
        Self {
            real,
            files: OnceCell::new(),
        }
    }

    fn naming(
        &self,
        protection: &Protection,
        identity: Identity,
    ) -> impl Iterator<Item = &'static Group> {
        let files = self.files.get_or_init(|| self.find(protection));
        files
            .iter()
            .filter(move |(file, _)| *file == identity)
            .map(|(_, group)| *group)
    }

    fn find(&self, protection: &Protection) -> Vec<(Identity, &'static Group)> {
        let mut files = Vec::new();
        for folder in self.real.ancestors().skip(1) {
            let Ok(dir) = fs::open_dir(folder) else {
                continue;
            };
            let _ = fs::list(&dir, |name, _| {
                let path = folder.join(name);
                let group = confirmed_at(protection, &path, &path);
                if let Some(group) = group.or_else(|| protection.naming(folder, name))
                    && let Ok(found) = fs::stat(&path)
                {
                    files.push((fs::identity(&found), group));
                }
            });
        }
        files
    }
}
