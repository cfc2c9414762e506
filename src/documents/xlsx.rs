//! xlsx, cell by cell. Libraries for it give values, but not the formats that say what they mean.

use std::{collections::HashMap, io::Write};

use super::{
    Fault, Result,
    package::{Node, Package, note_left_out, parts},
    prose::in_one_line,
    sheet::{Formats, MAX_COLUMNS, Sheet},
};

/// The reading of Japanese text, which the cell does not show.
const PHONETIC: &str = "rPh";

pub fn write_text(package: &mut Package, main: &str, out: &mut dyn Write) -> Result<()> {
    let (mut formats, mut sheets) = (Formats::default(), Vec::new());
    package.walk(main, &["extLst"], |node| {
        match node {
            Node::Open("workbookPr", attributes) => {
                if matches!(attributes.get("date1904").as_deref(), Some("1" | "true")) {
                    formats.count_days_from_1904();
                }
            }
            Node::Open("sheet", attributes) => sheets.push((
                String::from(attributes.get("name").unwrap_or_default()),
                attributes
                    .get("state")
                    .is_some_and(|state| state != "visible"),
                String::from(attributes.relation().unwrap_or_default()),
            )),
            _ => {}
        }
        Ok(())
    })?;
    let relations = package.relations(main)?;
    for part in parts(&relations, "styles") {
        read_formats(package, part, &mut formats)?;
    }
    let strings = parts(&relations, "sharedStrings").next();
    let strings = strings.map_or(Ok(Vec::new()), |part| read_strings(package, part))?;
    let by_id: HashMap<_, _> = relations.iter().map(|to| (&to.id, &to.part)).collect();
    for (name, is_hidden, id) in &sheets {
        let mut sheet = Sheet::new(out);
        sheet.start(name, *is_hidden)?;
        let part = by_id.get(id).ok_or(Fault::Damaged)?;
        write_cells(package, part, &strings, &mut formats, &mut sheet)?;
        sheet.end_row()?;
        let relations = package.relations(part)?;
        for part in parts(&relations, "comments") {
            write_comments(package, part, out)?;
        }
        note_left_out(&relations, out)?;
    }
    Ok(())
}

fn write_comments(package: &mut Package, part: &str, out: &mut dyn Write) -> Result<()> {
    let (mut comment, mut is_in_text) = (String::new(), false);
    package.walk(part, &[PHONETIC], |node| {
        match node {
            Node::Open("comment", attributes) => {
                comment = format!("{}: ", attributes.get("ref").unwrap_or_default());
            }
            Node::Open(name, _) => is_in_text = name == "t",
            Node::Text(text) if is_in_text => comment.push_str(text),
            Node::Close("comment") => {
                writeln!(out, "[Comment on {}]", in_one_line(&unescaped(&comment)))?;
            }
            _ => is_in_text = false,
        }
        Ok(())
    })
}

/// Excel writes a control character as `_x000D_`, and the `_` of such a text as `_x005F_`.
fn unescaped(text: &str) -> String {
    let (mut plain, mut rest) = (String::with_capacity(text.len()), text);
    while let Some((before, after)) = rest.split_once("_x") {
        plain.push_str(before);
        let escape = after.split_at_checked(4).and_then(|(digits, after)| {
            let code = u32::from_str_radix(digits, 16).ok()?;
            Some((char::from_u32(code)?, after.strip_prefix('_')?))
        });
        match escape {
            Some((c, _)) if c.is_control() && !c.is_whitespace() => plain.push(' '),
            Some((c, _)) => plain.push(c),
            None => plain.push_str("_x"),
        }
        rest = escape.map_or(after, |(_, after)| after);
    }
    plain + rest
}

fn read_formats(package: &mut Package, part: &str, formats: &mut Formats) -> Result<()> {
    package.walk(part, &["cellStyleXfs", "dxfs", "extLst"], |node| {
        if let Node::Open(name @ ("numFmt" | "xf"), attributes) = node {
            let id = attributes.parse("numFmtId").unwrap_or(0);
            match attributes.get("formatCode") {
                _ if name == "xf" => formats.styles.push(id),
                code => formats.codes.extend(code.map(|code| (id, code.into()))),
            }
        }
        Ok(())
    })
}

fn read_strings(package: &mut Package, part: &str) -> Result<Vec<String>> {
    let (mut strings, mut string, mut is_in_text) = (Vec::new(), String::new(), false);
    package.walk(part, &[PHONETIC], |node| {
        match node {
            Node::Open(name, _) => is_in_text = name == "t",
            Node::Text(text) if is_in_text => string.push_str(text),
            Node::Close("si") => strings.push(unescaped(&std::mem::take(&mut string))),
            _ => is_in_text = false,
        }
        Ok(())
    })?;
    Ok(strings)
}

#[derive(Default)]
struct Cell {
    kind: String,
    style: usize,
    value: String,
    formula: String,
}

fn write_cells(
    package: &mut Package,
    part: &str,
    strings: &[String],
    formats: &mut Formats,
    sheet: &mut Sheet,
) -> Result<()> {
    // Both count from 1 here, as in the file, which may leave them out.
    let (mut row, mut column, mut cell) = (0_u32, 0_u32, Cell::default());
    let (mut is_in_value, mut is_in_formula) = (false, false);
    package.walk(part, &[PHONETIC, "extLst"], |node| {
        match node {
            Node::Open("row", attributes) => {
                (row, column) = (attributes.parse("r").unwrap_or(row.saturating_add(1)), 0);
            }
            Node::Open("c", attributes) => {
                let named = attributes.get("r").map(|name| column_of(&name));
                column = named.unwrap_or(column + 1).min(MAX_COLUMNS);
                cell = Cell {
                    kind: attributes.parse("t").unwrap_or_default(),
                    style: attributes.parse("s").unwrap_or(0),
                    ..Cell::default()
                };
            }
            Node::Open("v" | "t", _) => is_in_value = true,
            Node::Open("f", _) => is_in_formula = true,
            Node::Text(text) if is_in_value => cell.value.push_str(text),
            Node::Text(text) if is_in_formula => cell.formula.push_str(text),
            Node::Close("c") => {
                let text = std::mem::take(&mut cell).shown(strings, formats)?;
                sheet.cell(row.saturating_sub(1), column.saturating_sub(1), &text)?;
            }
            _ => (is_in_value, is_in_formula) = (false, false),
        }
        Ok(())
    })
}

impl Cell {
    fn shown(self, strings: &[String], formats: &mut Formats) -> Result<String> {
        let value = self.value.trim();
        Ok(match self.kind.as_str() {
            "str" | "inlineStr" | "e" | "d" => unescaped(&self.value),
            // A program wrote the file, and no spreadsheet has worked it out yet.
            _ if value.is_empty() && !self.formula.is_empty() => format!("={}", self.formula),
            _ if value.is_empty() => String::new(),
            "s" => {
                let string = value.parse().ok().and_then(|at: usize| strings.get(at));
                string.ok_or(Fault::Damaged)?.clone()
            }
            "b" if matches!(value, "0" | "false") => "FALSE".to_owned(),
            "b" => "TRUE".to_owned(),
            _ => match value.parse() {
                Ok(number) => formats.show(number, self.style),
                Err(_) => self.value,
            },
        })
    }
}

/// 28 for `AB7`.
fn column_of(cell: &str) -> u32 {
    let letters = cell.bytes().take_while(u8::is_ascii_uppercase).take(3);
    letters.fold(0, |column, letter| {
        column * 26 + u32::from(letter - b'A') + 1
    })
}
