//! pptx: each slide, with its speaker's notes.

use std::{collections::HashMap, io::Write};

use super::{
    Fault, Result,
    package::{Node, Package, note_left_out, parts},
    word,
};

pub fn write_text(package: &mut Package, main: &str, out: &mut dyn Write) -> Result<()> {
    // The parts' names say nothing of the order.
    let mut order = Vec::new();
    package.walk(main, &["extLst"], |node| {
        if let Node::Open("sldId", attributes) = node {
            order.extend(attributes.relation().map(String::from));
        }
        Ok(())
    })?;
    let relations = package.relations(main)?.into_iter();
    let slides: HashMap<_, _> = relations.map(|to| (to.id, to.part)).collect();
    for (index, id) in order.iter().enumerate() {
        let slide = slides.get(id).ok_or(Fault::Damaged)?;
        writeln!(out, "--- Slide {} of {} ---", index + 1, order.len())?;
        word::write_plain(package, slide, out)?;
        let relations = package.relations(slide)?;
        note_left_out(&relations, out)?;
        for (kind, title) in [("diagramData", "Diagram"), ("notesSlide", "Notes")] {
            for part in parts(&relations, kind) {
                word::write_aside(package, part, title, out)?;
            }
        }
    }
    Ok(())
}
