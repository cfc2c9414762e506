//! odt, odp and ods. A cell of an ods holds its text just as it is shown.

use std::io::Write;

use super::{
    Fault, Result,
    package::{Attributes, LEFT_OUT, Node, Package},
    prose::Prose,
    sheet::{MAX_COLUMNS, Sheet},
};

const CONTENT: &str = "content.xml";
/// Deleted text, and what says nothing to a reader.
const SKIPPED: [&str; 8] = [
    "tracked-changes",
    "automatic-styles",
    "styles",
    "binary-data",
    "page-number",
    "date-string",
    "creator-initials",
    "content-validations",
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Text,
    Spreadsheet,
    Presentation,
}

impl Kind {
    pub fn of(package: &mut Package) -> Option<Self> {
        let entry = package.zip.by_name("mimetype").ok()?;
        let media_type = std::io::read_to_string(std::io::Read::take(entry, 100)).ok()?;
        let kind = media_type.strip_prefix("application/vnd.oasis.opendocument.")?;
        match kind.trim().trim_end_matches("-template") {
            "text" => Some(Self::Text),
            "spreadsheet" => Some(Self::Spreadsheet),
            "presentation" | "graphics" => Some(Self::Presentation),
            _ => None,
        }
    }
}

pub fn write_text(package: &mut Package, kind: Kind, out: &mut dyn Write) -> Result<()> {
    const MANIFEST: &str = "META-INF/manifest.xml";
    if package.has(MANIFEST) {
        package.walk(MANIFEST, &[], |node| match node {
            Node::Open("encryption-data", _) => Err(Fault::Password),
            _ => Ok(()),
        })?;
    }
    if kind == Kind::Spreadsheet {
        return write_sheets(package, out);
    }
    if write_prose(package, CONTENT, out)? {
        writeln!(out, "{LEFT_OUT}")?;
    }
    if kind == Kind::Text && package.has("styles.xml") {
        let mut margins = Vec::new();
        write_prose(package, "styles.xml", &mut margins)?;
        if !margins.is_empty() {
            writeln!(out, "--- Header and footer ---")?;
            out.write_all(&margins)?;
        }
    }
    Ok(())
}

/// The white space that an element stands for.
fn spacing(name: &str, attributes: Attributes) -> String {
    match name {
        "s" => " ".repeat(attributes.parse("c").unwrap_or(1).min(1000)),
        "tab" => "\t".to_owned(),
        "line-break" => "\n".to_owned(),
        _ => String::new(),
    }
}

/// Says whether it has pictures or embedded files.
fn write_prose(package: &mut Package, part: &str, out: &mut dyn Write) -> Result<bool> {
    let (mut prose, mut has_more) = (Prose::new(out), false);
    // How many of each are open. A note stays where it is, in brackets.
    let (mut paragraphs, mut notes, mut lists, mut slides) = (0, 0, 0_usize, 0);
    package.walk(part, &SKIPPED, |node| {
        match node {
            Node::Text(text) if paragraphs > 0 => prose.push(&text.replace('\n', " ")),
            Node::Text(_) => {}
            Node::Open(name @ ("note" | "annotation"), _) => {
                notes += 1;
                prose.push(if name == "note" {
                    " [Note "
                } else {
                    " [Comment: "
                });
            }
            Node::Close("note" | "annotation") => {
                notes -= 1;
                prose.push("]");
            }
            Node::Open("p" | "h", _) if notes > 0 => prose.push(" "),
            Node::Close("creator") if notes > 0 => prose.push(" "),
            Node::Close("p" | "h") if notes > 0 => {}
            Node::Open(name @ ("p" | "h"), attributes) => {
                paragraphs += 1;
                prose.end_paragraph()?;
                if name == "h" {
                    let depth = attributes.parse("outline-level").unwrap_or(1);
                    prose.label = "#".repeat(depth.min(9)) + " ";
                }
            }
            Node::Close("p" | "h") => {
                paragraphs -= 1;
                prose.end_paragraph()?;
                prose.label.clear();
            }
            Node::Open("list", _) => lists += 1,
            Node::Close("list") => lists -= 1,
            Node::Open("list-item", _) if notes == 0 => {
                prose.label = "  ".repeat(lists.clamp(1, 10) - 1) + "- ";
            }
            Node::Open("table-row", _) => prose.start_row(),
            Node::Open("table-cell" | "covered-table-cell", _) => prose.start_cell(),
            Node::Close("table-row") => prose.end_row()?,
            Node::Open("page", _) => {
                slides += 1;
                prose.heading(format_args!("Slide {slides}"))?;
            }
            Node::Open("image" | "object" | "object-ole", _) => has_more = true,
            Node::Open(name, attributes) => prose.push(&spacing(name, attributes)),
            Node::Close(_) => {}
        }
        Ok(())
    })?;
    Ok(has_more)
}

fn write_sheets(package: &mut Package, out: &mut dyn Write) -> Result<()> {
    let mut sheet = Sheet::new(out);
    let (mut row, mut rows, mut column, mut columns) = (0_u32, 1, 0_u32, 1);
    let (mut cells, mut text, mut is_in_paragraph) = (Vec::new(), String::new(), false);
    let skipped = [&SKIPPED[..], &["annotation", "shapes", "frame"]].concat();
    package.walk(CONTENT, &skipped, |node| {
        match node {
            Node::Open("table", attributes) => {
                row = 0;
                sheet.start(&attributes.get("name").unwrap_or_default(), false)?;
            }
            Node::Open("table-row", attributes) => {
                (column, rows) = (0, attributes.parse("number-rows-repeated").unwrap_or(1));
            }
            Node::Open("table-cell" | "covered-table-cell", attributes) => {
                columns = attributes.parse("number-columns-repeated").unwrap_or(1);
                text.clear();
            }
            Node::Open("p", _) => is_in_paragraph = true,
            Node::Text(part) if is_in_paragraph => text.push_str(part),
            Node::Open(name, attributes) => text.push_str(&spacing(name, attributes)),
            Node::Close("p") => {
                is_in_paragraph = false;
                text.push('\n');
            }
            // Empty cells and rows repeat up to the edge of the sheet.
            Node::Close("table-cell" | "covered-table-cell") => {
                let end = column.saturating_add(columns).min(MAX_COLUMNS);
                if !text.trim().is_empty() && column < end {
                    cells.push((column..end, text.clone()));
                }
                column = end;
            }
            Node::Close("table-row") => {
                let end = row.saturating_add(rows);
                for row in (row..end).take_while(|_| !cells.is_empty()) {
                    for (columns, text) in &cells {
                        (columns.clone()).try_for_each(|column| sheet.cell(row, column, text))?;
                    }
                }
                cells.clear();
                row = end;
            }
            _ => {}
        }
        Ok(())
    })?;
    Ok(sheet.end_row()?)
}
