//! Splits one line into words as a POSIX shell would, and refuses all that needs a real shell.

use std::str::Chars;

const MAX_LINE_BYTES: usize = 64 * 1024;
const BLANKS: [char; 4] = [' ', '\t', '\r', '\n'];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Word {
    pub text: String,
    /// The word as a glob with its quoted parts escaped, if it has an unquoted `*`, `?` or `[`.
    pub glob: Option<String>,
    /// It starts with an unquoted `~` that stands for the home folder.
    pub from_home: bool,
    /// A shell would expand something inside its double quotes.
    pub has_expansion: bool,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum SplitError {
    #[error("The command is empty. Give a program and its arguments, such as `git status`.")]
    Empty,
    #[error("The command is longer than 64 KiB. Put long text in a file.")]
    TooLong,
    #[error("The command holds a NUL character, which no program can be given. Remove it.")]
    Nul,
    #[error(
        "The command has a {0} that is never closed. Close it, or put it inside the other kind of quotes."
    )]
    Unclosed(char),
    #[error("The command holds shell syntax.")]
    Syntax,
}

pub fn split(line: &str) -> Result<Vec<Word>, SplitError> {
    // On Windows a backslash separates folders.
    split_with(line, !cfg!(windows))
}

fn split_with(line: &str, backslash_escapes: bool) -> Result<Vec<Word>, SplitError> {
    if line.len() > MAX_LINE_BYTES {
        return Err(SplitError::TooLong);
    }
    if line.contains('\0') {
        return Err(SplitError::Nul);
    }
    let mut splitter = Splitter {
        chars: line.chars(),
        backslash_escapes,
        saw_expansion: false,
    };
    let mut words = Vec::new();
    let mut line_ended = false;
    while let Some(next) = splitter.peek() {
        match next {
            '#' => line_ended |= splitter.chars.any(|c| c == '\n') && !words.is_empty(),
            _ if BLANKS.contains(&next) => {
                line_ended |= next == '\n' && !words.is_empty();
                splitter.chars.next();
            }
            _ if line_ended => return Err(SplitError::Syntax),
            _ => words.push(splitter.word()?),
        }
    }
    if words.is_empty() {
        Err(SplitError::Empty)
    } else {
        Ok(words)
    }
}

struct Splitter<'a> {
    chars: Chars<'a>,
    backslash_escapes: bool,
    saw_expansion: bool,
}

