//! The contents that snapshots and commands' changes name, each stored once under its SHA-256.
//!
//! Small ones are rows of a database, since a project has thousands and a file for each is slow.
//! Large ones are files beside it. Only the holder of the journal's lock writes here.

use std::{
    collections::HashSet,
    fs::File,
    io::{self, Cursor, Read, Seek},
    path::{Path, PathBuf},
    time::Duration,
};

use edgeward_common::private;
use parking_lot::Mutex;
use rusqlite::{Connection, OptionalExtension, params};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::Digest;
use crate::workspace::Fault;

pub const DATABASE: &str = "contents.db";
const LARGE_FOLDER: &str = "contents";
const MAX_ROW_BYTES: u64 = 512 << 10;
/// What a transaction holds is on the disk twice for a moment.
const MAX_UNCOMMITTED_BYTES: u64 = 16 << 20;

const SCHEMA: &str = "
    PRAGMA auto_vacuum = INCREMENTAL;
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    PRAGMA cache_size = -4096;
    PRAGMA journal_size_limit = 1048576;
    PRAGMA wal_autocheckpoint = 256;
    -- `id` is apart from `bytes`, so that a sweep reads little.
    CREATE TABLE IF NOT EXISTS blobs (id BLOB NOT NULL UNIQUE, bytes BLOB) STRICT;
    -- The latest snapshot of each project. The higher the rowid, the later it was taken.
    CREATE TABLE IF NOT EXISTS snapshots (top BLOB NOT NULL UNIQUE, root BLOB NOT NULL, bytes INTEGER NOT NULL) STRICT;
    -- The commands under way.
    CREATE TABLE IF NOT EXISTS recordings (id INTEGER PRIMARY KEY, record BLOB NOT NULL) STRICT;
    -- One row: at most so many bytes are stored and no longer needed.
    CREATE TABLE IF NOT EXISTS unswept (one INTEGER PRIMARY KEY, bytes INTEGER NOT NULL) STRICT;
    INSERT OR IGNORE INTO unswept VALUES (1, 0);";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct BlobId([u8; 32]);

impl BlobId {
    pub fn of(bytes: &[u8]) -> Self {
        let mut id = [0; 32];
        id.copy_from_slice(ring::digest::digest(&ring::digest::SHA256, bytes).as_ref());
        Self(id)
    }

    fn of_stream(source: impl Read) -> io::Result<Self> {
        let mut id = [0; 32];
        hex::decode_to_slice(Digest::of(source)?.to_string(), &mut id).map_err(io::Error::other)?;
        Ok(Self(id))
    }

    /// Enough to tell it in a sweep, where a clash only keeps a blob too many.
    pub fn short(&self) -> u64 {
        self.0.first_chunk().copied().map_or(0, u64::from_le_bytes)
    }
}

pub struct Blobs {
    folder: PathBuf,
    open: Mutex<Option<Open>>,
}

struct Open {
    database: Connection,
    uncommitted: u64,
}

