//! Text that came from elsewhere.

/// Makes others' text safe for one line of a terminal or a log.
///
/// Line breaks and tabs become spaces. Other controls, bidirectional overrides and invisible
/// characters become U+FFFD. Text longer than `max_chars` is cut, and ends in an ellipsis.
pub fn printable(text: &str, max_chars: usize) -> String {
    let mut chars = text.trim().chars().map(|c| match c {
        '\t' | '\n' | '\r' | '\u{2028}' | '\u{2029}' => ' ',
        c if c.is_control() || is_invisible(c) => char::REPLACEMENT_CHARACTER,
        c => c,
    });
    let mut shown: String = chars.by_ref().take(max_chars).collect();
    if chars.next().is_some() && shown.pop().is_some() {
        shown.push('…');
    }
    shown
}

/// What Unicode says to draw as nothing, but for the variation selectors that emoji need.
pub fn is_invisible(c: char) -> bool {
    matches!(c,
        '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{3164}' | '\u{feff}' | '\u{ffa0}'
        | '\u{115f}'..='\u{1160}' | '\u{17b4}'..='\u{17b5}' | '\u{180b}'..='\u{180f}'
        | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{206f}'
        | '\u{fff0}'..='\u{fffb}' | '\u{1bca0}'..='\u{1bca3}' | '\u{1d173}'..='\u{1d17a}'
        | '\u{e0000}'..='\u{e0fff}')
}

/// Controls, line separators and bidirectional overrides. Unlike [`is_invisible`], it spares the
/// joiners that emoji and many scripts need.
pub fn disturbs_line(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Cuts known secrets out of what a child printed, in the order given.
pub fn redact<'a>(text: &str, secrets: impl IntoIterator<Item = &'a str>) -> String {
    let secrets = secrets.into_iter().filter(|secret| !secret.is_empty());
    secrets.fold(text.to_owned(), |text, secret| {
        text.replace(secret, "[secret]")
    })
}

/// An error with its causes, since the outermost one rarely says what happened.
pub fn with_causes(error: &dyn std::error::Error) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| cause.source()) {
        let cause = cause.to_string();
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn controls_and_overrides_are_shown_not_obeyed() {
        assert_eq!(
            printable("a\x1b[2Jb\r\nc\u{202e}d\u{9b}", 99),
            "a�[2Jb  c�d�"
        );
    }

    #[test]
    fn a_cut_stays_within_the_limit() {
        assert_eq!(printable("héllo", 5), "héllo");
        assert_eq!(printable("héllo!", 5), "héll…");
        assert_eq!(printable("héllo", 0), "");
    }

    #[test]
    fn fuzz_printable() {
        let hidden = r"[\p{Cc}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}--\u{fe00}-\u{fe0f}]";
        let hidden = regex::Regex::new(hidden).unwrap();
        let all: String = ('\0'..'\u{20000}')
            .chain('\u{e0000}'..'\u{e2000}')
            .collect();
        assert_eq!(hidden.find(&printable(&all, usize::MAX)), None);

        let seeds = ["\x1b]0;title\x07 a\r\nb", " é\u{202e}\u{3164}\u{e0100}⚠️ "];
        edgeward_fuzz::text(seeds, |text| {
            let whole = printable(text, usize::MAX);
            let length = text.trim().chars().count();
            assert_eq!(whole.chars().count(), length);
            for most in [0, 1, 8, 80] {
                let shown = printable(text, most);
                assert_eq!(hidden.find(&shown), None);
                assert_eq!(shown.chars().count(), most.min(length));
                assert!(whole.starts_with(shown.strip_suffix('…').unwrap_or(&shown)));
                assert_eq!(printable(&shown, most), shown);
            }
        });
    }
}
