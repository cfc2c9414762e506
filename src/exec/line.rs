//! Reads a shell line, as far as it can be run with no shell.
//!
//! Nothing here decides what a real shell may do. A line that is not understood needs one.

use std::mem::take;

use brush_parser::{Token, TokenizerOptions, uncached_tokenize_str};

use crate::config::commands::split::{SplitError, Word, split};

/// The tokenizer recurses at these, or looks for a here-document. It gets a stand-in for each, and
/// [`split`] then judges them inside their word.
const STAND_INS: [(char, char); 3] = [('$', '\u{1}'), ('`', '\u{2}'), ('<', '\u{3}')];
/// Only a shell has these, unless the owner has allowed a program of that name.
const SHELL_WORDS: &str = "! . [[ { alias case command declare eval exec exit export for function if \
    local popd pushd read set source time trap type ulimit umask unset until wait while";

pub struct Line {
    /// None unless it is only commands, `|`, `&&`, `||`, `;`, `2>&1` and redirects to `/dev/null`.
    pub pipelines: Option<Vec<Pipeline>>,
    /// From a leading `cd DIR &&` or `git -C DIR`.
    pub folder: Option<Word>,
    /// It starts something with `&`, and does not wait for it.
    pub detaches: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pipeline {
    /// Set if it runs only after a success, or only after a failure.
    pub after: Option<bool>,
    pub commands: Vec<Simple>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Simple {
    pub words: Vec<Word>,
    /// Where its stdout and its stderr go.
    pub routes: [Route; 2],
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Route {
    Out,
    Err,
    Nowhere,
}

impl Default for Simple {
    fn default() -> Self {
        Self {
            words: Vec::new(),
            routes: [Route::Out, Route::Err],
        }
    }
}

impl Simple {
    pub fn program(&self) -> &str {
        self.words.first().map_or("", |word| &word.text)
    }

    /// A shell would put values into it, where edgeward leaves text.
    pub fn has_expansion(&self) -> bool {
        self.words.iter().any(|word| word.has_expansion)
    }

    fn needs_shell(&self, allowed: &[&str]) -> bool {
        let program = self.program();
        self.words.is_empty()
            || program.contains('=')
            || SHELL_WORDS.split(' ').any(|word| word == program) && !allowed.contains(&program)
    }
}

impl Line {
    /// Fails only for what no shell would run either. `allowed` are the programs that have rules.
    pub fn parse(text: &str, allowed: &[&str]) -> Result<Self, SplitError> {
        // Quotes nest inside it.
        let substitutes = text.contains("$(");
        let (pipelines, detaches) = match split(text) {
            Ok(words) => {
                let command = Simple {
                    words,
                    ..Simple::default()
                };
                let is_plain =
                    !(command.needs_shell(allowed) || substitutes && command.has_expansion());
                let pipeline = Pipeline {
                    after: None,
                    commands: vec![command],
                };
                (is_plain.then(|| vec![pipeline]), false)
            }
            Err(SplitError::Unclosed(_)) if substitutes => (None, false),
            Err(SplitError::Syntax) => {
                let tokens = tokens(text).unwrap_or_default();
                let has = |wanted: &str| tokens.iter().any(|token| token.to_str() == wanted);
                let detaches = has("&") && !has("wait") && !has("kill") && !text.contains("<<");
                (pipelines(&tokens, allowed), detaches)
            }
            Err(error) => return Err(error),
        };
        Ok(Self {
            pipelines,
            folder: leading_folder(text),
            detaches,
        })
    }

    pub fn commands(&self) -> impl DoubleEndedIterator<Item = &Simple> {
        (self.pipelines.iter().flatten()).flat_map(|pipeline| &pipeline.commands)
    }

    /// Its one command, if it has no more and no redirect.
    pub fn lone(&self) -> Option<&Simple> {
        let mut commands = self.commands();
        let first = commands.next()?;
        (commands.next().is_none() && first.routes == Simple::default().routes).then_some(first)
    }
}

fn leading_folder(text: &str) -> Option<Word> {
    let first = text.trim_start().split(['&', ';', '\n']).next()?;
    let start = || Vec::from_iter(first.split_whitespace().take(3)).join(" ");
    match &split(first).or_else(|_| split(&start())).ok()?[..] {
        [cd, folder] if cd.text == "cd" => Some(folder.clone()),
        [git, flag, folder, ..] if git.text == "git" && flag.text == "-C" => Some(folder.clone()),
        _ => None,
    }
}

fn tokens(text: &str) -> Option<Vec<Token>> {
    if text.contains(STAND_INS.map(|(_, stand_in)| stand_in)) {
        return None;
    }
    let options = TokenizerOptions {
        enable_extended_globbing: false,
        posix_mode: false,
        sh_mode: false,
    };
    let text = swapped(&text.replace("\r\n", "\n"), STAND_INS);
    uncached_tokenize_str(&text, &options).ok()
}

fn swapped(text: &str, pairs: [(char, char); 3]) -> String {
    let swap = |c| {
        pairs
            .iter()
            .find(|pair| pair.0 == c)
            .map_or(c, |pair| pair.1)
    };
    text.chars().map(swap).collect()
}

fn pipelines(tokens: &[Token], allowed: &[&str]) -> Option<Vec<Pipeline>> {
    let (mut all, mut pipeline, mut command) = (Vec::new(), Pipeline::default(), Simple::default());
    let mut tokens = tokens.iter().peekable();
    let mut number = None;
    loop {
        let token = tokens.next();
        let operator = match token {
            None => "\n",
            Some(Token::Operator(operator, _)) => operator,
            Some(Token::Word(text, span)) => {
                let is_redirected = tokens.peek().is_some_and(|next| {
                    next.to_str().starts_with('>') && next.location().start.index == span.end.index
                });
                if is_redirected && text.bytes().all(|byte| byte.is_ascii_digit()) {
                    number = Some(text.as_str());
                } else {
                    let text = swapped(text, STAND_INS.map(|(real, stand_in)| (stand_in, real)));
                    command.words.extend(split(&text).ok()?);
                }
                continue;
            }
        };
        match operator {
            ">" | ">>" | ">&" | "&>" => {
                let target = tokens.next()?.to_str();
                redirect(&mut command.routes, number.take(), operator, target)?;
            }
            "\n" if command == Simple::default() && token.is_some() => {}
            "\n" if command == Simple::default() => {
                return (pipeline == Pipeline::default() && !all.is_empty()).then_some(all);
            }
            _ if command.needs_shell(allowed) || command.has_expansion() => return None,
            "|" => pipeline.commands.push(take(&mut command)),
            "&&" | "||" | ";" | "\n" => {
                pipeline.commands.push(take(&mut command));
                all.push(take(&mut pipeline));
                pipeline.after = ["&&", "||"].contains(&operator).then(|| operator == "&&");
            }
            _ => return None,
        }
    }
}

fn redirect(
    routes: &mut [Route; 2],
    number: Option<&str>,
    operator: &str,
    target: &str,
) -> Option<()> {
    let index = |number| ["1", "2"].iter().position(|known| *known == number);
    let from = index(number.unwrap_or("1"))?;
    match (operator, target) {
        (">" | ">>", "/dev/null") => routes[from] = Route::Nowhere,
        ("&>", "/dev/null") => *routes = [Route::Nowhere; 2],
        (">&", _) => routes[from] = routes[index(target)?],
        _ => return None,
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    /// In one spelling, with each command's routes where they are not the usual.
    fn read(text: &str) -> Option<String> {
        let mut shown = String::new();
        for pipeline in Line::parse(text, &[]).ok()?.pipelines? {
            shown += pipeline
                .after
                .map_or(";", |success| if success { "&&" } else { "||" });
            for command in pipeline.commands {
                shown += &format!(
                    "{:?}",
                    Vec::from_iter(command.words.iter().map(|word| &word.text))
                );
                if command.routes != Simple::default().routes {
                    shown += &format!("{:?}", command.routes);
                }
            }
        }
        Some(shown.replace('"', ""))
    }

    #[test]
    fn ordinary_lines_are_understood() {
        for (text, understood) in [
            ("a 'b|c' | d&&e||f;g;", ";[a, b|c][d]&&[e]||[f];[g]"),
            ("\na &&\r\n\n b # c; d\né '$x<`'\n", ";[a]&&[b];[é, $x<`]"),
            ("a 2>&1 | b 2>/dev/null", ";[a][Out, Out][b][Out, Nowhere]"),
            ("a 2 >/dev/null", ";[a, 2][Nowhere, Err]"),
            ("a >/dev/null 2>&1", ";[a][Nowhere, Nowhere]"),
            ("a 2>&1 >/dev/null b", ";[a, b][Nowhere, Out]"),
            (
                "a &>/dev/null; b >&2",
                ";[a][Nowhere, Nowhere];[b][Err, Err]",
            ),
            ("grep \"end$\" a \\\n| b", ";[grep, end$, a][b]"),
            ("a \"$HOME\"", ";[a, $HOME]"),
        ] {
            assert_eq!(read(text).as_deref(), Some(understood), "{text}");
        }
    }

    #[test]
    fn all_else_needs_a_shell() {
        let lines = "a > b,a < b,a &,a 3>/dev/null,a >&3,(a),a $B,a $(b),a `b`,a \"$(b)\",a \"$B\" | c,\
            A=1 b,a; export B,if a; then b; fi,a &&,a |,; a,a;; b,a <<E\nb\nE,a <(b),2>&1,a | \u{1}";
        for text in lines.split(',') {
            assert!(
                Line::parse(text, &[]).unwrap().pipelines.is_none(),
                "{text}"
            );
        }
        assert!(
            Line::parse(&"$(".repeat(30_000), &[])
                .unwrap()
                .pipelines
                .is_none()
        );
    }

    #[test]
    fn a_leading_folder_is_found_in_any_line() {
        let folder = |text| Line::parse(text, &[]).unwrap().folder.map(|word| word.text);
        assert_eq!(folder("cd 'a b' && for x in *; do :; done").unwrap(), "a b");
        assert_eq!(folder("git -C a commit -m 'x; y' > z").unwrap(), "a");
        assert_eq!(folder("ls; cd a").or(folder("cd $A && ls")), None);
    }

    fn holds(text: &str) {
        let Ok(line) = Line::parse(text, &[]) else {
            return;
        };
        for command in line.commands() {
            assert!(!command.needs_shell(&[]));
            let has_syntax = |word: &Word| word.text.contains(['|', '&', ';', '<', '>', '(', '`']);
            assert!(text.contains(['\'', '"', '\\']) || !command.words.iter().any(has_syntax));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), cases: 5_000, failure_persistence: None, ..Default::default() })]

        #[test]
        fn syntax_never_ends_up_in_a_word(text in r#"[a12 é\n\r|&;<>(){}$`#'"\\]{0,12}"#) {
            holds(&text);
        }
    }

    #[test]
    fn fuzz_line() {
        let seeds = [
            "cd a && b 'c|d' 2>&1 | e >/dev/null || f; g",
            "a <<E $(b) &\nE",
        ];
        edgeward_fuzz::text(seeds, holds);
    }
}
