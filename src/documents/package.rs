//! A zip of XML parts, which is what Office and OpenDocument files are.

use std::{
    borrow::Cow,
    collections::HashMap,
    fs::File,
    io::{BufReader, Read, Write},
    str::FromStr,
};

use encoding_rs_io::DecodeReaderBytesBuilder;
use quick_xml::{
    Reader, XmlVersion,
    escape::resolve_predefined_entity,
    events::{BytesStart, Event},
};
use zip::ZipArchive;

use super::{Fault, MAX_UNPACKED_BYTES, Result};

pub const LEFT_OUT: &str = "[Its pictures, charts and embedded files are left out.]";

pub struct Package {
    pub zip: ZipArchive<BufReader<File>>,
    /// The index of each part, by its [`key`].
    parts: HashMap<String, usize>,
    /// How many more bytes may be unpacked.
    room: u64,
}

/// Names come without their prefix. An empty element opens and closes like any other.
pub enum Node<'a> {
    Open(&'a str, Attributes<'a>),
    Close(&'a str),
    Text(&'a str),
}

#[derive(Clone, Copy)]
pub struct Attributes<'a>(&'a BytesStart<'a>);

impl<'a> Attributes<'a> {
    pub fn get(self, name: &str) -> Option<Cow<'a, str>> {
        self.find(|key| key.rsplit(':').next() == Some(name))
    }

    pub fn parse<T: FromStr>(self, name: &str) -> Option<T> {
        self.get(name)?.trim().parse().ok()
    }

    /// The id of a [`Relation`]. The element may have an `id` of its own too.
    pub fn relation(self) -> Option<Cow<'a, str>> {
        self.find(|key| key.ends_with(":id"))
    }

    fn find(self, fits: impl Fn(&str) -> bool) -> Option<Cow<'a, str>> {
        let mut all = self.0.attributes();
        let found = (all.with_checks(false).flatten()).find(|attribute| fits(attribute.key.0))?;
        found.normalized_value(XmlVersion::Implicit1_0).ok()
    }
}

/// One part's link to another.
pub struct Relation {
    pub id: String,
    /// The last word of its type, such as `footnotes`.
    pub kind: String,
    pub part: String,
}

impl Package {
    pub fn open(source: BufReader<File>) -> Result<Self> {
        let zip = ZipArchive::new(source)?;
        let part = |index| Some((key(&zip.by_index_data(index).ok()?.name().ok()?), index));
        Ok(Self {
            parts: (0..zip.len()).filter_map(part).collect(),
            zip,
            room: MAX_UNPACKED_BYTES,
        })
    }

    pub fn has(&self, part: &str) -> bool {
        self.parts.contains_key(&key(part))
    }

    /// Of an Office file.
    pub fn main_part(&mut self) -> Option<String> {
        let relations = self.relations("").ok()?;
        let main = relations.into_iter().find(|to| to.kind == "officeDocument");
        main.map(|main| main.part)
    }

    /// Those that lead to a part that is there.
    pub fn relations(&mut self, part: &str) -> Result<Vec<Relation>> {
        let (folder, name) = part.split_at(part.rfind('/').map_or(0, |slash| slash + 1));
        let (list, mut relations) = (format!("{folder}_rels/{name}.rels"), Vec::new());
        if self.has(&list) {
            self.walk(&list, &[], |node| {
                if let Node::Open("Relationship", attributes) = node {
                    let get = |name| attributes.get(name).unwrap_or_default();
                    relations.push(Relation {
                        id: get("Id").into_owned(),
                        kind: get("Type").rsplit('/').take(1).collect(),
                        part: joined(folder, &get("Target")),
                    });
                }
                Ok(())
            })?;
        }
        relations.retain(|relation| self.has(&relation.part));
        Ok(relations)
    }

    /// Goes through a part, but for the elements named in `skipped` and all that they hold.
    pub fn walk(
        &mut self,
        part: &str,
        skipped: &[&str],
        mut each: impl FnMut(Node) -> Result<()>,
    ) -> Result<()> {
        let index = self.parts.get(&key(part)).ok_or(Fault::Damaged)?;
        let entry = self.zip.by_index(*index)?;
        let size = entry.size();
        self.room = self.room.checked_sub(size).ok_or(Fault::UnpacksTooLarge)?;
        // A part that is longer than it says ends in the middle, and so counts as damaged.
        let text = DecodeReaderBytesBuilder::new()
            .utf8_passthru(true)
            .strip_bom(true)
            .build(entry.take(size + 1));
        let mut reader = Reader::from_reader(BufReader::with_capacity(64 << 10, text));
        reader.config_mut().expand_empty_elements = true;
        let (mut buffer, mut spare, mut depth) = (Vec::new(), Vec::new(), 0);
        loop {
            buffer.clear();
            match reader.read_event_into(&mut buffer)? {
                Event::Start(start) if skipped.contains(&start.local_name().as_ref()) => {
                    reader.read_to_end_into(start.name(), &mut spare)?;
                }
                Event::Start(start) => {
                    depth += 1;
                    each(Node::Open(start.local_name().as_ref(), Attributes(&start)))?;
                }
                Event::End(end) => {
                    depth -= 1;
                    each(Node::Close(end.local_name().as_ref()))?;
                }
                Event::Text(text) => each(Node::Text(&text.xml10_content()))?,
                Event::CData(text) => each(Node::Text(&text))?,
                Event::GeneralRef(name) => match name.resolve_char_ref()? {
                    Some(c) => each(Node::Text(c.encode_utf8(&mut [0; 4])))?,
                    None => each(Node::Text(
                        resolve_predefined_entity(&name).ok_or(Fault::Damaged)?,
                    ))?,
                },
                Event::Eof if depth == 0 => return Ok(()),
                Event::Eof => return Err(Fault::Damaged),
                _ => {}
            }
        }
    }
}

/// Office takes a part's name in any case, and with the backslashes of old .NET programs.
fn key(part: &str) -> String {
    part.replace('\\', "/").to_ascii_lowercase()
}

/// Says so if a part shows more than its text, or a pasted scan would pass for an empty page.
pub fn note_left_out(relations: &[Relation], out: &mut dyn Write) -> Result<()> {
    const UNREAD: [&str; 6] = [
        "image",
        "chart",
        "drawing",
        "oleObject",
        "package",
        "aFChunk",
    ];
    if relations.iter().any(|to| UNREAD.contains(&&*to.kind)) {
        writeln!(out, "{LEFT_OUT}")?;
    }
    Ok(())
}

/// The parts that relations of one kind lead to.
pub fn parts<'a>(relations: &'a [Relation], kind: &'a str) -> impl Iterator<Item = &'a str> {
    let fitting = relations.iter().filter(move |to| to.kind == kind);
    fitting.map(|to| to.part.as_str())
}

fn joined(folder: &str, target: &str) -> String {
    let base = if target.starts_with('/') { "" } else { folder };
    let mut names = Vec::new();
    for name in base.split('/').chain(target.split('/')) {
        match name {
            "" | "." => {}
            ".." => drop(names.pop()),
            _ => names.push(name),
        }
    }
    names.join("/")
}
