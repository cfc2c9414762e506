//! A tree in one file: for each entry a line of JSON, and after it a file's bytes.

use std::{
    collections::HashMap,
    fs::File,
    io::{self, BufRead, BufReader, Read, Write},
    path::{Path, PathBuf},
};

use cap_fs_ext::MetadataExt;
use cap_std::fs::Dir;
use serde::{Deserialize, Serialize};

use super::{
    Digest,
    tree::{self, Entry, Spot, TreeHasher},
};
use crate::{
    platform::fs::{self, Attributes, Identity, Kind},
    workspace::Fault,
};

/// Past this many entries, one sync of the file system is quicker than one for each.
const SYNCED_SINGLY: usize = 32;

#[derive(Serialize, Deserialize)]
struct Header {
    depth: usize,
    name: Vec<u8>,
    body: Body,
}

#[derive(Serialize, Deserialize)]
enum Body {
    Folder(Attributes),
    /// `shared` is set if the file has other names, which may be in the tree too.
    File {
        attributes: Attributes,
        length: u64,
        shared: Option<Identity>,
    },
    Link {
        destination: Vec<u8>,
        to_folder: bool,
    },
}

impl Body {
    fn of(entry: &Entry) -> Result<Self, Fault> {
        let (dir, name, metadata) = (entry.dir, entry.name, &entry.metadata);
        Ok(match entry.kind {
            Kind::Folder => Self::Folder(Attributes::of(
                &fs::open_dir_in(dir, name)?.into_std_file(),
            )?),
            Kind::File => Self::File {
                attributes: Attributes::of(&fs::open_file_in(dir, name)?)?,
                length: metadata.len(),
                shared: (metadata.nlink() > 1).then(|| fs::identity(metadata)),
            },
            Kind::Link => Self::Link {
                destination: dir
                    .read_link_contents(name)?
                    .into_os_string()
                    .into_encoded_bytes(),
                to_folder: dir.is_dir(name),
            },
            Kind::Special => return Err(Fault::Special),
        })
    }
}

pub fn pack(top: Spot, out: &mut dyn Write) -> Result<Digest, Fault> {
    let mut hasher = TreeHasher::new();
    tree::visit(top, &mut |entry| {
        let header = Header {
            depth: entry.below.iter().count(),
            name: entry.name.as_encoded_bytes().to_vec(),
            body: Body::of(entry)?,
        };
        serde_json::to_writer(&mut *out, &header).map_err(io::Error::from)?;
        out.write_all(b"\n")?;
        hasher.add(entry, u64::MAX, out).map(drop)
    })?;
    Ok(hasher.finish())
}

/// Builds the tree under a name that does not exist, and puts it on the disk.
pub fn unpack(archive: File, (parent, name): Spot) -> Result<(), Fault> {
    let mut unpacker = Unpacker {
        source: BufReader::with_capacity(128 << 10, archive),
        parent,
        next: None,
        shared: HashMap::new(),
        count: 0,
    };
    unpacker.advance()?;
    let top = unpacker
        .next
        .take()
        .ok_or_else(|| Fault::journal("its copy is empty"))?;
    unpacker.build(top, (parent, name), Path::new(name))?;
    if unpacker.defers_syncs() {
        fs::sync_everything(parent)?;
    }
    Ok(())
}

