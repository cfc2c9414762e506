//! Reading and editing `config.toml`. An edit keeps the owner's comments and layout.

mod last_good;

use std::{
    io,
    path::{Path, PathBuf},
};

use anyhow::{Context, anyhow};
use edgeward_common::{private, text::printable};
pub use last_good::LAST_GOOD;
use toml_edit::{Array, ArrayOfTables, Decor, DocumentMut, Item, RawString, Table};

use super::Config;
use crate::store::Unwritable;

pub const FILE_NAME: &str = "config.toml";
const HEADING: &str = "# edgeward's settings. Edits apply to a running instance; `edgeward config check` checks them.";

#[derive(Clone, Debug)]
pub struct ConfigFile {
    pub path: PathBuf,
}

impl ConfigFile {
    pub fn in_folder(folder: &Path) -> Self {
        let path = folder.join(FILE_NAME);
        Self { path }
    }

    /// Empty when there has never been a file. One that has lost its contents is an error.
    pub fn text(&self) -> anyhow::Result<String> {
        let bytes = match std::fs::read(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound && !self.path.is_symlink() => {
                Vec::new()
            }
            other => other.with_context(|| format!("can't read {}", self.path.display()))?,
        };
        match encoding_rs::UTF_8.decode(&bytes) {
            (text, _, false) => self.check_whole(&text).map(|()| text.into_owned()),
            _ => Err(anyhow!(
                "{} is not UTF-8; save it again in that encoding",
                self.path.display()
            )),
        }
    }

    /// A fault names the file and the line.
    pub fn parse(&self, text: &str) -> anyhow::Result<Config> {
        toml_edit::de::from_str(text)
            .map_err(|error| self.fault(text, error.span(), error.message()))
    }

    pub fn fault(
        &self,
        text: &str,
        span: Option<std::ops::Range<usize>>,
        message: &str,
    ) -> anyhow::Error {
        let before = span
            .and_then(|span| text.get(..span.start))
            .unwrap_or_default();
        let line = before.matches('\n').count() + 1;
        let message = match message {
            "invalid type: map, expected a sequence" => {
                "expected a list, not a table; a list of tables needs double brackets: [[…]]"
            }
            other => other,
        };
        anyhow!(
            "{}:{line}: {}",
            self.path.display(),
            printable(message, 400)
        )
    }

    /// Applies `change`, and saves the result only if `check` accepts it.
    pub fn edit(
        &self,
        change: impl FnOnce(&mut DocumentMut) -> anyhow::Result<()>,
        check: impl FnOnce(&Config) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        // Two commands at once would otherwise lose one's edit.
        let guard =
            private::open(&self.path.with_extension("lock")).map_err(Unwritable::at(&self.path))?;
        guard.lock()?;
        let before = self.text().context("nothing was changed")?;
        let mut document: DocumentMut = before
            .parse()
            .map_err(|error: toml_edit::TomlError| {
                self.fault(&before, error.span(), error.message())
            })
            .context("nothing was changed; fix the file by hand first")?;
        // In a file of comments alone, they would end up below what is added.
        let heading = document.is_empty().then(|| {
            document = DocumentMut::new();
            before.trim_end()
        });
        change(&mut document)?;
        let mut after = document.to_string();
        if heading.is_some() || after.trim().is_empty() {
            let heading = heading.filter(|text| !text.is_empty()).unwrap_or(HEADING);
            after = format!("{heading}\n\n{}", after.trim_start());
        }
        if before.contains("\r\n") {
            after = after.replace("\r\n", "\n").replace('\n', "\r\n");
        }
        self.parse(&after)
            .and_then(|config| check(&config))
            .context("nothing was changed")?;
        // Beside the old copy, an edit that removes the last lines would look like damage.
        let _ = std::fs::remove_file(self.last_good());
        let saved = private::replace(&through_link(&self.path), after.as_bytes());
        self.keep_as_last_good(if saved.is_ok() { &after } else { &before });
        Ok(saved.map_err(Unwritable::at(&self.path))?)
    }
}

/// People link their settings from a dotfiles folder; the link must stay one.
pub fn through_link(path: &Path) -> PathBuf {
    dunce::canonicalize(path).unwrap_or_else(|_| path.to_owned())
}

/// The table that holds a dotted key, made if it is missing, and the key's last part.
fn parent_of<'a, 'k>(
    document: &'a mut DocumentMut,
    key: &'k str,
) -> anyhow::Result<(&'a mut dyn toml_edit::TableLike, &'k str)> {
    let (parents, leaf) = key.rsplit_once('.').unwrap_or(("", key));
    let mut table: &mut dyn toml_edit::TableLike = document.as_table_mut();
    for name in parents.split('.').filter(|name| !name.is_empty()) {
        let mut implicit = Table::new();
        implicit.set_implicit(true);
        let parent = table.entry(name).or_insert(Item::Table(implicit));
        table = parent
            .as_table_like_mut()
            .with_context(|| format!("`{name}` is not a table"))?;
    }
    Ok((table, leaf))
}

