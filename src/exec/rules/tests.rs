use super::{flags::Value, *};
use crate::config::commands::split::split;

fn parse_line(line: &str) -> Result<Parsed, String> {
    let words = split(line).map_err(|error| error.to_string())?;
    parse(&words.into_iter().map(|word| word.text).collect::<Vec<_>>())
}

fn rewritten(line: &str) -> Result<String, String> {
    let parsed = parse_line(line)?;
    Ok([parsed.options(), parsed.operands].concat().join(" "))
}

#[test]
fn every_rule_agrees_with_its_examples() {
    for (name, rule) in RULES.iter() {
        assert!(
            !rule.allows.is_empty() && !rule.refuses.is_empty(),
            "{name} lacks examples"
        );
        for line in &rule.allows {
            assert_eq!(rewritten(line).err(), None, "{line}");
        }
        for line in &rule.refuses {
            assert!(split(line).is_ok(), "{line}");
            assert_eq!(rewritten(line).ok(), None, "{line}");
        }
    }
}

#[test]
fn a_line_is_written_afresh() {
    for (line, expected) in [
        ("ls src -la --color=always", "-l -a src"),
        ("head -5 a", "-n 5 a"),
        (
            "grep -inA3 --include '*.rs' x -- -r",
            "-i -n -A 3 --include=*.rs x -r",
        ),
        ("ps -exu e", "-A -x -U e"),
        ("git branch --merged", "branch --merged=HEAD"),
        ("git status -uno", "status --ignore-submodules=dirty -uno"),
    ] {
        assert_eq!(rewritten(line).unwrap(), expected);
    }
}

#[test]
fn a_quoted_name_is_no_subcommand() {
    assert!(rewritten("'git status'").is_err());
}

/// Each command once with each of its flags.
pub fn flag_lines() -> impl Iterator<Item = String> {
    RULES.iter().flat_map(|(command, rule)| {
        let specs = rule.flags.0.iter().chain(&rule.display.0);
        specs.map(move |spec| match spec.value {
            Value::Needed { .. } => format!("{command} {} 1", spec.name),
            _ => format!("{command} {}", spec.name),
        })
    })
}

/// Reads the flags that a program is given as getopt would, knowing only the rule's lists.
fn assert_only_listed_flags(parsed: &Parsed) {
    let listed = |name: &str| {
        parsed
            .rule
            .flags
            .get(name)
            .or(parsed.rule.display.get(name))
    };
    let mut words = parsed.flags.iter().flat_map(Flag::words);
    while let Some(word) = words.next() {
        let (name, is_attached) = match word.split_once('=') {
            Some((name, _)) if word.starts_with("--") => (name, true),
            _ if word.starts_with("--") || parsed.program == "find" => (&*word, false),
            _ => (&word[..2], word.len() > 2),
        };
        match listed(name).expect(name).value {
            Value::Never => assert!(!is_attached, "{word}"),
            Value::Needed { .. } if !is_attached => drop(words.next().expect(name)),
            Value::Needed { .. } | Value::IfAttached => {}
        }
    }
}

#[test]
fn fuzz_rules() {
    let examples = RULES
        .values()
        .flat_map(|rule| rule.allows.iter().chain(&rule.refuses));
    edgeward_fuzz::text(examples.cloned().chain(flag_lines()), |line| {
        let parsed = match parse_line(line) {
            Ok(parsed) => parsed,
            Err(why) => {
                return assert!(!why.contains(char::is_control) && why.chars().count() < 400);
            }
        };
        assert_only_listed_flags(&parsed);
        let Parsed { rule, operands, .. } = &parsed;
        assert!(operands.len() <= rule.most_operands.unwrap_or(usize::MAX));
        // The others follow a `--`, and `fuzz_operands` looks at where they lead.
        let bare = match rule.operands {
            Operands::Text | Operands::Searched => operands,
            _ => &operands[..parsed.separator.unwrap_or(operands.len())],
        };
        assert!(
            bare.iter()
                .all(|word| word == "-" || !word.starts_with('-'))
        );

        // With operands and no `--list`, these would make a ref, and `date` would set the clock.
        match (parsed.program, parsed.subcommand) {
            ("git", Some("branch" | "tag")) => {
                assert!(operands.is_empty() || parsed.has(&["-l", "--list"]));
            }
            ("date", _) => assert!(operands.iter().all(|word| word.starts_with('+'))),
            ("ps", _) => assert!(!operands.concat().contains('e')),
            ("hostname", _) => assert!(operands.is_empty()),
            _ => {}
        }
    });
}
