//! A shell's wildcards for one file name. They stand for characters, where globset's take bytes.

use regex::{Regex, escape};

pub struct Wildcard {
    regex: Regex,
    fits_dotted: bool,
}

impl Wildcard {
    /// None if no name can fit, as with `[z-a]`.
    pub fn new(pattern: &str) -> Option<Self> {
        let mut regex = String::new();
        let mut chars = pattern.chars();
        while let Some(c) = chars.next() {
            match (c, (c == '[').then(|| class(chars.as_str())).flatten()) {
                (_, Some((class, rest))) => {
                    regex += &class;
                    chars = rest.chars();
                }
                ('*', _) => regex += ".*",
                ('?', _) => regex += ".",
                _ => regex += &escape(&c.to_string()),
            }
        }
        Some(Self {
            regex: Regex::new(&format!("(?s)^{regex}$")).ok()?,
            fits_dotted: pattern.starts_with('.'),
        })
    }

    pub fn fits(&self, name: &str) -> bool {
        (self.fits_dotted || !name.starts_with('.')) && self.regex.is_match(name)
    }
}

/// The class that follows a `[`, as a regex, and the text after it. None if it never closes.
fn class(text: &str) -> Option<(String, &str)> {
    let (mut regex, text) = match text.strip_prefix(['!', '^']) {
        Some(rest) => ("[^".to_owned(), rest),
        None => ("[".to_owned(), text),
    };
    // A `]` that comes first is a member.
    let first = text.chars().next()?.len_utf8();
    let end = first + text[first..].find(']')?;
    let members: Vec<String> = text[..end]
        .chars()
        .map(|c| escape(&c.to_string()))
        .collect();
    let mut members = members.as_slice();
    loop {
        members = match members {
            [low, dash, high, rest @ ..] if dash == r"\-" => {
                regex += &format!("{low}-{high}");
                rest
            }
            [one, rest @ ..] => {
                regex += one;
                rest
            }
            [] => return Some((regex + "]", &text[end + 1..])),
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fits(pattern: &str, name: &str) -> bool {
        Wildcard::new(pattern).is_some_and(|wildcard| wildcard.fits(name))
    }

    #[test]
    fn names_fit_as_in_a_shell() {
        for (pattern, name, expected) in [
            ("r?sum?.pdf", "résumé.pdf", true),
            ("??", "é", false),
            ("[éè]t[à-ü]", "été", true),
            ("[!é]", "è", true),
            ("[^a]", "a", false),
            ("[]-]", "-", true),
            ("*[1*", "a[1].txt", true),
            ("[*][{]a,b[}]", "*{a,b}", true),
            ("a**", "a\nb", true),
            ("*", ".git", false),
            (".*", ".git", true),
            ("[z-a]", "m", false),
        ] {
            assert_eq!(fits(pattern, name), expected, "{pattern} on {name}");
        }
    }

    #[test]
    fn fuzz_wildcard() {
        let seeds = ["*.r?/main.rs", "[!a-c]*[]x-]/d1-", "é[&&~~]/é~", "[a/[a"];
        edgeward_fuzz::text(seeds, |input| {
            let (pattern, name) = input.split_once('/').unwrap_or((input, ""));
            let ours = fits(pattern, name);
            assert!(fits(&globset::escape(name), name));
            // globset agrees on ASCII, but for its braces and `**`, and for ranges like `[a-c-e]`.
            let is_common = input.is_ascii()
                && !pattern.contains(['{', '}'])
                && !pattern.contains("**")
                && pattern.matches('-').count() < 2
                && !name.contains('/')
                && !name.starts_with('.');
            let theirs = globset::GlobBuilder::new(pattern)
                .backslash_escape(false)
                .build();
            if let Ok(theirs) = theirs
                && is_common
            {
                assert_eq!(ours, theirs.compile_matcher().is_match(name));
            }
        });
    }
}
