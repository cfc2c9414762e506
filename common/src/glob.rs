//! Globs as regexes. Their wildcards stand for characters, where globset's take bytes.

use regex::{bytes::Regex, escape};

const ANY_IN_NAME: &str = "(?-u:[^/])*";
const ANY: &str = "(?s-u:.)*";

#[derive(Clone, Copy, PartialEq)]
pub enum Syntax {
    /// A shell's `*`, `?` and `[a-z]`, for one name.
    Name,
    /// Also `**`, `{a,b}`, and on Unix `\` to escape.
    Path,
}

/// Matches all of a text that fits any of the globs. The error says what is wrong with them.
pub fn compile(globs: &[impl AsRef<str>], syntax: Syntax) -> Result<Regex, &'static str> {
    let sources = globs.iter().map(|glob| translate(glob.as_ref(), syntax));
    let (valid, invalid): (Vec<_>, Vec<_>) = sources.partition(Result::is_ok);
    if let (None, Some(Err(fault))) = (valid.first(), invalid.first()) {
        return Err(fault);
    }
    let valid: Vec<_> = valid.into_iter().flatten().collect();
    Regex::new(&format!("^(?:{})$", valid.join("|"))).or(Err("it is too long"))
}

fn translate(glob: &str, syntax: Syntax) -> Result<String, &'static str> {
    let (mut regex, mut braces) = (String::new(), 0);
    let (mut chars, mut starts_name) = (glob.chars(), true);
    while let Some(c) = chars.next() {
        let (rest, is_path) = (chars.as_str(), syntax == Syntax::Path);
        let ends_glob = |rest: &str| rest.is_empty() || braces > 0 && rest.starts_with([',', '}']);
        match c {
            '*' if is_path && starts_name && rest.starts_with("*/") => {
                regex += &format!("(?:{ANY}/)?");
                chars = rest[2..].chars();
                continue;
            }
            '*' if is_path && starts_name && rest.strip_prefix('*').is_some_and(ends_glob) => {
                regex += ANY
            }
            '*' => regex += ANY_IN_NAME,
            '?' => regex += "[^/]",
            '[' if let Some((class, rest)) = class(rest)? => {
                regex += &class;
                chars = rest.chars();
            }
            '{' if is_path => {
                braces += 1;
                regex += "(?:";
            }
            ',' if braces > 0 => regex += "|",
            '}' if is_path && braces == 0 => return Err("a `}` has no `{`"),
            '}' if is_path => {
                braces -= 1;
                regex += ")";
            }
            '\\' if is_path && cfg!(unix) => {
                regex += &literal(chars.next().ok_or("it ends in a `\\`")?)
            }
            _ => regex += &literal(c),
        }
        starts_name = c == '/' || braces > 0 && matches!(c, '{' | ',');
    }
    (braces == 0)
        .then_some(regex)
        .ok_or("a `{` is never closed")
}

fn literal(c: char) -> String {
    escape(c.encode_utf8(&mut [0; 4]))
}

/// The class that follows a `[`, as a regex, and the text after it. None if it never closes.
fn class(text: &str) -> Result<Option<(String, &str)>, &'static str> {
    let (mut regex, text) = match text.strip_prefix(['!', '^']) {
        Some(rest) => ("[^".to_owned(), rest),
        None => ("[".to_owned(), text),
    };
    // A `]` that comes first is a member.
    let Some((end, _)) = text.char_indices().skip(1).find(|(_, c)| *c == ']') else {
        return Ok(None);
    };
    let members: Vec<char> = text[..end].chars().collect();
    let mut members = members.as_slice();
    loop {
        members = match members {
            [low, '-', high, ..] if low > high => return Err("a range runs backwards"),
            [low, '-', high, rest @ ..] => {
                regex += &format!("{}-{}", literal(*low), literal(*high));
                rest
            }
            [one, rest @ ..] => {
                regex += &literal(*one);
                rest
            }
            [] => return Ok(Some((regex + "]", &text[end + 1..]))),
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_fit_as_in_other_search_tools() {
        for (glob, path, expected) in [
            ("r?sum?.{md,pdf}", "résumé.pdf", true),
            ("*.rs", "src/a.rs", false),
            ("**/a.rs", "a.rs", true),
            ("**/a.rs", "ba.rs", false),
            ("src/**/*.rs", "src/a.rs", true),
            ("src/**/*.rs", "src/b/c/a.rs", true),
            ("src/**", "src/b/a\n.rs", true),
            ("src/**", "src", false),
            ("a**", "a/b", false),
            ("{src/**,*.md}", "src/b/a.rs", true),
            ("a{,.{b,c}}", "a", true),
            ("a,b", "a", false),
            ("[^/]x", "éx", true),
        ] {
            let regex = compile(&[glob], Syntax::Path).unwrap();
            assert_eq!(
                regex.is_match(path.as_bytes()),
                expected,
                "{glob} on {path}"
            );
        }
        for glob in ["*.{rs", "a}", "[z-a]"] {
            assert!(compile(&[glob], Syntax::Path).is_err(), "{glob}");
        }
    }

    #[test]
    fn fuzz_glob() {
        edgeward_fuzz::text([r"**/{a,b{c,d}}/[!é-z]?\*.rs", "[]a] [^-]"], |glob| {
            for syntax in [Syntax::Name, Syntax::Path] {
                if let Ok(regex) = compile(&[glob], syntax) {
                    assert!(
                        glob.contains(['*', '[', '{', '\\']) || regex.is_match(glob.as_bytes())
                    );
                }
            }
        });
    }
}
