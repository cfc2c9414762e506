//! The owner's brake. It is kept in the store, so that it works while `config.toml` is broken.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use crate::store::Store;

#[derive(Clone)]
pub struct Pause {
    store: Store,
    on: Arc<AtomicBool>,
}

impl Pause {
    pub fn load(store: Store) -> rusqlite::Result<Self> {
        let on = store.read(|db| {
            db.prepare("SELECT 1 FROM switches WHERE name = 'paused'")?
                .exists([])
        })?;
        Ok(Self {
            store,
            on: Arc::new(AtomicBool::new(on)),
        })
    }

    pub fn is_on(&self) -> bool {
        self.on.load(Ordering::SeqCst)
    }

    pub fn set(&self, on: bool) -> rusqlite::Result<()> {
        let sql = if on {
            "INSERT OR IGNORE INTO switches VALUES ('paused')"
        } else {
            "DELETE FROM switches WHERE name = 'paused'"
        };
        // A full disk must not disable the brake.
        self.on.fetch_or(on, Ordering::SeqCst);
        self.store.write(|db| db.execute(sql, []))?;
        self.on.store(on, Ordering::SeqCst);
        Ok(())
    }
}
