//! Secrets that a name does not give away: those known by content, and hard links to protected files.

use std::{cell::OnceCell, collections::HashMap, fs::File, io, path::Path};

use cap_fs_ext::MetadataExt;
use cap_std::fs::Metadata;

use super::{
    Target, content,
    listing::{first_files, for_each_name},
    protection::Protection,
    rules::{self, Group},
};
use crate::platform::fs::{self, Identity};

/// Enough for a chain of certificates before the key.
const HEAD: u64 = 16 << 10;
const MAX_FILES_OF_A_PLACE: usize = 500;

/// The rule that covers an open file.
pub fn covering(
    protection: &Protection,
    real: &Path,
    file: &File,
    metadata: &Metadata,
    nearby: &Nearby,
) -> io::Result<Option<&'static Group>> {
    let own = by_content(protection, real, file, metadata)?;
    if own.is_some() || rules::is_among_dependencies(real) {
        return Ok(own);
    }
    let linked = protection.of_links_to(real);
    if metadata.nlink() < 2 {
        return Ok(linked);
    }
    let identity = fs::identity(metadata);
    let in_places = protection
        .hard_linked
        .get_or_init(|| linked_files(protection));
    let groups = (in_places.get(&identity).copied().into_iter())
        .chain(linked)
        .chain(nearby.naming(protection, identity));
    Ok(groups
        .filter(|group| !protection.is_lifted(real, group))
        .max_by_key(|group| group.level))
}

/// The rule that would cover an open file at `real` for what it holds.
pub fn by_content(
    protection: &Protection,
    real: &Path,
    file: &File,
    metadata: &Metadata,
) -> io::Result<Option<&'static Group>> {
    if let Some(group) = confirmed(protection, real, file, metadata)? {
        return Ok(Some(group));
    }
    let is_key = !rules::is_among_dependencies(real)
        && protection.guards(&rules::KEYS)
        && !protection.is_lifted(real, &rules::KEYS)
        && content::is_private_key(&head(file, metadata, HEAD)?);
    Ok(is_key.then_some(&rules::KEYS))
}

fn head(file: &File, metadata: &Metadata, max_bytes: u64) -> io::Result<Vec<u8>> {
    let mut head = vec![0; metadata.len().min(max_bytes) as usize];
    let length = fs::peek(file, &mut head)?;
    head.truncate(length);
    Ok(head)
}

/// The rule of an ambiguous name, if the file holds what that name suggests.
fn confirmed(
    protection: &Protection,
    named: &Path,
    file: &File,
    metadata: &Metadata,
) -> io::Result<Option<&'static Group>> {
    let suspected = protection.suspecting_path(named);
    let Some(group) = suspected.filter(|group| !protection.is_lifted(named, group)) else {
        return Ok(None);
    };
    let head = head(file, metadata, content::MAX_JUDGED_BYTES + 1)?;
    Ok(content::confirms(group, named, &head).then_some(group))
}

/// The same for the file at `real`, which the ambiguous name `named` is or leads to.
pub fn confirmed_at(protection: &Protection, named: &Path, real: &Path) -> Option<&'static Group> {
    protection.suspecting_path(named)?;
    let (file, metadata) = Target::new(real).open_file().ok()?;
    confirmed(protection, named, &file, &metadata).ok()?
}

fn linked_files(protection: &Protection) -> HashMap<Identity, &'static Group> {
    let mut linked = HashMap::new();
    let mut places: Vec<_> = protection.places.iter().collect();
    places.sort_by_key(|place| place.level);
    // Build tools hard-link what they install, and /proc has no hard links.
    places.retain(|place| !place.group.is(&rules::PATH) && place.path != Path::new("/proc"));
    for place in places {
        let files = first_files(&place.path, MAX_FILES_OF_A_PLACE);
        let found = files.iter().filter_map(|file| fs::stat(file).ok());
        for file in found.filter(|file| file.nlink() > 1) {
            linked.insert(fs::identity(&file), place.group);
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
            for_each_name(folder, |name, _| {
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
