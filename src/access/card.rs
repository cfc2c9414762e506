//! A request in words, and the answers that it can have. The page, the panel and the terminal show the same.

use edgeward_common::text::{is_invisible, printable};
use serde::{Deserialize, Serialize};
use strum::Display;
use ts_rs::TS;

use super::{approvals::Approval, reach::Card};

const GUTTER: &str = "│ ";
const LEFT_TO_RIGHT_MARK: char = '\u{200e}';

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, Display, TS)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Answer {
    Once,
    Hour,
    /// Any command in the same project, for an hour.
    Project,
    /// Adds exactly this command line to the allowed commands, for every client; or the host,
    /// repository or branch to `[network]`.
    Always,
    Deny,
}

#[derive(Clone, Serialize, Deserialize, TS)]
pub struct Choice {
    pub label: String,
    pub answer: Answer,
    pub registries: bool,
    /// What it allows beyond this request.
    pub note: Option<String>,
}

impl Choice {
    fn new(answer: Answer, label: &str) -> Self {
        Self {
            label: label.to_owned(),
            answer,
            registries: false,
            note: None,
        }
    }

    fn noting(self, note: &str) -> Self {
        let note = Some(note.to_owned());
        Self { note, ..self }
    }
}

impl Approval {
    /// It would start a program, and so has rights to show.
    pub fn is_command(&self) -> bool {
        self.reach.is_none() && self.change.is_none()
    }

    pub fn card(&self) -> Card {
        match (&self.reach, &self.change) {
            (Some(reach), _) => reach.card(),
            (None, Some(change)) => Card {
                wish: match change.is_loss {
                    true => "do something that can’t be undone".to_owned(),
                    false => "change a protected file".to_owned(),
                },
                facts: vec![("Change".to_owned(), in_order(&self.request.command_line()))],
                caution: format!(
                    "{}.{} This allows exactly this change.",
                    printable(&change.why.replace('`', ""), usize::MAX),
                    match change.is_loss {
                        true => "",
                        false =>
                            " What it names will run with all your rights, outside the sandbox.",
                    }
                ),
                ..Card::default()
            },
            (None, None) => self.command_card(),
        }
    }

    fn command_card(&self) -> Card {
        let (request, mut facts) = (&self.request, Vec::new());
        if request.argv.is_empty() {
            return Card {
                wish: "run any command in a project".to_owned(),
                caution: "This allows every command there, in the sandbox.".to_owned(),
                hour: true,
                ..Card::default()
            };
        }
        let lines = match request.line() {
            Some((line, _)) => script_lines(line).collect(),
            None => lines_of(&request.argv),
        };
        if request.line().is_some_and(|(_, in_terminal)| in_terminal) {
            let typing = "Yes, so the chat can type anything more into it".to_owned();
            facts.push(("Terminal".to_owned(), typing));
        }
        if let Some(operation) = &self.request.operation {
            let mark = if request.is_elevated() {
                "which runs as root"
            } else {
                "marked as destructive"
            };
            let operation = format!("{}, {mark}", printable(operation, 200));
            facts.push(("Operation".to_owned(), operation));
        }
        if lines.len() > 1 {
            facts.push(("Length".to_owned(), format!("{} lines", lines.len())));
        }
        Card {
            wish: "run a command".to_owned(),
            facts,
            lines,
            caution: "This allows exactly this command, in this folder.".to_owned(),
            hour: !request.is_elevated(),
            always: (self.request.operation.is_none())
                .then(|| "Every client that can change files may run exactly this command.".into()),
            registries: false,
        }
    }

    /// The narrowest first, and the denial last.
    pub fn choices(&self) -> Vec<Choice> {
        let card = self.card();
        let all_registries = Choice {
            registries: true,
            ..Choice::new(Answer::Always, "Always allow all package registries")
                .noting("Every client’s commands may reach npm, PyPI, crates.io and their like.")
        };
        // One registry is seldom enough, since its downloads come from another host.
        let for_registries = |answer, label| {
            let registries = card.registries;
            registries.then(|| Choice {
                registries,
                ..Choice::new(answer, label)
            })
        };
        let choices = [
            for_registries(Answer::Once, "Allow all package registries once"),
            for_registries(Answer::Hour, "Allow all package registries for an hour"),
            Some(Choice::new(Answer::Once, "Allow once")),
            (card.hour).then(|| Choice::new(Answer::Hour, "Allow for an hour")),
            self.project.as_ref().map(|project| {
                let project = printable(&project.to_string_lossy(), usize::MAX);
                Choice::new(
                    Answer::Project,
                    "Allow anything in this project, for an hour",
                )
                .noting(&format!(
                    "Any command, in the sandbox, that changes only {project}"
                ))
            }),
            (card.always).map(|note| Choice::new(Answer::Always, "Always allow").noting(&note)),
            card.registries.then_some(all_registries),
            Some(Choice::new(Answer::Deny, "Deny")),
        ];
        choices.into_iter().flatten().collect()
    }
}

