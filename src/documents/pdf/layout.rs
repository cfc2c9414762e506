//! From placed glyphs to lines of words. Lines keep the order in which they were drawn, which is
//! nearly always the order of reading, also in columns. Distances are in units of the font's size.

use std::collections::BTreeMap;

use unicode_normalization::UnicodeNormalization;

use super::glyphs::Glyph;

/// Wider than kerning, and narrower than the tightest space.
const WORD_GAP: f64 = 0.14;
/// Letters that are set apart for effect stay closer than this.
const MAX_LETTER_GAP: f64 = 0.4;
/// Shown as a tab.
const COLUMN_GAP: f64 = 1.5;
/// A superscript stays in its line.
const MAX_RISE: f64 = 0.55;
const PARAGRAPH_GAP: f64 = 2.0;
/// A line with this many glyphs is running text.
const LONG_LINE: usize = 30;

/// Never empty.
type Line = Vec<Glyph>;

pub fn text(glyphs: Vec<Glyph>) -> String {
    let (mut text, mut last) = (String::new(), None);
    for line in with_overlays_merged(lines(glyphs)) {
        let (y, size) = (line[0].y, line[0].size);
        let words = words(from_left_to_right(line));
        if words.is_empty() {
            continue;
        }
        if last
            .replace(y)
            .is_some_and(|last| y - last > size * PARAGRAPH_GAP)
        {
            text.push('\n');
        }
        text += &words;
        text.push('\n');
    }
    text
}

fn lines(glyphs: Vec<Glyph>) -> Vec<Line> {
    let mut lines: Vec<Line> = Vec::new();
    for glyph in glyphs {
        let continues = |line: &&mut Line| {
            let last = &line[line.len() - 1];
            last.direction == glyph.direction
                && (glyph.y - last.y).abs() <= MAX_RISE * glyph.size.max(last.size)
        };
        match lines.last_mut().filter(continues) {
            Some(line) => line.push(glyph),
            None => lines.push(vec![glyph]),
        }
    }
    lines
}

/// A form's values, or a table's next column, are drawn in a second pass down the page. They join
/// the lines beside them. A second column of running text does not.
fn with_overlays_merged(lines: Vec<Line>) -> Vec<Line> {
    let mut merged: Vec<Line> = Vec::new();
    let mut by_height = BTreeMap::new();
    let height = |line: &Line, offset: f64| {
        let first = &line[0];
        (
            first.direction,
            ((first.y + first.size * offset) * 10.0) as i64,
        )
    };
    let mut lines = lines.into_iter().peekable();
    while let Some(first) = lines.next() {
        let mut pass = vec![first];
        while let Some(next) = lines.next_if(|next| next[0].y > pass[pass.len() - 1][0].y) {
            pass.push(next);
        }
        let beside = |line: &Line| {
            let (top, bottom) = (height(line, -0.35), height(line, 0.35));
            let found = by_height.range(top.min(bottom)..=bottom.max(top)).next();
            found.map(|(_, index): (_, &usize)| *index)
        };
        let neighbours: Vec<_> = pass.iter().map(beside).collect();
        let is_long = |line: &Line| line.len() >= LONG_LINE;
        let pairs = || {
            pass.iter()
                .zip(&neighbours)
                .filter_map(|(line, at)| Some((line, (*at)?)))
        };
        let is_overlay = pairs().count() * 2 > pass.len()
            && pass.iter().filter(|line| is_long(line)).count() * 3 <= pass.len()
            && pairs().all(|(line, at)| line[0].x > merged[at][0].x || !is_long(&merged[at]));
        for (line, neighbour) in pass.into_iter().zip(neighbours) {
            match neighbour.filter(|_| is_overlay) {
                Some(at) => merged[at].extend(line),
                None => {
                    by_height.insert(height(&line, 0.0), merged.len());
                    merged.push(line);
                }
            }
        }
    }
    merged
}

/// Pieces that were drawn in one go stay whole, so that a value on a row of dots is not torn apart.
fn from_left_to_right(line: Line) -> Vec<Glyph> {
    let mut pieces: Vec<Vec<Glyph>> = Vec::new();
    for glyph in without_doubles(line) {
        let continues = |piece: &&mut Vec<Glyph>| {
            let last = &piece[piece.len() - 1];
            (glyph.x >= last.x || accent(last).is_some()) && glyph.x < last.end() + last.size
        };
        match pieces.last_mut().filter(continues) {
            Some(piece) => piece.push(glyph),
            None => pieces.push(vec![glyph]),
        }
    }
    pieces.sort_by(|one, other| one[0].x.total_cmp(&other[0].x));
    pieces.into_iter().flatten().collect()
}

