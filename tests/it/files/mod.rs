//! The file tools.

mod pdf;
mod reading;
mod searching;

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