pub fn encode(value: &impl Serialize) -> Result<Vec<u8>, Fault> {
    postcard::to_allocvec(value).map_err(Fault::journal)
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Fault> {
    postcard::from_bytes(bytes).map_err(|_| damaged())
}

fn damaged() -> Fault {
    Fault::journal("its copy is damaged or gone")
}

impl Blobs {
    /// Touches no file.
    pub fn in_folder(folder: PathBuf) -> Self {
        let open = Mutex::default();
        Self { folder, open }
    }

    /// Not until the first command has run.
    pub fn exist(&self) -> bool {
        self.open.lock().is_some() || self.folder.join(DATABASE).exists()
    }

    fn with<T>(&self, work: impl FnOnce(&mut Open) -> rusqlite::Result<T>) -> Result<T, Fault> {
        let mut open = self.open.lock();
        let open = match &mut *open {
            Some(open) => open,
            closed => {
                let file = self.folder.join(DATABASE);
                if !file.exists() {
                    private::open(&file).map_err(Fault::journal)?;
                }
                closed.insert(Open {
                    database: connect(&file).map_err(Fault::journal)?,
                    uncommitted: 0,
                })
            }
        };
        work(open).map_err(Fault::journal)
    }

    pub fn read<T>(
        &self,
        query: impl FnOnce(&Connection) -> rusqlite::Result<T>,
    ) -> Result<T, Fault> {
        self.with(|open| query(&open.database))
    }

    /// Counts only after [`Self::commit`].
    pub fn write<T>(
        &self,
        change: impl FnOnce(&Connection) -> rusqlite::Result<T>,
    ) -> Result<T, Fault> {
        self.with(|open| {
            if open.database.is_autocommit() {
                open.database.execute_batch("BEGIN IMMEDIATE")?;
            }
            change(&open.database)
        })
    }

    /// What was written now survives `kill -9`.
    pub fn commit(&self) -> Result<(), Fault> {
        let mut open = self.open.lock();
        let Some(open) = open.as_mut().filter(|open| !open.database.is_autocommit()) else {
            return Ok(());
        };
        let added = std::mem::take(&mut open.uncommitted) as i64;
        let count = "UPDATE unswept SET bytes = bytes + ?1 WHERE ?1 > 0";
        let committed = (open.database.execute(count, [added]))
            .and_then(|_| open.database.execute_batch("COMMIT"));
        if committed.is_err() {
            let _ = open.database.execute_batch("ROLLBACK");
        }
        committed.map_err(Fault::journal)
    }

    /// And a power cut.
    pub fn sync(&self) -> Result<(), Fault> {
        self.commit()?;
        let log = private::open(&self.folder.join(format!("{DATABASE}-wal")));
        log.and_then(|log| log.sync_data()).map_err(Fault::journal)
    }

    fn large(&self, id: BlobId) -> PathBuf {
        self.folder.join(LARGE_FOLDER).join(hex::encode(id.0))
    }

    fn insert(&self, id: BlobId, bytes: Option<&[u8]>, length: u64) -> Result<(), Fault> {
        let is_new = self.write(|database| {
            let insert = "INSERT OR IGNORE INTO blobs VALUES (?, ?)";
            (database.prepare_cached(insert)?).execute(params![id.0, bytes])
        })? > 0;
        let uncommitted = self.with(|open| {
            open.uncommitted += if is_new { length } else { 0 };
            Ok(open.uncommitted)
        })?;
        if uncommitted > MAX_UNCOMMITTED_BYTES {
            self.commit()?;
        }
        Ok(())
    }

    pub fn put(&self, bytes: &[u8]) -> Result<BlobId, Fault> {
        let id = BlobId::of(bytes);
        self.insert(id, Some(bytes), bytes.len() as u64)?;
        Ok(id)
    }

    /// Takes at most `length` bytes, and gives how many there were.
    pub fn put_file(&self, file: &File, length: u64) -> Result<(BlobId, u64), Fault> {
        if length <= MAX_ROW_BYTES {
            let mut bytes = Vec::with_capacity(length as usize);
            file.take(length).read_to_end(&mut bytes)?;
            return Ok((self.put(&bytes)?, bytes.len() as u64));
        }
        let folder = self.folder.join(LARGE_FOLDER);
        private::create_dir(&folder)?;
        let mut copy = tempfile::NamedTempFile::new_in(&folder)?;
        // Between two files, this shares their blocks where the file system can.
        let length = io::copy(&mut file.take(length), copy.as_file_mut())?;
        copy.rewind()?;
        let id = BlobId::of_stream(copy.as_file())?;
        if !self.large(id).exists() {
            copy.as_file().sync_all()?;
            copy.persist(self.large(id)).map_err(io::Error::from)?;
            private::sync_dir(&folder)?;
        }
        self.insert(id, None, length)?;
        Ok((id, length))
    }

    /// Fails unless the bytes are those that were put in.
    pub fn open(&self, id: BlobId) -> Result<Box<dyn Read>, Fault> {
        if let Some(bytes) = self.row(id)? {
            return Ok(Box::new(Cursor::new(bytes)));
        }
        let mut file = File::open(self.large(id)).map_err(|_| damaged())?;
        if BlobId::of_stream(&file).ok() != Some(id) {
            return Err(damaged());
        }
        file.rewind()?;
        Ok(Box::new(file))
    }

    pub fn get(&self, id: BlobId) -> Result<Vec<u8>, Fault> {
        if let Some(bytes) = self.row(id)? {
            return Ok(bytes);
        }
        let mut bytes = Vec::new();
        self.open(id)?.read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    /// Not if that can't be told.
    pub fn lack(&self, id: BlobId) -> bool {
        let query = "SELECT 1 FROM blobs WHERE id = ?";
        (self.read(|database| database.prepare_cached(query)?.exists([id.0]))).is_ok_and(|has| !has)
    }

    /// `None` for a large one.
    fn row(&self, id: BlobId) -> Result<Option<Vec<u8>>, Fault> {
        let found = self.read(|database| {
            (database.prepare_cached("SELECT bytes FROM blobs WHERE id = ?")?)
                .query_row([id.0], |row| row.get::<_, Option<Vec<u8>>>(0))
                .optional()
        })?;
        let is_sound = |row: &Option<Vec<u8>>| row.as_ref().is_none_or(|it| BlobId::of(it) == id);
        found.filter(is_sound).ok_or_else(damaged)
    }

    /// Notes that so many more bytes may be needless, and gives the sum.
    pub fn release(&self, bytes: u64) -> Result<u64, Fault> {
        if bytes > 0 {
            let count = "UPDATE unswept SET bytes = bytes + ?";
            self.write(|database| database.execute(count, [bytes as i64]))?;
        }
        self.read(|database| {
            (database.prepare_cached("SELECT bytes FROM unswept")?)
                .query_row([], |row| Ok(row.get::<_, i64>(0)? as u64))
        })
    }

    /// Removes all others, and gives the space back.
    pub fn keep_only(&self, needed: &HashSet<u64>) -> Result<(), Fault> {
        self.commit()?;
        self.write(|database| {
            let mut needless = Vec::new();
            let mut all = database.prepare("SELECT rowid, id FROM blobs")?;
            let mut rows = all.query([])?;
            while let Some(row) = rows.next()? {
                if !needed.contains(&BlobId(row.get(1)?).short()) {
                    needless.push(row.get::<_, i64>(0)?);
                }
            }
            let mut delete = database.prepare("DELETE FROM blobs WHERE rowid = ?")?;
            for row in needless {
                delete.execute([row])?;
            }
            database.execute("UPDATE unswept SET bytes = 0", [])?;
            let mut vacuum = database.prepare("PRAGMA incremental_vacuum")?;
            let mut pages = vacuum.query([])?;
            while pages.next()?.is_some() {}
            Ok(())
        })?;
        self.sync()?;
        let files = self.folder.join(LARGE_FOLDER).read_dir();
        for file in files.into_iter().flatten().flatten() {
            let mut id = BlobId([0; 32]);
            let named = hex::decode_to_slice(file.file_name().as_encoded_bytes(), &mut id.0);
            if named.is_err() || !needed.contains(&id.short()) {
                let _ = std::fs::remove_file(file.path());
            }
        }
        self.read(|database| database.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)"))
    }
}

fn connect(file: &Path) -> rusqlite::Result<Connection> {
    let database = Connection::open(file)?;
    database.busy_timeout(Duration::from_secs(10))?;
    database.execute_batch(SCHEMA)?;
    Ok(database)
}

/// For a backup: the database as of one moment, without what holds only on this machine and now.
pub fn copy_database(file: &Path, copy: &Path) -> rusqlite::Result<()> {
    connect(file)?.execute("VACUUM INTO ?", [copy.to_string_lossy()])?;
    let unneeded =
        "UPDATE unswept SET bytes = bytes + (SELECT coalesce(sum(bytes), 0) FROM snapshots);
        DELETE FROM snapshots; DELETE FROM recordings";
    Connection::open(copy)?.execute_batch(unneeded)
}