pub enum Leaf<'a> {
    File(&'a mut dyn Read),
    Link(&'a Path),
}

/// Each file and link, with the path that it would have if the tree were built at `top`.
pub fn for_each_leaf(
    archive: File,
    top: &Path,
    mut each: impl FnMut(&Path, Leaf) -> Result<(), Fault>,
) -> Result<(), Fault> {
    let mut source = BufReader::new(archive);
    let mut below = PathBuf::new();
    while let Some(header) = next_header(&mut source)? {
        if let Some(above) = header.depth.checked_sub(1) {
            let name = fs::name_from_bytes(&header.name);
            below = below.iter().take(above).chain([name]).collect();
        }
        let path: PathBuf = top.iter().chain(&below).collect();
        match header.body {
            Body::Folder(_) => {}
            Body::Link { destination, .. } => {
                each(
                    &path,
                    Leaf::Link(fs::name_from_bytes(&destination).as_ref()),
                )?;
            }
            Body::File { length, .. } => {
                let mut bytes = source.by_ref().take(length);
                each(&path, Leaf::File(&mut bytes))?;
                let unread = bytes.limit();
                source.seek_relative(unread as i64)?;
            }
        }
    }
    Ok(())
}

fn next_header(source: &mut impl BufRead) -> Result<Option<Header>, Fault> {
    let mut line = Vec::new();
    source
        .read_until(b'\n', &mut line)
        .map_err(Fault::journal)?;
    let header = (!line.is_empty()).then(|| serde_json::from_slice(&line));
    header
        .transpose()
        .map_err(|_| Fault::journal("its copy is damaged"))
}

struct Unpacker<'a> {
    source: BufReader<File>,
    parent: &'a Dir,
    next: Option<Header>,
    /// Where each file with several names was first built, from `parent`.
    shared: HashMap<Identity, PathBuf>,
    count: usize,
}

impl Unpacker<'_> {
    fn advance(&mut self) -> Result<(), Fault> {
        self.next = next_header(&mut self.source)?;
        Ok(())
    }

    fn defers_syncs(&self) -> bool {
        fs::CAN_SYNC_EVERYTHING && self.count > SYNCED_SINGLY
    }

    /// An owner or label that this account can't set is no reason to withhold the content.
    fn build(&mut self, header: Header, (dir, name): Spot, path: &Path) -> Result<(), Fault> {
        self.count += 1;
        match header.body {
            Body::Link {
                destination,
                to_folder,
            } => fs::link_in(
                dir,
                name,
                fs::name_from_bytes(&destination).as_ref(),
                to_folder,
            )?,
            Body::File {
                attributes,
                length,
                shared,
            } => self.build_file((dir, name), path, &attributes, length, shared)?,
            Body::Folder(attributes) => {
                return self.build_folder((dir, name), path, &attributes, header.depth);
            }
        }
        self.advance()
    }

    fn build_file(
        &mut self,
        (dir, name): Spot,
        path: &Path,
        attributes: &Attributes,
        length: u64,
        shared: Option<Identity>,
    ) -> io::Result<()> {
        let first = shared.and_then(|identity| self.shared.get(&identity));
        if first.is_some_and(|first| self.parent.hard_link(first, dir, name).is_ok()) {
            return self.source.seek_relative(length as i64);
        }
        let mut file = fs::create_in(dir, name, true)?;
        io::copy(&mut self.source.by_ref().take(length), &mut file)?;
        let _ = attributes.apply(&file);
        self.shared
            .extend(shared.map(|identity| (identity, path.to_owned())));
        if self.defers_syncs() {
            Ok(())
        } else {
            file.sync_all()
        }
    }

    fn build_folder(
        &mut self,
        (dir, name): Spot,
        path: &Path,
        attributes: &Attributes,
        depth: usize,
    ) -> Result<(), Fault> {
        dir.create_dir(name)?;
        let folder = fs::open_dir_in(dir, name)?;
        let handle = folder.try_clone()?.into_std_file();
        // First so that a private folder is never open to others, and again for its time.
        let _ = attributes.apply(&handle);
        self.advance()?;
        while let Some(child) = self.next.take_if(|next| next.depth > depth) {
            let name = fs::name_from_bytes(&child.name).to_owned();
            self.build(child, (&folder, &name), &path.join(&name))?;
        }
        let _ = attributes.apply(&handle);
        if !self.defers_syncs() {
            fs::sync_dir(&folder)?;
        }
        Ok(())
    }
}
