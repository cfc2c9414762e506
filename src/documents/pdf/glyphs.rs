//! Runs a page, and notes where each glyph lands and what else is drawn.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use edgeward_common::text::printable;
use hayro::{
    hayro_interpret::{
        BlendMode, ClipPath, Context, Device, DrawMode, DrawProps, Image, ImageDrawProps,
        InterpreterCache, InterpreterSettings, InterpreterWarning, SoftMask, TransformExt,
        font::{self, GlyphRun},
        hayro_cmap::{BfString, WritingMode},
        interpret_page,
    },
    hayro_syntax::{
        object::{self, Array, Dict, Name},
        page::Page,
    },
    kurbo::{Affine, BezPath, PathEl, Point, Rect, Vec2},
};
use unicode_normalization::UnicodeNormalization;

/// Glyphs are measured in thousandths of their size.
const EM: f64 = 1000.0;
/// More of the page than a logo takes.
const PICTURE_SHARE: f64 = 0.02;
/// More than boxes with round corners have: a chart, or text that was turned into outlines.
const PICTURE_CURVES: usize = 300;

/// In points, in a frame that is turned with the text: it runs along `x`, and `y` goes down.
pub struct Glyph {
    pub text: String,
    /// In degrees.
    pub direction: i32,
    pub x: f64,
    pub y: f64,
    pub width: f64,
    pub size: f64,
}

impl Glyph {
    fn new(text: String, origin: Point, along: Vec2, width: f64, size: f64) -> Self {
        let direction = along.atan2().to_degrees().round();
        let at = Affine::rotate(-direction.to_radians()) * origin;
        Self {
            text,
            direction: (direction as i32).rem_euclid(360),
            x: at.x,
            y: at.y,
            width,
            size,
        }
    }

    pub fn end(&self) -> f64 {
        self.x + self.width
    }
}

#[derive(Default)]
pub struct Seen {
    /// In the order drawn.
    pub glyphs: Vec<Glyph>,
    pub comments: Vec<String>,
    pub has_unknown: bool,
    pub has_pictures: bool,
    pub has_ink: bool,
}

#[derive(Default)]
struct Recorder {
    seen: Seen,
    /// The glyphs whose font does not say what they stand for.
    unknown: Vec<usize>,
    /// For each open span: its first glyph, and the text that it says its glyphs stand for.
    spans: Vec<(usize, Option<String>)>,
    image_area: f64,
    curves: usize,
}

pub fn of<'a>(page: &Page<'a>, cache: &InterpreterCache<'a>) -> Seen {
    let lacks_font = Arc::new(AtomicBool::new(false));
    let told = Arc::clone(&lacks_font);
    let settings = InterpreterSettings {
        warning_sink: Arc::new(move |warning| {
            told.fetch_or(
                matches!(warning, InterpreterWarning::UnsupportedFont),
                Ordering::Relaxed,
            );
        }),
        ..InterpreterSettings::default()
    };
    let (width, height) = page.render_dimensions();
    let paper = Rect::new(0.0, 0.0, width.into(), height.into());
    let transform = page.initial_transform(true).to_kurbo();
    let mut context = Context::new(transform, paper, cache, page.xref(), settings);
    let mut recorder = Recorder::default();
    interpret_page(page, &mut context, &mut recorder);
    let annotations = page.raw().get::<Array>("Annots");
    for annotation in annotations.iter().flat_map(|all| all.filter_iter::<Dict>()) {
        recorder.annotate(&annotation, transform);
    }
    Seen {
        has_unknown: lacks_font.load(Ordering::Relaxed) || !recorder.unknown.is_empty(),
        has_pictures: recorder.image_area > paper.area() * PICTURE_SHARE
            || recorder.curves > PICTURE_CURVES,
        ..recorder.seen
    }
}

impl Recorder {
    /// What a viewer shows though nothing draws it: a comment, or a field that it fills in itself.
    fn annotate(&mut self, annotation: &Dict, transform: Affine) -> Option<()> {
        const HIDDEN: u32 = 2;
        if annotation.get::<u32>("F").unwrap_or(0) & HIDDEN != 0 {
            return None;
        }
        match annotation.get::<Name>("Subtype")?.as_str() {
            "Link" | "Popup" => {}
            "FreeText" if annotation.contains_key("AP") => {}
            "Widget" => {
                let value = field_value(annotation)?;
                let [left, bottom, right, top] = annotation.get::<[f32; 4]>("Rect")?.map(f64::from);
                let place = transform.transform_rect_bbox(Rect::new(left, bottom, right, top));
                let drawn = self.seen.glyphs.iter();
                let mut drawn = drawn.filter(|glyph| glyph.text.contains(char::is_alphanumeric));
                if !drawn.any(|glyph| place.contains(Point::new(glyph.x, glyph.y))) {
                    let size = place.height().min(12.0);
                    let origin = Point::new(place.x0, place.center().y + size / 3.0);
                    let glyph = Glyph::new(value, origin, Vec2::new(1.0, 0.0), 0.0, size);
                    self.seen.glyphs.push(glyph);
                }
            }
            _ => {
                let comment = string(annotation, "Contents").filter(|text| !text.is_empty())?;
                self.seen.comments.push(printable(&comment, 10_000));
                self.seen.has_ink = true;
            }
        }
        None
    }
}

