//! The file tools.

mod archives;
#[cfg(unix)]
mod containment;
#[cfg(target_os = "linux")]
mod crashes;
#[cfg(target_os = "linux")]
mod disks;
mod encodings;
mod images;
mod office;
mod pdf;
mod reading;
#[cfg(unix)]
mod repositories;
mod round_trips;
mod searching;
#[cfg(target_os = "linux")]
mod transfer;
mod undoing;
mod writing;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use serde_json::{Value, json};

use crate::support::Answer;

/// What was asked for, without the note that may follow it.
fn body(answer: &Answer) -> &str {
    assert!(!answer.is_error, "{}", answer.text);
    answer.result["content"][0]["text"].as_str().unwrap()
}

fn note(answer: &Answer) -> &str {
    answer.result["content"][1]["text"]
        .as_str()
        .unwrap_or_default()
}

/// The number after `name=` in a note.
fn number_after(name: &str, note: &str) -> Option<u64> {
    let digits: String = note
        .split_once(&format!("{name}="))?
        .1
        .chars()
        .take_while(char::is_ascii_digit)
        .collect();
    digits.parse().ok()
}

fn utf16(text: &str, unit: fn(u16) -> [u8; 2]) -> Vec<u8> {
    "\u{feff}"
        .encode_utf16()
        .chain(text.encode_utf16())
        .flat_map(unit)
        .collect()
}

/// The most memory that a process has had, in MiB.
#[cfg(target_os = "linux")]
fn peak_memory(pid: u32) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:"))
        .unwrap();
    line.trim().trim_end_matches(" kB").parse::<u64>().unwrap() / 1024
}

pub fn edit(path: &str, old: &str, new: &str) -> Value {
    json!({"path": path, "edits": [{"oldText": old, "newText": new}]})
}

pub fn write(path: &str, content: &str, mode: &str) -> Value {
    json!({"path": path, "content": content, "mode": mode})
}

/// The id that the answer to a change starts with.
fn id_of(answer: &str) -> Option<String> {
    answer
        .split_once(':')
        .map(|(id, _)| id.to_owned())
        .filter(|id| id.starts_with("change-"))
}

/// Everything below a folder: each path's type and mode, and its bytes or where it links to.
type Tree = BTreeMap<PathBuf, (String, Vec<u8>)>;

pub fn tree(top: &Path) -> Tree {
    let (mut tree, mut folders) = (Tree::new(), vec![top.to_owned()]);
    while let Some(folder) = folders.pop() {
        for path in folder
            .read_dir()
            .unwrap()
            .map(|entry| entry.unwrap().path())
        {
            let metadata = path.symlink_metadata().unwrap();
            let bytes = match path.read_link() {
                Ok(destination) => destination.into_os_string().into_encoded_bytes(),
                Err(_) if metadata.is_file() => std::fs::read(&path).unwrap(),
                Err(_) => Vec::new(),
            };
            tree.insert(
                path.strip_prefix(top).unwrap().to_owned(),
                (format!("{:?}", metadata.permissions()), bytes),
            );
            folders.extend(metadata.is_dir().then_some(path));
        }
    }
    tree
}

#[cfg(unix)]
fn set_mode(path: &Path, mode: u32) {
    std::fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(mode)).unwrap();
}
