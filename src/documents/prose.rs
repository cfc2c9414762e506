//! Writes paragraphs as lines, and a table's rows as `| one | two |`.

use std::io::{self, Write};

pub struct Prose<'a> {
    out: &'a mut dyn Write,
    paragraph: String,
    /// Such as `# ` or `1. `. It goes before the next paragraph that has text.
    pub label: String,
    /// The cells of each open row, the innermost table last.
    rows: Vec<Vec<String>>,
}

impl<'a> Prose<'a> {
    pub fn new(out: &'a mut dyn Write) -> Self {
        Self {
            out,
            paragraph: String::new(),
            label: String::new(),
            rows: Vec::new(),
        }
    }

    pub fn push(&mut self, text: &str) {
        self.paragraph.push_str(text);
    }

    pub fn end_paragraph(&mut self) -> io::Result<()> {
        let text = std::mem::take(&mut self.paragraph);
        if text.trim().is_empty() {
            return Ok(());
        }
        let label = std::mem::take(&mut self.label);
        self.add_line(&(label + text.trim_end()))
    }

    pub fn heading(&mut self, title: std::fmt::Arguments) -> io::Result<()> {
        writeln!(self.out, "--- {title} ---")
    }

    pub fn start_row(&mut self) {
        self.rows.push(Vec::new());
    }

    pub fn start_cell(&mut self) {
        if let Some(row) = self.rows.last_mut() {
            row.push(String::new());
        }
    }

    pub fn end_row(&mut self) -> io::Result<()> {
        let cells = self.rows.pop().unwrap_or_default();
        let cells: Vec<_> = cells.iter().map(|cell| in_one_line(cell)).collect();
        self.add_line(&format!("| {} |", cells.join(" | ")))
    }

    fn add_line(&mut self, line: &str) -> io::Result<()> {
        let Some(cell) = self.rows.last_mut().and_then(|row| row.last_mut()) else {
            return writeln!(self.out, "{line}");
        };
        cell.extend((!cell.is_empty()).then_some('\n'));
        cell.push_str(line);
        Ok(())
    }
}

/// A cell's text, as Markdown would have it.
pub fn in_one_line(cell: &str) -> String {
    cell.replace('|', "\\|")
        .replace('\r', "")
        .replace('\n', "<br>")
}
