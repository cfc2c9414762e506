//! The marks before Word's headings and list items. The file has only the rules for "4.2 (a)",
//! yet that is how people name a clause.

use std::collections::HashMap;

use crate::documents::{
    Result,
    package::{Attributes, Node, Package, Relation, parts},
};

const LEVELS: usize = 9;

/// What a paragraph, or its style, says about its mark.
#[derive(Clone, Default)]
pub struct Paragraph {
    style: Option<String>,
    heading: Option<usize>,
    list: Option<u32>,
    level: Option<usize>,
}

impl Paragraph {
    pub fn note(&mut self, element: &str, attributes: Attributes) {
        match element {
            "pStyle" | "basedOn" => self.style = attributes.parse("val"),
            "numId" => self.list = attributes.parse("val"),
            "ilvl" => self.level = attributes.parse("val"),
            _ => {}
        }
    }
}

#[derive(Clone, Default)]
struct Level {
    format: String,
    /// Such as `%1.%2`.
    pattern: String,
    start: u32,
    current: Option<u32>,
}

#[derive(Default)]
struct List {
    definition: u32,
    /// The levels that start afresh, and at which number, when this list is first used.
    restarts: Vec<(usize, u32)>,
}

#[derive(Default)]
pub struct Numbering {
    styles: HashMap<String, Paragraph>,
    lists: HashMap<u32, List>,
    /// Lists with the same definition count on from each other.
    definitions: HashMap<u32, [Level; LEVELS]>,
}

impl Numbering {
    pub fn read(package: &mut Package, relations: &[Relation]) -> Result<Self> {
        let mut numbering = Self::default();
        for part in parts(relations, "styles") {
            numbering.read_styles(package, part)?;
        }
        for part in parts(relations, "numbering") {
            numbering.read_lists(package, part)?;
        }
        Ok(numbering)
    }

    fn read_styles(&mut self, package: &mut Package, part: &str) -> Result<()> {
        let (mut id, mut style) = (String::new(), Paragraph::default());
        package.walk(part, &["latentStyles"], |node| {
            match node {
                Node::Open("style", attributes) => {
                    id = attributes.parse("styleId").unwrap_or_default();
                    style = Paragraph::default();
                }
                // The id is translated, and the name is not.
                Node::Open("name", attributes) => {
                    let name = attributes.get("val").unwrap_or_default().to_lowercase();
                    let depth = name.strip_prefix("heading ");
                    style.heading = depth.and_then(|depth| depth.parse().ok());
                }
                Node::Open(name, attributes) => style.note(name, attributes),
                Node::Close("style") => drop(self.styles.insert(id.clone(), style.clone())),
                _ => {}
            }
            Ok(())
        })
    }

    fn read_lists(&mut self, package: &mut Package, part: &str) -> Result<()> {
        let (mut definition, mut list, mut depth) = (None, 0, 0);
        package.walk(part, &["Choice"], |node| {
            let Node::Open(name, attributes) = node else {
                return Ok(());
            };
            let number = attributes.parse("val").unwrap_or(0);
            match (name, definition) {
                ("abstractNum", _) => definition = attributes.parse("abstractNumId"),
                ("num", _) => (definition, list) = (None, attributes.parse("numId").unwrap_or(0)),
                ("lvl" | "lvlOverride", _) => {
                    depth = attributes.parse("ilvl").unwrap_or(0).min(LEVELS - 1);
                }
                ("abstractNumId", _) => self.lists.entry(list).or_default().definition = number,
                ("startOverride", _) => {
                    let list = self.lists.entry(list).or_default();
                    list.restarts.push((depth, number));
                }
                (_, Some(definition)) => {
                    let level = &mut self.definitions.entry(definition).or_default()[depth];
                    match name {
                        "start" => level.start = number,
                        "numFmt" => level.format = attributes.parse("val").unwrap_or_default(),
                        "lvlText" => level.pattern = attributes.parse("val").unwrap_or_default(),
                        _ => {}
                    }
                }
                _ => {}
            }
            Ok(())
        })
    }

    /// Counts the paragraph too.
    pub fn label(&mut self, mut paragraph: Paragraph) -> String {
        let style_of = |paragraph: &Paragraph| self.styles.get(paragraph.style.as_ref()?);
        let styles = std::iter::successors(style_of(&paragraph), |style| style_of(style));
        // Styles may be based on each other in a circle.
        for style in styles.take(10) {
            paragraph.heading = paragraph.heading.or(style.heading);
            paragraph.list = paragraph.list.or(style.list);
            paragraph.level = paragraph.level.or(style.level);
        }
        let hashes = paragraph.heading.map(|depth| "#".repeat(depth.min(LEVELS)));
        let depth = paragraph.level.unwrap_or(0).min(LEVELS - 1);
        let mark = paragraph.list.and_then(|list| self.next_mark(list, depth));
        let indent = if hashes.is_some() || mark.is_none() {
            0
        } else {
            depth
        };
        let words = hashes.into_iter().chain(mark).map(|word| word + " ");
        "  ".repeat(indent) + &words.collect::<String>()
    }

    fn next_mark(&mut self, list: u32, depth: usize) -> Option<String> {
        let list = self.lists.get_mut(&list)?;
        let levels = self.definitions.get_mut(&list.definition)?;
        for (depth, start) in list.restarts.drain(..) {
            (levels[depth].start, levels[depth].current) = (start, None);
        }
        let level = &mut levels[depth];
        level.current = Some(level.current.map_or(level.start, |n| n.saturating_add(1)));
        for deeper in &mut levels[depth + 1..] {
            deeper.current = None;
        }
        if levels[depth].format == "bullet" {
            return Some("-".to_owned());
        }
        let mut mark = levels[depth].pattern.clone();
        for (index, level) in levels.iter().enumerate() {
            let number = spelled(level.current.unwrap_or(level.start), &level.format);
            mark = mark.replace(&format!("%{}", index + 1), &number);
        }
        Some(mark).filter(|mark| !mark.is_empty())
    }
}

fn spelled(number: u32, format: &str) -> String {
    let text = match format {
        "none" => String::new(),
        "decimalZero" => format!("{number:02}"),
        _ if !(1..4000).contains(&number) => number.to_string(),
        "lowerLetter" | "upperLetter" => {
            let letter = char::from(b'a' + ((number - 1) % 26) as u8);
            letter.to_string().repeat((number as usize).div_ceil(26))
        }
        "lowerRoman" | "upperRoman" => roman(number),
        _ => number.to_string(),
    };
    if format.starts_with("upper") {
        text.to_uppercase()
    } else {
        text
    }
}

fn roman(mut number: u32) -> String {
    let values = [1000, 900, 500, 400, 100, 90, 50, 40, 10, 9, 5, 4, 1];
    let letters = "m cm d cd c xc l xl x ix v iv i".split(' ');
    let part = |(value, letters): (u32, &str)| {
        let count = number / value;
        number %= value;
        letters.repeat(count as usize)
    };
    values.into_iter().zip(letters).map(part).collect()
}