/// Sets a dotted key, or removes it when `value` is none. Comments on the old value stay.
pub fn set(document: &mut DocumentMut, key: &str, value: Option<Item>) -> anyhow::Result<()> {
    let (table, leaf) = parent_of(document, key)?;
    match (table.get_mut(leaf), value) {
        (Some(old), Some(new)) => replace_keeping_comments(old, new),
        (None, Some(new)) => drop(table.insert(leaf, new)),
        (_, None) => {
            let removed = table.remove(leaf);
            if let Some(Item::Table(removed)) = removed {
                keep_comment_above(document, &removed);
            }
        }
    }
    Ok(())
}

pub fn set_in(table: &mut Table, key: &str, value: Item) {
    replace_keeping_comments(table.entry(key).or_insert(Item::None), value);
}

/// The `[[key]]` tables, however the owner wrote them.
pub fn tables<'a>(
    document: &'a mut DocumentMut,
    key: &str,
) -> anyhow::Result<&'a mut ArrayOfTables> {
    let (table, leaf) = parent_of(document, key)?;
    let item = table.entry(leaf).or_insert(Item::None);
    *item = match std::mem::take(item).into_array_of_tables() {
        Ok(tables) => tables.into(),
        Err(other) if other.is_none() || other.as_array().is_some_and(|array| array.is_empty()) => {
            ArrayOfTables::new().into()
        }
        Err(other) => other,
    };
    item.as_array_of_tables_mut()
        .with_context(|| format!("`{key}` is not a list of tables"))
}

/// Whether any was removed.
pub fn remove_tables(
    document: &mut DocumentMut,
    key: &str,
    unwanted: impl Fn(&Table) -> bool,
) -> anyhow::Result<bool> {
    let tables = tables(document, key)?;
    let removed: Vec<Table> = tables
        .iter()
        .filter(|table| unwanted(table))
        .cloned()
        .collect();
    tables.retain(|table| !unwanted(table));
    removed
        .iter()
        .for_each(|table| keep_comment_above(document, table));
    Ok(!removed.is_empty())
}

/// Adds to a list, on a line of its own if the list has several.
pub fn push(list: &mut Array, text: &str) {
    // A comment after an item's comma is stored before the next item, or at the list's end.
    let after_last = list
        .trailing()
        .as_str()
        .unwrap_or_default()
        .trim_end_matches(' ')
        .to_owned();
    if after_last.contains('\n') {
        list.push_formatted(
            toml_edit::Value::from(text).decorated(format!("{after_last}    "), ""),
        );
        list.set_trailing("\n");
    } else {
        list.push(text);
    }
}

/// Removes an item with its own comment, and leaves those of its neighbours where they were.
pub fn remove(list: &mut Array, index: usize) {
    let removed = list.remove(index);
    let before = text_before(removed.decor());
    match list.get_mut(index) {
        Some(next) => next.decor_mut().set_prefix(before),
        None => list.set_trailing(before.trim_end_matches(' ')),
    }
}

fn replace_keeping_comments(old: &mut Item, new: Item) {
    match (old, new) {
        (Item::Value(old), Item::Value(mut new)) => {
            *new.decor_mut() = old.decor().clone();
            *old = new;
        }
        (Item::Table(old), Item::Table(new)) => {
            old.retain(|key, _| new.contains_key(key));
            for (key, value) in new {
                replace_keeping_comments(old.entry(&key).or_insert(Item::None), value);
            }
        }
        (old, new) => *old = new,
    }
}

/// The comment above a table may be about anything, such as the whole file, so it outlives it.
fn keep_comment_above(document: &mut DocumentMut, removed: &Table) {
    let comment = text_before(removed.decor());
    if !comment.trim().is_empty() {
        let trailing = format!(
            "{}{}\n",
            document.trailing().as_str().unwrap_or_default(),
            comment.trim_end()
        );
        document.set_trailing(trailing);
    }
}

fn text_before(decor: &Decor) -> &str {
    decor
        .prefix()
        .and_then(RawString::as_str)
        .unwrap_or_default()
}

/// A value as a `[table]` of its own.
pub fn table_of(value: &impl serde::Serialize) -> anyhow::Result<Table> {
    Ok(toml_edit::ser::to_document(value)?
        .into_table()
        .into_iter()
        .collect())
}
