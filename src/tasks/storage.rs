//! Saves tasks, and reads them back. One that can't be saved is served from memory until it can.

use std::{
    io,
    sync::{Arc, atomic::Ordering::SeqCst},
    time::Duration,
};

use edgeward_common::private;
use rmcp::model::CallToolResult;

use super::{
    Page, RESULT_BYTES, Record, Shared, Task, Tasks, output,
    record::{self, log_path, result_path},
};

const MAX_UNSAVED: usize = 32;
const SAVE_AGAIN_AFTER: Duration = Duration::from_secs(2);

impl Tasks {
    /// Marks what the last instance left running, and removes logs that no row names.
    pub fn recover(&self) -> rusqlite::Result<()> {
        let Shared { store, folder, .. } = &*self.0;
        let records = store.read(record::list)?;
        for open in records.iter().filter(|record| record.ending.is_none()) {
            let log = log_path(folder, &open.id).metadata();
            let bytes = log.map_or(0, |log| log.len());
            // It reads as interrupted either way, so a full disk need not stop the start.
            let _ = store.write_lazily(|db| open.clone().or_interrupted().save(db, bytes));
        }
        for entry in folder.read_dir().into_iter().flatten().flatten() {
            let file = entry.path();
            let owns = |record: &Record| file.file_stem().is_some_and(|id| *id == *record.id);
            if !records.iter().any(owns) {
                let _ = std::fs::remove_file(file);
            }
        }
        Ok(())
    }

    /// Tells whether all of it is on the disk.
    pub(super) async fn save(&self, task: &Arc<Task>) -> bool {
        let (shared, task) = (Arc::clone(&self.0), Arc::clone(task));
        let save = move || {
            let _alone = task.saving.lock();
            let fault = shared.save(&task).err().map(|error| error.to_string());
            let before = std::mem::replace(&mut *task.unsaved.lock(), fault.clone());
            if let (Some(fault), None) = (&fault, before) {
                tracing::error!("can't save {} yet: {fault}", task.id);
            }
            fault.is_none()
        };
        tokio::task::spawn_blocking(save).await.unwrap_or(false)
    }

    /// Keeps a task that has ended in memory.
    pub(super) fn hold(&self, task: &Arc<Task>) {
        let mut unsaved = self.0.unsaved.lock();
        // Without the task, its open row would tell of a stop that never was.
        let dispensable = |task: &Arc<Task>| !task.row_is_open.load(SeqCst);
        if unsaved.len() >= MAX_UNSAVED
            && let Some(oldest) = unsaved.iter().position(dispensable)
        {
            unsaved.remove(oldest);
        }
        unsaved.push(Arc::clone(task));
    }

    /// Runs for as long as the instance does.
    pub async fn retry_saves(self) {
        loop {
            tokio::time::sleep(SAVE_AGAIN_AFTER).await;
            self.save_held().await;
        }
    }

    pub(super) async fn save_held(&self) {
        let unsaved = self.0.unsaved.lock().clone();
        for task in unsaved {
            if self.save(&task).await {
                self.0.unsaved.lock().retain(|other| other.id != task.id);
            }
        }
    }

    /// The running ones first, then the newest.
    fn in_memory(&self) -> Vec<Arc<Task>> {
        let mut tasks = self.running();
        for task in self.0.unsaved.lock().iter().rev() {
            if tasks.iter().all(|other| other.id != task.id) {
                tasks.push(Arc::clone(task));
            }
        }
        tasks
    }

    fn held(&self, id: &str) -> Option<Arc<Task>> {
        self.in_memory().into_iter().find(|task| task.id == id)
    }

    /// Blocks.
    pub fn find(&self, id: &str) -> rusqlite::Result<Option<Record>> {
        if let Some(task) = self.held(id) {
            return Ok(Some(as_it_stands(&task)));
        }
        let saved = self.0.store.read(|db| record::find(db, id))?;
        Ok(saved.map(Record::or_interrupted))
    }

    /// The running ones first, then the newest. Blocks.
    pub fn list(&self) -> rusqlite::Result<Vec<Record>> {
        let held = self.in_memory();
        let mut records: Vec<Record> = held.iter().map(|task| as_it_stands(task)).collect();
        for saved in self.0.store.read(record::list)? {
            match saved.ending {
                _ if held.iter().any(|task| task.id == saved.id) => {}
                Some(_) => records.push(saved),
                // It may have started just now.
                None => records.extend(self.find(&saved.id)?),
            }
        }
        Ok(records)
    }

    /// None if the cursor lies past the end. Blocks.
    pub fn page(&self, id: &str, cursor: u64) -> io::Result<Option<Page>> {
        let Some(task) = self.held(id) else {
            return output::saved_page(&log_path(&self.0.folder, id), cursor);
        };
        // Whoever has read a part may come back for the rest.
        task.kept.store(true, SeqCst);
        task.output().page(cursor)
    }

    /// The last page of the output. Blocks.
    pub fn last_page(&self, id: &str) -> io::Result<Option<Page>> {
        let length = self.page(id, 0)?.map_or(0, |first| first.next + first.left);
        self.page(id, length.saturating_sub(RESULT_BYTES as u64 / 4))
    }

    /// What [`Task::set_result`] was given. Blocks.
    pub fn result(&self, id: &str) -> Option<CallToolResult> {
        match self.held(id) {
            Some(task) => serde_json::from_slice(task.result.get()?),
            None => serde_json::from_slice(&std::fs::read(result_path(&self.0.folder, id)).ok()?),
        }
        .ok()
    }
}

fn as_it_stands(task: &Task) -> Record {
    let mut record = task.record();
    // An end is told only once it is known whether it could be saved.
    if !*task.done.borrow() {
        (record.ended, record.ending) = (None, None);
    }
    if let Some(fault) = &*task.unsaved.lock() {
        record.note(format!(
            "This task is not saved yet ({fault}), so a restart would lose its output. Ask the owner to run `edgeward doctor`."
        ));
    }
    record
}

impl Shared {
    /// The row is written even if the files can't be, so that the outcome survives.
    fn save(&self, task: &Task) -> anyhow::Result<()> {
        let (mut record, result) = (task.record(), task.result.get());
        let logged = task.output().save();
        let files = logged.and_then(|()| {
            let path = result_path(&self.folder, &task.id);
            result.map_or(Ok(()), |json| private::replace(&path, json))
        });
        if let Err(fault) = &files {
            record.note(format!("Some output could not be saved: {fault}."));
        }
        let bytes = task.output().end() + result.map_or(0, |json| json.len() as u64);
        let dropped = self
            .store
            .write(|db| record.save(db, bytes).and_then(|()| record::prune(db)))?;
        task.row_is_open.store(record.ending.is_none(), SeqCst);
        for id in dropped {
            let _ = std::fs::remove_file(log_path(&self.folder, &id));
            let _ = std::fs::remove_file(result_path(&self.folder, &id));
        }
        Ok(files?)
    }
}
