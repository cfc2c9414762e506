//! A shell's wildcards for one file name.

use edgeward_common::glob::{self, Syntax};
use regex::bytes::Regex;

pub struct Wildcard {
    regex: Regex,
    fits_dotted: bool,
}

impl Wildcard {
    /// None if no name can fit, as with `[z-a]`.
    pub fn new(pattern: &str) -> Option<Self> {
        Some(Self {
            regex: glob::compile(&[pattern], Syntax::Name).ok()?,
            fits_dotted: pattern.starts_with('.'),
        })
    }

    pub fn fits(&self, name: &str) -> bool {
        (self.fits_dotted || !name.starts_with('.')) && self.regex.is_match(name.as_bytes())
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