/// A word as it would be typed, on one line. Nothing in it is invisible.
pub(super) fn quoted(word: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./:=@%+,~".contains(c);
    if !word.is_empty() && word.chars().all(is_plain) {
        word.to_owned()
    } else {
        format!(
            "\"{}\"",
            visible(&word.replace('\\', r"\\").replace('"', "\\\""))
        )
    }
}

/// Spells out what would be drawn as nothing, or would pass for a space.
pub(super) fn visible(text: &str) -> String {
    let mut shown = String::new();
    for c in text.chars() {
        // The library leaves a combining mark alone only where it follows something.
        let is_printable = || format!(" {c}").escape_debug().count() == 2;
        if c.is_ascii_control() {
            shown.extend(c.escape_debug());
        } else if c.is_ascii()
            || is_printable()
                && !is_invisible(c)
                && !matches!(c, '\u{2800}' | '\u{fe00}'..='\u{fe0f}')
        {
            shown.push(c);
        } else {
            shown.extend(c.escape_unicode());
        }
    }
    shown
}

/// Two right-to-left names side by side would be drawn in each other's place.
fn in_order(line: &str) -> String {
    let (mut shown, mut is_reversed) = (String::new(), false);
    for c in line.chars() {
        if is_reversed && c.is_ascii() && !c.is_ascii_alphanumeric() && !"._-".contains(c) {
            shown.push(LEFT_TO_RIGHT_MARK);
            is_reversed = false;
        }
        is_reversed |= matches!(c, '\u{590}'..='\u{8ff}' | '\u{fb1d}'..='\u{feff}'
            | '\u{10800}'..='\u{10fff}' | '\u{1e800}'..='\u{1efff}');
        shown.push(c);
    }
    shown
}

/// A script keeps its lines and indents.
fn script_lines(script: &str) -> impl Iterator<Item = String> {
    (script.split('\n')).map(|line| in_order(&visible(&line.replace('\t', "    "))))
}

/// A word that holds a script is set off below the others, where it needs no escapes.
fn lines_of(argv: &[String]) -> Vec<String> {
    let is_script = |word: &String| word.contains(['\n', '"']);
    let mut lines = Vec::new();
    for words in argv.chunk_by(|one, next| !is_script(one) && !is_script(next)) {
        match words {
            [script] if is_script(script) => {
                // Or two scripts would look like one.
                if lines
                    .last()
                    .is_some_and(|last: &String| last.starts_with(GUTTER))
                {
                    lines.push(String::new());
                }
                lines.extend(script_lines(script).map(|line| format!("{GUTTER}{line}")));
            }
            _ => {
                let words = Vec::from_iter(words.iter().map(|word| quoted(word)));
                lines.push(in_order(&words.join(" ")));
            }
        }
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(argv: &[&str]) -> Vec<String> {
        lines_of(&Vec::from_iter(argv.iter().map(ToString::to_string)))
    }

    #[test]
    fn a_script_keeps_its_lines_and_its_quotes() {
        assert_eq!(
            shown(&["sh", "-c", "echo \"a\"\n\trm -rf proj\r", "b\nc", "d e"]),
            [
                "sh -c",
                "│ echo \"a\"",
                r"│     rm -rf proj\r",
                "",
                "│ b",
                "│ c",
                "\"d e\""
            ]
        );
    }

    #[test]
    fn fuzz_request() {
        edgeward_fuzz::text(
            ["a \"b\"\n\tc\u{202e}\r", "mv א ב\u{2028}\u{85}\u{3164}"],
            |text| {
                let lines = shown(&["sh", text]);
                let is_hidden = |c: char| c.is_control() || is_invisible(c) || c.is_whitespace();
                let mut chars = lines.iter().flat_map(|line| line.chars());
                assert!(chars.all(|c| !is_hidden(c) || [' ', LEFT_TO_RIGHT_MARK].contains(&c)));
                assert!(lines.len() > text.matches('\n').count());
                assert!(lines[1..].iter().all(|line| line.starts_with(GUTTER)));
            },
        );
    }

    #[test]
    fn names_in_any_script_are_readable_and_stay_in_their_places() {
        assert_eq!(shown(&["cat", "हिन्दी", "ที่นี่"]), ["cat \"हिन्दी\" \"ที่นี่\""]);
        assert_eq!(
            shown(&["mv", "ملف.txt", "קובץ"]),
            ["mv \"ملف.txt\u{200e}\" \"קובץ\u{200e}\""]
        );
        assert_eq!(shown(&["a\u{a0}b\u{200f}"]), [r#""a\u{a0}b\u{200f}""#]);
    }
}