impl Splitter<'_> {
    /// They leave no trace, except in single quotes and comments.
    fn pass_continuations(&mut self) {
        while self.backslash_escapes
            && let Some(rest) = ["\\\n", "\\\r\n"]
                .iter()
                .find_map(|continuation| self.chars.as_str().strip_prefix(continuation))
        {
            self.chars = rest.chars();
        }
    }

    fn peek(&mut self) -> Option<char> {
        self.pass_continuations();
        self.chars.clone().next()
    }

    fn word(&mut self) -> Result<Word, SplitError> {
        let starts_with_tilde = self.peek() == Some('~');
        let (mut text, mut glob, mut is_glob) = (String::new(), String::new(), false);
        while let Some(c) = self.peek().filter(|c| !BLANKS.contains(c)) {
            self.chars.next();
            let quoted = match c {
                '\'' | '"' => self.quoted(c)?,
                '\\' if self.backslash_escapes => self.chars.next().unwrap_or(c).to_string(),
                '*' | '?' | '[' | ']' => {
                    is_glob |= c != ']';
                    text.push(c);
                    glob.push(c);
                    continue;
                }
                _ if "|&;<>()".contains(c) || self.starts_expansion(c) => {
                    return Err(SplitError::Syntax);
                }
                '$' if self.peek() == Some('\'') => return Err(SplitError::Syntax),
                _ => c.to_string(),
            };
            glob.push_str(&globset::escape(&quoted));
            text.push_str(&quoted);
        }
        let from_home =
            starts_with_tilde && text[1..].chars().next().is_none_or(std::path::is_separator);
        Ok(Word {
            text,
            glob: is_glob.then_some(glob),
            from_home,
            has_expansion: std::mem::take(&mut self.saw_expansion),
        })
    }

    fn quoted(&mut self, quote: char) -> Result<String, SplitError> {
        let has_escapes = quote == '"' && self.backslash_escapes;
        let mut text = String::new();
        loop {
            if has_escapes {
                self.pass_continuations();
            }
            match self.chars.next().ok_or(SplitError::Unclosed(quote))? {
                c if c == quote => return Ok(text),
                '\\' if has_escapes && self.chars.as_str().starts_with(['$', '`', '"', '\\']) => {
                    text.extend(self.chars.next());
                }
                c => {
                    self.saw_expansion |= quote == '"' && self.starts_expansion(c);
                    text.push(c);
                }
            }
        }
    }

    fn starts_expansion(&mut self, c: char) -> bool {
        let names = |next: char| next.is_ascii_alphanumeric() || "_{(?!@*#$".contains(next);
        c == '`' || c == '$' && self.peek().is_some_and(names)
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn texts(line: &str) -> Result<Vec<String>, SplitError> {
        Ok(split_with(line, true)?
            .into_iter()
            .map(|word| word.text)
            .collect())
    }

    #[test]
    fn quoted_characters_are_text() {
        assert_eq!(
            texts(r#"x 'a "b"' "x;y$" '' a\ b "$HOME|" end$"#).unwrap(),
            ["x", "a \"b\"", "x;y$", "", "a b", "$HOME|", "end$"]
        );
        assert_eq!(
            texts("\n ls \\\n -l # all; of it\r\n").unwrap(),
            ["ls", "-l"]
        );
        assert_eq!(
            texts("git show HEAD@{1}^ a#b").unwrap(),
            ["git", "show", "HEAD@{1}^", "a#b"]
        );
    }

    #[test]
    fn shell_syntax_is_refused() {
        use SplitError::*;
        for (line, error) in [
            ("a|b", Syntax),
            ("a || b", Syntax),
            ("a && b", Syntax),
            ("a;", Syntax),
            ("a\nb", Syntax),
            ("a &", Syntax),
            ("a 2>&1", Syntax),
            ("a &>b", Syntax),
            ("a <b", Syntax),
            ("a $B", Syntax),
            ("a $(b)", Syntax),
            ("a `b`", Syntax),
            ("a 'b", Unclosed('\'')),
            (" # a", Empty),
            ("a\0", Nul),
        ] {
            assert_eq!(texts(line), Err(error), "{line}");
        }
    }

    #[test]
    fn only_unquoted_characters_expand() {
        let words = split_with(r#"'*' "a*"*.rs ~/x '~' ~x"#, true).unwrap();
        let globs: Vec<_> = words.iter().map(|word| word.glob.as_deref()).collect();
        assert_eq!(globs, [None, Some("a[*]*.rs"), None, None, None]);
        assert_eq!(
            words.iter().map(|word| word.from_home).collect::<Vec<_>>(),
            [false, false, true, false, false]
        );
    }

    #[test]
    fn a_continuation_leaves_no_trace() {
        for (line, joined) in [
            ("ls \\\n~/x", "ls ~/x"),
            ("rm a \\\n# and not b", "rm a"),
            ("ls \\\r\n  -l \"a\\\r\nb\"", "ls -l ab"),
            ("a $\\\nB", "a $B"),
            ("a # b \\\nc", "a\nc"),
        ] {
            assert_eq!(split_with(line, true), split_with(joined, true), "{line}");
        }
    }

    #[test]
    fn windows_paths_keep_their_backslashes() {
        let words = split_with(r#"cat C:\a\b "C:\c d\""#, false).unwrap();
        assert_eq!([&words[1].text, &words[2].text], [r"C:\a\b", r"C:\c d\"]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

        #[test]
        fn any_words_survive_quoting(words in prop::collection::vec("[^\\x00]{0,8}|[ -~]{0,8}", 1..5)) {
            let line = shlex::try_join(words.iter().map(String::as_str)).unwrap();
            prop_assert_eq!(texts(&line).unwrap(), words);
        }
    }

    #[test]
    fn fuzz_split() {
        let seeds = [
            r#"x 'a "b"' "x;\$y\z" '' a\ b end$ # c"#,
            "\nls \\\n ~/é*.[ch] \"a\\\nb\"\n",
            "a | b && $(c) 2>&1; `d`",
        ];
        edgeward_fuzz::text(seeds, |line| {
            for word in [true, false]
                .into_iter()
                .flat_map(|escapes| split_with(line, escapes))
                .flatten()
            {
                assert!(!word.from_home || word.text.starts_with('~'));
                assert!(word.glob.is_none() || word.text.contains(['*', '?', '[']));
            }
            let Ok(ours) = texts(line) else {
                return;
            };
            let quoted = shlex::try_join(ours.iter().map(String::as_str)).unwrap();
            assert_eq!(texts(&quoted).as_ref(), Ok(&ours));
            // shlex knows no CRLF, and takes a continuation for the start of a word.
            let differs = line.contains('\r')
                || [" \\\n", "\t\\\n", "\n\\\n"]
                    .iter()
                    .any(|start| format!(" {line}").contains(start));
            if let Some(theirs) = shlex::split(line).filter(|_| !differs) {
                assert_eq!(ours, theirs);
            }
            if !line.contains(['\'', '"', '\\', '#']) {
                assert!(!line.contains(['|', '&', ';', '<', '>', '(', '`']));
            }
        });
    }
}
