//! docx, with its changes accepted. Slides hold their text in the same elements.

mod numbering;

use std::io::Write;

use numbering::{Numbering, Paragraph};

use super::{
    Result,
    package::{Node, Package, note_left_out, parts},
    prose::Prose,
};

/// Deleted text, a second form of a drawing, former formatting, and tab stops.
const SKIPPED: [&str; 6] = ["del", "moveFrom", "Fallback", "pPrChange", "tabs", "tabLst"];

pub fn write_text(package: &mut Package, main: &str, out: &mut dyn Write) -> Result<()> {
    let relations = package.relations(main)?;
    let mut numbering = Numbering::read(package, &relations)?;
    write_part(package, main, &mut numbering, out)?;
    note_left_out(&relations, out)?;
    for (kind, title) in [
        ("footnotes", "Footnotes"),
        ("endnotes", "Endnotes"),
        ("comments", "Comments"),
        ("header", "Header"),
        ("footer", "Footer"),
        ("diagramData", "Diagram"),
    ] {
        for part in parts(&relations, kind) {
            write_aside(package, part, title, out)?;
        }
    }
    Ok(())
}

/// Under a heading, unless it has no text.
pub fn write_aside(
    package: &mut Package,
    part: &str,
    title: &str,
    out: &mut dyn Write,
) -> Result<()> {
    let mut text = Vec::new();
    write_plain(package, part, &mut text)?;
    if !text.is_empty() {
        writeln!(out, "--- {title} ---")?;
        out.write_all(&text)?;
    }
    Ok(())
}

pub fn write_plain(package: &mut Package, part: &str, out: &mut dyn Write) -> Result<()> {
    write_part(package, part, &mut Numbering::default(), out)
}

fn write_part(
    package: &mut Package,
    part: &str,
    numbering: &mut Numbering,
    out: &mut dyn Write,
) -> Result<()> {
    let (mut prose, mut paragraph) = (Prose::new(out), Paragraph::default());
    let (mut is_in_text, mut is_slide_number, mut spanned) = (false, false, 0);
    // For the paragraphs of a note or comment.
    let mut owner = String::new();
    package.walk(part, &SKIPPED, |node| {
        match node {
            Node::Text(text) if is_in_text && !is_slide_number => prose.push(text),
            Node::Text(_) => {}
            Node::Open(name, attributes) => {
                let get = |name| attributes.get(name).unwrap_or_default();
                match name {
                    "t" => is_in_text = true,
                    "tab" | "ptab" => prose.push("\t"),
                    "br" | "cr" => prose.push("\n"),
                    "noBreakHyphen" => prose.push("-"),
                    "fld" => is_slide_number = get("type") == "slidenum",
                    // A text box lies inside a paragraph.
                    "p" => {
                        prose.end_paragraph()?;
                        prose.label.clone_from(&owner);
                    }
                    "tr" => prose.start_row(),
                    "tc" => prose.start_cell(),
                    "gridSpan" => spanned = attributes.parse("val").unwrap_or(1_u8),
                    "footnoteReference" => prose.push(&format!("[^{}]", get("id"))),
                    "endnoteReference" => prose.push(&format!("[^e{}]", get("id"))),
                    "commentReference" => prose.push(&format!("[^c{}]", get("id"))),
                    "footnote" => owner = format!("[^{}]:", get("id")),
                    "endnote" => owner = format!("[^e{}]:", get("id")),
                    "comment" => owner = format!("[^c{}]: {}: ", get("id"), get("author")),
                    _ => paragraph.note(name, attributes),
                }
            }
            Node::Close("t") => is_in_text = false,
            Node::Close("fld") => is_slide_number = false,
            Node::Close("pPr") => prose.label += &numbering.label(std::mem::take(&mut paragraph)),
            Node::Close("p") => prose.end_paragraph()?,
            Node::Close("tc") => (1..std::mem::take(&mut spanned)).for_each(|_| prose.start_cell()),
            Node::Close("tr") => prose.end_row()?,
            Node::Close(_) => {}
        }
        Ok(())
    })
}
