//! Writes a spreadsheet's rows as `7 | one | two`, and numbers as their cells show them.

use std::{
    collections::HashMap,
    io::{self, Write},
};

use ssfmt::{DateSystem, FormatOptions, NumberFormat};

use super::prose::in_one_line;

pub const MAX_COLUMNS: u32 = 16_384;
/// After more empty cells than this, the next is named by its column.
const MAX_GAP: u32 = 30;

/// Takes cells in order, and keeps none, so that one far cell costs nothing.
pub struct Sheet<'a> {
    out: &'a mut dyn Write,
    /// Of the last cell written, from 0.
    last: Option<(u32, u32)>,
}

impl<'a> Sheet<'a> {
    pub fn new(out: &'a mut dyn Write) -> Self {
        Self { out, last: None }
    }

    pub fn start(&mut self, name: &str, is_hidden: bool) -> io::Result<()> {
        self.end_row()?;
        let remark = if is_hidden { " (hidden)" } else { "" };
        writeln!(self.out, "--- Sheet {}{remark} ---", in_one_line(name))
    }

    pub fn cell(&mut self, row: u32, column: u32, text: &str) -> io::Result<()> {
        if text.trim().is_empty() {
            return Ok(());
        }
        let gap = match self.last {
            Some((same, before)) if same == row && before < column => column - before - 1,
            _ => {
                self.end_row()?;
                write!(self.out, "{}", u64::from(row) + 1)?;
                column
            }
        };
        self.last = Some((row, column));
        let text = in_one_line(text.trim());
        if gap > MAX_GAP {
            return write!(self.out, " | (column {}) {text}", letters(column));
        }
        write!(self.out, "{} | {text}", " |".repeat(gap as usize))
    }

    pub fn end_row(&mut self) -> io::Result<()> {
        self.last.take().map_or(Ok(()), |_| writeln!(self.out))
    }
}

fn letters(column: u32) -> String {
    let before = (column / 26).checked_sub(1).map(letters);
    format!(
        "{}{}",
        before.unwrap_or_default(),
        char::from(b'A' + (column % 26) as u8)
    )
}

/// A workbook's number formats.
#[derive(Default)]
pub struct Formats {
    /// The workbook's own, by id.
    pub codes: HashMap<u32, String>,
    /// The id that each cell style has.
    pub styles: Vec<u32>,
    options: FormatOptions,
    /// With whether it shows thousands or millions.
    parsed: HashMap<u32, Option<(NumberFormat, bool)>>,
}

impl Formats {
    pub fn count_days_from_1904(&mut self) {
        self.options.date_system = DateSystem::Date1904;
    }

    pub fn show(&mut self, number: f64, style: usize) -> String {
        let id = self.styles.get(style).copied().unwrap_or(0);
        let format = self.parsed.entry(id).or_insert_with(|| {
            let code = self.codes.get(&id).map(String::as_str).or(built_in(id))?;
            let is_general = code == "@" || code.eq_ignore_ascii_case("general");
            let is_scaled = (code.split(',').skip(1)).any(|next| !next.starts_with(['0', '#']));
            let format = NumberFormat::parse(code).ok().filter(|_| !is_general)?;
            Some((format, is_scaled))
        });
        let shown = format.as_ref().and_then(|(format, is_scaled)| {
            // A spreadsheet rounds 1.005 up, though it is a little less in binary. And ssfmt rounds
            // a whole number down when it scales it.
            let is_rounded = (number.fract() != 0.0 || *is_scaled) && number.abs() < 1e12;
            let nudge = if is_rounded { 2.0 * f64::EPSILON } else { 0.0 };
            format
                .try_format(number * (1.0 + nudge), &self.options)
                .ok()
        });
        // As for a date before 1900.
        let shown = shown.filter(|shown| !shown.is_empty() || number == 0.0);
        shown.unwrap_or_else(|| {
            // Spreadsheets keep 15 digits, and show as many as the column has room for.
            let rounded = format!("{number:.14e}").parse().unwrap_or(number);
            match rounded.abs() {
                0.0 | 1e-9..1e21 => rounded.to_string(),
                _ => format!("{rounded:E}"),
            }
        })
    }
}

/// The short dates follow the language of whoever opens the file, so they get the unambiguous form.
fn built_in(id: u32) -> Option<&'static str> {
    match id {
        14 | 27..=31 | 36 | 50..=58 => Some("yyyy-mm-dd"),
        22 => Some("yyyy-mm-dd hh:mm"),
        32..=35 => Some("hh:mm:ss"),
        5 | 6 | 41 | 42 => Some("#,##0"),
        7 | 8 | 43 | 44 => Some("#,##0.00"),
        47 => Some("mm:ss.0"),
        _ => ssfmt::format_code_from_id(id),
    }
}
