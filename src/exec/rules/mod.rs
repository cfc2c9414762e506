//! The default commands as data, and the reading of a command line against them.
//!
//! What runs is never the line as typed. It is written afresh from the flags and operands that
//! were understood, so the program can't read it in another way than the rule did.

mod flags;

use std::{
    collections::BTreeMap,
    sync::{LazyLock, OnceLock},
};

use edgeward_common::text::printable;
pub use flags::{Flag, FlagSet};
use regex::Regex;
use serde::Deserialize;

static RULES: LazyLock<BTreeMap<String, Rule>> = LazyLock::new(|| {
    toml_edit::de::from_str(include_str!("defaults.toml")).expect("a test parses the same text")
});

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Rule {
    flags: FlagSet,
    /// Allowed too. They change how git shows what it has picked, and not what it picks.
    pub display: FlagSet,
    /// Accepted, and not passed on.
    dropped: FlagSet,
    /// Flags or whole words that are replaced before anything else.
    rename: BTreeMap<String, String>,
    /// The flag that `-5` is short for.
    number: Option<String>,
    /// What the values of some flags must match as a whole.
    value_patterns: BTreeMap<String, Pattern>,
    /// The git subcommand that runs in place of the one typed.
    runs: Option<String>,
    /// Passed first, every time.
    pub always: String,
    pub operands: Operands,
    /// What a `text` operand must match as a whole. Without it there may be none.
    operand_pattern: Option<Pattern>,
    /// Operands are allowed only with one of these flags.
    operands_need: Option<String>,
    most_operands: Option<usize>,
    /// It reads the kernel's tables of processes and mounts.
    pub reports: bool,
    /// Exit status 1 means "no" and is no failure.
    pub answers_with_one: bool,
    /// Examples. The first is shown in a refusal.
    allows: Vec<String>,
    #[cfg(test)]
    refuses: Vec<String>,
}

/// What a command does with its operands, which decides how they are checked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Operands {
    /// No paths.
    #[default]
    Text,
    /// Paths that are not opened.
    Named,
    Read,
    Listed,
    Measured,
    Searched,
    Grepped,
    Compared,
    /// Revisions and paths.
    Git,
    /// The same, and file contents are shown.
    GitPatch,
    /// The same, and file contents are shown if a flag asks.
    GitLog,
}

/// A line that its rule allows, before its paths are checked.
pub struct Parsed {
    pub program: &'static str,
    pub subcommand: Option<&'static str>,
    pub rule: &'static Rule,
    /// From `git -C`.
    pub folders: Vec<String>,
    pub flags: Vec<Flag>,
    pub operands: Vec<String>,
    /// How many operands came before `--`.
    pub separator: Option<usize>,
}

pub fn names() -> impl Iterator<Item = &'static str> {
    RULES.keys().map(String::as_str)
}

/// Whether exit status 1 means "no", and is no failure.
pub fn answers_with_one(program: &str) -> bool {
    RULES.get(program).is_some_and(|rule| rule.answers_with_one)
}

/// The error is a sentence that says why this is no default command.
pub fn parse(words: &[String]) -> Result<Parsed, String> {
    let (name, folders, arguments) = name_of(words);
    let Some((name, rule)) = RULES.get_key_value(&name) else {
        return Err(format!(
            "`{}` is not an allowed command.{}",
            printable(&name, 80),
            instead_of(&name)
        ));
    };
    let (program, subcommand) = name
        .split_once(' ')
        .map_or((name.as_str(), None), |(git, sub)| (git, Some(sub)));
    let mut parsed = Parsed {
        program,
        subcommand: rule.runs.as_deref().or(subcommand),
        rule,
        folders,
        flags: Vec::new(),
        operands: Vec::new(),
        separator: None,
    };
    parsed
        .read(arguments)
        .and_then(|()| parsed.check())
        .map_err(|fault| {
            let example = rule.allows.first().unwrap_or(name);
            format!(
                "`{name}` is allowed only in forms that just read, such as `{example}`, and {}.",
                printable(&fault, 200)
            )
        })?;
    Ok(parsed)
}

fn name_of(words: &[String]) -> (String, Vec<String>, &[String]) {
    let mut folders = Vec::new();
    let mut rest = match words {
        [git, rest @ ..] if git == "git" => rest,
        [program, rest @ ..] => return (program.replace(' ', "\\ "), folders, rest),
        [] => words,
    };
    loop {
        rest = match rest {
            [flag, folder, rest @ ..] if flag == "-C" => {
                folders.push(folder.clone());
                rest
            }
            [flag, rest @ ..]
                if ["--no-pager", "-P", "--no-optional-locks"].contains(&flag.as_str()) =>
            {
                rest
            }
            [group, verb, rest @ ..] if RULES.contains_key(&format!("git {group} {verb}")) => {
                return (format!("git {group} {verb}"), folders, rest);
            }
            [subcommand, rest @ ..] => return (format!("git {subcommand}"), folders, rest),
            [] => return ("git".to_owned(), folders, rest),
        };
    }
}

fn instead_of(name: &str) -> &'static str {
    match name {
        "rg" | "ag" | "egrep" | "git grep" => " `search_content` or `grep -rn` does that.",
        "git config" => " `git remote -v` and `git branch -vv` show remotes and upstreams.",
        "tree" | "fd" | "dir" => " `list_directory` or `find_path` does that.",
        "sed" | "awk" | "less" | "more" | "type" => {
            " `read_text_file` shows a range of lines, and `edit_file` changes them."
        }
        "mkdir" | "touch" | "rm" | "rmdir" | "mv" => " The file tools do that, and can undo it.",
        _ => " `overview` lists those that are.",
    }
}