/// Bold type and shadows are faked by drawing the text twice.
fn without_doubles(line: Line) -> impl Iterator<Item = Glyph> {
    let mut order: Vec<usize> = (0..line.len()).collect();
    order.sort_by(|one, other| line[*one].x.total_cmp(&line[*other].x));
    let mut is_double = vec![false; line.len()];
    for pair in order.windows(2) {
        let (one, other) = (&line[pair[0]], &line[pair[1]]);
        is_double[pair[0].max(pair[1])] |= one.text == other.text
            && other.x - one.x < (one.size * 0.1).min(one.width / 2.0)
            && (other.y - one.y).abs() < one.size * 0.1;
    }
    let kept = line.into_iter().zip(is_double);
    kept.filter_map(|(glyph, is_double)| (!is_double).then_some(glyph))
}

/// The combining form of an accent that is a glyph of its own, as in TeX.
fn accent(glyph: &Glyph) -> Option<char> {
    Some(match glyph.text.as_str() {
        "`" => '\u{300}',
        "´" => '\u{301}',
        "ˆ" => '\u{302}',
        "˜" => '\u{303}',
        "¨" => '\u{308}',
        "˚" => '\u{30a}',
        "ˇ" => '\u{30c}',
        "¸" => '\u{327}',
        _ => return None,
    })
}

fn words(glyphs: Vec<Glyph>) -> String {
    let gap = |one: &Glyph, next: &Glyph| (next.x - one.end()) / one.size.max(next.size);
    let gaps = glyphs.windows(2).map(|pair| gap(&pair[0], &pair[1]));
    let narrowest = gaps.fold(f64::INFINITY, f64::min);
    let is_spaced_out = glyphs.len() > 3
        && (0.0..MAX_LETTER_GAP).contains(&narrowest)
        && glyphs
            .iter()
            .any(|glyph| glyph.text.contains(char::is_alphabetic));
    let word_gap = WORD_GAP + if is_spaced_out { narrowest } else { 0.0 };

    let mut parts: Vec<String> = Vec::new();
    let (mut last, mut has_space): (Option<&Glyph>, bool) = (None, false);
    for glyph in &glyphs {
        if glyph.text.trim().is_empty() {
            has_space |= !glyph.text.is_empty();
            continue;
        }
        let mut text = glyph.text.clone();
        if let Some(last) = last {
            let is_number = |glyph: &Glyph| glyph.text.starts_with(|c: char| c.is_ascii_digit());
            match (gap(last, glyph), accent(last)) {
                (..-0.1, Some(accent)) => {
                    parts.pop();
                    text = text
                        .replace('ı', "i")
                        .chars()
                        .chain([accent])
                        .nfc()
                        .collect();
                }
                (COLUMN_GAP.., _) => parts.push("\t".to_owned()),
                (gap, _) if has_space || gap > word_gap || glyph.x < last.x - last.size => {
                    parts.push(" ".to_owned());
                }
                // Or ten squared would read as 102.
                _ if is_number(last) && is_number(glyph) && last.y - glyph.y > last.size * 0.2 => {
                    parts.push("^".to_owned());
                }
                _ => {}
            }
        }
        parts.push(text);
        (last, has_space) = (Some(glyph), false);
    }
    into_reading_order(&mut parts);
    let is_odd = |c: char| c.is_control() && c != '\t';
    parts.concat().replace(is_odd, " ")
}

/// Hebrew and Arabic are read from the right, but for the numbers and Latin words in them.
fn into_reading_order(parts: &mut [String]) {
    let is_rtl = |part: &String| {
        part.starts_with(|c| ('\u{590}'..='\u{8ff}').contains(&c))
            && !part.starts_with(char::is_numeric)
    };
    let is_ltr = |part: &String| part.starts_with(char::is_alphanumeric) && !is_rtl(part);
    let rtl = parts.iter().filter(|part| is_rtl(part)).count();
    if rtl == 0 {
        return;
    }
    if rtl * 2 >= parts.iter().filter(|part| is_ltr(part)).count() {
        parts.reverse();
        reverse_runs(parts, is_ltr, is_rtl);
    } else {
        reverse_runs(parts, is_rtl, is_ltr);
    }
}

/// Each run goes from one member to the last before a part that ends it.
fn reverse_runs(
    parts: &mut [String],
    is_member: impl Fn(&String) -> bool,
    ends_it: impl Fn(&String) -> bool,
) {
    for between in parts.split_mut(|part| ends_it(part) || part == "\t") {
        let first = between.iter().position(&is_member);
        if let Some((first, last)) = first.zip(between.iter().rposition(&is_member)) {
            between[first..=last].reverse();
        }
    }
}
