//! Keeps docs/troubleshooting.md in step with the codes.

use edgeward_common::finding::{Code, Severity};
use strum::IntoEnumIterator;

#[test]
fn every_code_has_a_row_and_every_row_a_code() {
    let page = include_str!("../../../docs/troubleshooting.md");
    let (_, tables) = page.split_once("## Codes").unwrap();
    let rows = tables.lines().filter(|line| line.starts_with("| `"));
    let mut rows: Vec<_> = rows.filter_map(|row| row.split('|').nth(1)).collect();
    for code in Code::iter() {
        let cell = match code.severity() {
            Severity::Error => format!(" `{code}` "),
            Severity::Warning => format!(" `{code}` (w) "),
            Severity::Info => format!(" `{code}` (i) "),
        };
        let row = rows.iter().position(|row| *row == cell);
        rows.remove(row.unwrap_or_else(|| panic!("no row for{cell}")));
    }
    assert_eq!(rows, [""; 0], "rows with no code");
}