impl Parsed {
    pub fn has(&self, names: &[&str]) -> bool {
        self.flags.iter().any(|flag| names.contains(&flag.name))
    }

    pub fn values<'a>(&'a self, names: &'a [&str]) -> impl Iterator<Item = &'a str> {
        self.flags
            .iter()
            .filter(|flag| names.contains(&flag.name))
            .filter_map(|flag| flag.value.as_deref())
    }

    /// The subcommand and the flags, each as a word of its own.
    pub fn options(&self) -> Vec<String> {
        let fixed = self
            .subcommand
            .into_iter()
            .chain([self.rule.always.as_str()])
            .flat_map(str::split_whitespace)
            .map(str::to_owned);
        fixed
            .chain(self.flags.iter().flat_map(Flag::words))
            .collect()
    }

    fn read(&mut self, arguments: &[String]) -> Result<(), String> {
        let rule = self.rule;
        // `find` has whole words for flags, among them `(` and `!`.
        let whole_words = rule.operands == Operands::Searched;
        let mut arguments = arguments.iter().map(String::as_str);
        while let Some(word) = arguments.next() {
            let word = if self.separator.is_some() {
                word
            } else {
                rule.renamed(word)
            };
            let is_flag = word.len() > 1 && word.starts_with('-')
                || whole_words && ["!", "(", ")", "-"].contains(&word);
            if self.separator.is_some() || !is_flag {
                self.operands.push(word.to_owned());
            } else if whole_words {
                self.take(word, None, &mut arguments)?;
            } else if word == "--" {
                self.separator = Some(self.operands.len());
            } else if word.starts_with("--") {
                let (name, value) = word
                    .split_once('=')
                    .map_or((word, None), |(name, value)| (name, Some(value)));
                self.take(name, value, &mut arguments)?;
            } else if let Some(flag) = rule
                .number
                .as_ref()
                .filter(|_| word[1..].bytes().all(|c| c.is_ascii_digit()))
            {
                self.take(flag, Some(&word[1..]), &mut arguments)?;
            } else {
                self.take_bundle(&word[1..], &mut arguments)?;
            }
        }
        Ok(())
    }

    fn take_bundle<'a>(
        &mut self,
        letters: &str,
        arguments: &mut impl Iterator<Item = &'a str>,
    ) -> Result<(), String> {
        for (index, letter) in letters.char_indices() {
            let typed = format!("-{letter}");
            let name = self.rule.renamed(&typed);
            if self.rule.spec(name).is_some_and(flags::Spec::takes_value) {
                let rest = &letters[index + letter.len_utf8()..];
                return self.take(name, (!rest.is_empty()).then_some(rest), arguments);
            }
            self.take(name, None, arguments)?;
        }
        Ok(())
    }

    fn take<'a>(
        &mut self,
        name: &str,
        attached: Option<&str>,
        arguments: &mut impl Iterator<Item = &'a str>,
    ) -> Result<(), String> {
        let spec = self
            .rule
            .spec(name)
            .ok_or_else(|| format!("`{name}` is not among its allowed flags"))?;
        let flag = spec.read(attached, arguments)?;
        if self.rule.dropped.get(name).is_none() {
            self.flags.push(flag);
        }
        Ok(())
    }

    fn check(&self) -> Result<(), String> {
        let rule = self.rule;
        for Flag { name, value, .. } in &self.flags {
            let value = value.as_deref().unwrap_or_default();
            let mismatch = rule
                .value_patterns
                .get(*name)
                .is_some_and(|pattern| !pattern.fits(value));
            if mismatch
                || ["--format", "--pretty", "--sort"].contains(name)
                    && self.program == "git"
                    && checks_signature(value)
            {
                return Err(format!("`{name}` can't have the value `{value}`"));
            }
        }
        let unlocked = rule
            .operands_need
            .as_ref()
            .is_none_or(|need| self.has(&need.split(' ').collect::<Vec<_>>()));
        let fits = |operand: &str| {
            rule.operands != Operands::Text
                || !operand.starts_with('-')
                    && rule
                        .operand_pattern
                        .as_ref()
                        .is_some_and(|pattern| pattern.fits(operand))
        };
        let most = if unlocked {
            rule.most_operands.unwrap_or(usize::MAX)
        } else {
            0
        };
        match self
            .operands
            .iter()
            .enumerate()
            .find(|(index, operand)| *index >= most || !fits(operand))
        {
            Some((_, operand)) => Err(format!("it can't be given `{operand}`")),
            None => Ok(()),
        }
    }
}

impl Rule {
    fn spec(&'static self, name: &str) -> Option<&'static flags::Spec> {
        [&self.flags, &self.display, &self.dropped]
            .into_iter()
            .find_map(|set| set.get(name))
    }

    fn renamed<'a>(&'a self, word: &'a str) -> &'a str {
        self.rename.get(word).map_or(word, String::as_str)
    }
}

/// A regex for a whole word. It is compiled on first use, since most never are.
#[derive(Deserialize)]
#[serde(transparent)]
struct Pattern {
    text: String,
    #[serde(skip)]
    compiled: OnceLock<Option<Regex>>,
}

impl Pattern {
    fn fits(&self, word: &str) -> bool {
        self.compiled
            .get_or_init(|| Regex::new(&format!("^(?:{})$", self.text)).ok())
            .as_ref()
            .is_some_and(|regex| regex.is_match(word))
    }
}

/// Git starts gpg for these placeholders.
fn checks_signature(format: &str) -> bool {
    format.contains("signature")
        || format
            .split('%')
            .skip(1)
            .any(|rest| rest.trim_start_matches(['+', '-', ' ']).starts_with('G'))
}

#[cfg(test)]
pub(super) mod tests;