/// What a text field holds, or whether a box is ticked.
fn field_value(widget: &Dict) -> Option<String> {
    const PASSWORD: u32 = 1 << 13;
    if let Some(state) = widget.get::<Name>("AS") {
        return Some(
            if state.as_str() == "Off" {
                "[ ]"
            } else {
                "[x]"
            }
            .to_owned(),
        );
    }
    let parent = widget
        .get::<Dict>("Parent")
        .filter(|_| !widget.contains_key("V"));
    let field = parent.as_ref().unwrap_or(widget);
    string(field, "V").filter(|_| field.get::<u32>("Ff").unwrap_or(0) & PASSWORD == 0)
}

fn string(dict: &Dict, key: &str) -> Option<String> {
    /// From 0x80 on, where PDF's own encoding differs from Latin-1.
    const OWN: &str = "•†‡…—–ƒ⁄‹›−‰„“”‘’‚™ﬁﬂŁŒŠŸŽıłœšž\u{fffd}€";
    let string = dict.get::<object::String>(key)?;
    let bytes = string.as_bytes();
    let letter = |byte: &u8| {
        let own = byte
            .checked_sub(0x80)
            .and_then(|at| OWN.chars().nth(at.into()));
        own.unwrap_or(char::from(*byte))
    };
    Some(match encoding_rs::Encoding::for_bom(bytes) {
        Some((encoding, _)) => encoding.decode(bytes).0.into_owned(),
        None => bytes.iter().map(letter).collect(),
    })
}

/// Ligatures and joined forms become the letters that a person would search for.
fn plain(text: String) -> String {
    let is_form = |c| matches!(c, '\u{fb00}'..='\u{fdff}' | '\u{fe70}'..='\u{fefe}');
    if text.contains(is_form) {
        text.nfkc().collect()
    } else {
        text
    }
}

impl<'a> Device<'a> for Recorder {
    fn draw_glyph_run(&mut self, run: &GlyphRun<'_, 'a>, props: DrawProps<'a>, _: &DrawMode) {
        let axes = |glyph: &font::PositionedGlyph| {
            let [a, b, c, d, x, y] = (props.transform * glyph.transform()).as_coeffs();
            (Vec2::new(a, b), Vec2::new(c, d), Point::new(x, y))
        };
        // A glyph of a substitute font is stretched to its width, which must not count twice. The
        // text itself is known to be stretched only where different glyphs are, and alike.
        let (glyphs, scale) = (run.glyphs(), |glyph| axes(glyph).0.length());
        let is_even = glyphs
            .windows(2)
            .all(|pair| (scale(&pair[0]) - scale(&pair[1])).abs() < 1e-9)
            && (glyphs.windows(2)).any(|pair| pair[0].char_code() != pair[1].char_code());
        for glyph in glyphs {
            let (across, up, origin) = axes(glyph);
            let (advance, is_bitmap) = match &**glyph {
                font::Glyph::Outline(glyph) => (glyph.advance_width(), false),
                font::Glyph::Type3(glyph) => (glyph.advance_width(), true),
            };
            let text = match glyph.as_unicode() {
                Some(BfString::Char(c)) if !c.is_control() || c.is_whitespace() => c.to_string(),
                Some(BfString::String(text)) => text,
                _ => {
                    self.unknown.push(self.seen.glyphs.len());
                    // TeX's bitmap fonts have no names for their glyphs, but keep to ASCII.
                    let code = char::from_u32(glyph.char_code());
                    let guess = code.filter(|c| is_bitmap && c.is_ascii_graphic());
                    guess.unwrap_or(char::REPLACEMENT_CHARACTER).to_string()
                }
            };
            let (along, width) = if run.writing_mode() == WritingMode::Vertical {
                (-up, up.length() * EM)
            } else {
                let scale = if is_even { across } else { up }.length();
                (across, scale * advance.map_or(EM / 2.0, f64::from))
            };
            // A Type 3 font may have any unit.
            let size = Some(up.length() * EM).filter(|size| !is_bitmap || *size > width / 2.0);
            let size = size.unwrap_or(width * 2.0);
            self.seen
                .glyphs
                .push(Glyph::new(plain(text), origin, along, width, size));
        }
    }

    fn begin_marked_content(&mut self, _: &[u8], properties: Option<&Dict<'_>>) {
        let text = properties.and_then(|properties| string(properties, "ActualText"));
        self.spans.push((self.seen.glyphs.len(), text));
    }

    fn end_marked_content(&mut self) {
        let Some((start, Some(text))) = self.spans.pop() else {
            return;
        };
        self.unknown
            .truncate(self.unknown.partition_point(|at| *at < start));
        let whole = self.seen.glyphs.drain(start..).reduce(|first, next| Glyph {
            x: first.x.min(next.x),
            width: first.end().max(next.end()) - first.x.min(next.x),
            ..first
        });
        let text = plain(text);
        self.seen
            .glyphs
            .extend(whole.map(|whole| Glyph { text, ..whole }));
    }

    fn draw_image(&mut self, image: Image<'a, '_>, props: ImageDrawProps<'a>) {
        let pixels = f64::from(image.width()) * f64::from(image.height());
        self.image_area += pixels * props.transform.determinant().abs();
        self.seen.has_ink = true;
    }

    fn draw_path(&mut self, path: &BezPath, _: DrawProps<'a>, _: &DrawMode) {
        let is_curve = |part: &&PathEl| matches!(part, PathEl::CurveTo(..));
        self.curves += path.elements().iter().filter(is_curve).count();
        self.seen.has_ink = true;
    }

    fn push_clip_path(&mut self, _: &ClipPath) {}

    fn pop_clip(&mut self) {}

    fn push_transparency_group(
        &mut self,
        _: f32,
        _: Option<SoftMask<'a>>,
        _: BlendMode,
        _: bool,
        _: bool,
    ) {
    }

    fn pop_transparency_group(&mut self) {}
}
