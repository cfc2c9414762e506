//! Rebuilds one damaged table from the rows that can still be read.

use std::path::Path;

use rusqlite::{Connection, ErrorCode, TransactionBehavior, params_from_iter, types::Value};

use super::{Store, connect};

/// After this many unreadable ids in a row, the search for the next good row doubles its stride.
const TRIES_FOR_A_STRIDE: u32 = 128;

pub fn is_damage(error: &rusqlite::Error) -> bool {
    matches!(
        error.sqlite_error_code(),
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase)
    )
}

impl Store {
    /// As [`rebuild_if_damaged`], while this process's other writers wait.
    pub fn rebuild_if_damaged(&self, table: &str) -> rusqlite::Result<bool> {
        let _no_other_write = self.0.writer.lock();
        rebuild_if_damaged(&self.0.path, table)
    }
}

/// Whether it was damaged. The table's first column is its `INTEGER PRIMARY KEY`.
pub fn rebuild_if_damaged(file: &Path, table: &str) -> rusqlite::Result<bool> {
    // A transaction that meets damage can write no more, so another connection does the reading.
    let (reader, mut writer) = (connect(file)?, connect(file)?);
    let check = format!("PRAGMA integrity_check({table})");
    match reader.query_row(&check, [], |row| row.get::<_, String>(0)) {
        Ok(verdict) if verdict == "ok" => return Ok(false),
        Err(error) if !is_damage(&error) => return Err(error),
        _ => {}
    }
    let transaction = writer.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let definitions: Vec<String> = transaction
        .prepare("SELECT sql FROM sqlite_schema WHERE tbl_name = ?1 ORDER BY type DESC")?
        .query_map([table], |row| row.get(0))?
        .collect::<Result<_, _>>()?;
    // `DROP TABLE` would walk the damaged pages.
    transaction.execute_batch(&format!(
        "PRAGMA writable_schema = ON;
         DELETE FROM sqlite_schema WHERE tbl_name = '{table}';
         PRAGMA writable_schema = RESET;
         {}",
        definitions.join(";")
    ))?;
    copy_readable(&reader, &transaction, table)?;
    transaction.commit()?;
    drop(reader);
    // The store works without this; it gives back the old table's pages.
    if let Err(error) = writer.execute_batch("VACUUM") {
        tracing::warn!("can't compact the store: {error}");
    }
    Ok(true)
}

fn copy_readable(from: &Connection, into: &Connection, table: &str) -> rusqlite::Result<()> {
    let mut select = from.prepare(&format!("SELECT * FROM {table} WHERE rowid >= ?1"))?;
    let columns = select.column_count();
    let places = vec!["?"; columns].join(", ");
    let mut insert = into.prepare(&format!("INSERT INTO {table} VALUES ({places})"))?;
    let (mut next, mut misses) = (Some(0_i64), 0);
    while let Some(start) = next {
        let mut rows = select.query([start])?;
        loop {
            let row = match rows.next() {
                Ok(Some(row)) => row,
                Ok(None) => return Ok(()),
                Err(error) if is_damage(&error) => break,
                Err(error) => return Err(error),
            };
            let id: i64 = row.get(0)?;
            if Some(id) >= next {
                (next, misses) = (Some(id.saturating_add(1)), 0);
            }
            let values: Result<Vec<Value>, _> = (0..columns).map(|at| row.get(at)).collect();
            // A garbled row has text that is not UTF-8, or breaks a constraint.
            let Ok(values) = values else { continue };
            match insert.execute(params_from_iter(values)) {
                Err(error) if error.sqlite_error_code() != Some(ErrorCode::ConstraintViolation) => {
                    return Err(error);
                }
                _ => {}
            }
        }
        let stride = 2_i64.checked_pow(misses / TRIES_FOR_A_STRIDE);
        next = next.and_then(|id| id.checked_add(stride?));
        misses += 1;
    }
    Ok(())
}
