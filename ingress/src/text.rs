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

fn is_invisible(c: char) -> bool {
    matches!(c,
        '\u{ad}' | '\u{61c}' | '\u{180e}' | '\u{feff}'
        | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{206f}'
        | '\u{fff9}'..='\u{fffb}' | '\u{e0000}'..='\u{e007f}')
}

/// An error with its causes, since the outermost one rarely says what happened.
pub(crate) fn with_causes(error: &dyn std::error::Error) -> String {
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
}
