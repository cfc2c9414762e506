//! Holds the manual to the real binary: its tables, its examples and its links.

use std::path::{Path, PathBuf};

use edgeward_common::finding::{Code, Severity};
use regex::Regex;
use strum::IntoEnumIterator;

use crate::support::World;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn read(page: impl AsRef<Path>) -> String {
    std::fs::read_to_string(Path::new(ROOT).join(page)).unwrap()
}

fn pages() -> Vec<PathBuf> {
    let docs = Path::new(ROOT).join("docs").read_dir().unwrap();
    docs.map(|entry| entry.unwrap().path())
        .filter(|path| path.extension().is_some_and(|it| it == "md"))
        .chain(["README.md", "CHANGELOG.md"].map(|name| Path::new(ROOT).join(name)))
        .collect()
}

/// The first group of each match.
fn captures(pattern: &str, text: &str) -> Vec<String> {
    let pattern = Regex::new(pattern).unwrap();
    let found = pattern.captures_iter(text);
    found.map(|found| found[1].to_owned()).collect()
}

fn code_blocks(language: &str) -> Vec<String> {
    let pattern = format!("(?s)```{language}\n(.*?)```");
    let blocks = |page| captures(&pattern, &read(page));
    let blocks: Vec<_> = pages().into_iter().flat_map(blocks).collect();
    assert!(!blocks.is_empty());
    blocks
}

/// The tables under `heading` have one row that starts with each of `starts`, and no other.
fn assert_rows(page: &str, heading: &str, mut starts: Vec<String>) {
    let text = read(page);
    let (_, section) = text.split_once(&format!("\n## {heading}\n")).unwrap();
    let section = section.split("\n## ").next().unwrap();
    let mut stale: Vec<_> = section.lines().filter(|it| it.starts_with("| `")).collect();
    starts.retain(|start| {
        let row = stale.iter().position(|row| row.starts_with(start));
        row.map(|row| stale.remove(row)).is_none()
    });
    assert!(
        starts.is_empty() && stale.is_empty(),
        "{page} lacks:\n{}\nand must not have:\n{}",
        starts.join("\n"),
        stale.join("\n")
    );
}

#[test]
fn the_table_of_findings_has_every_code() {
    let row = |code: Code| match code.severity() {
        Severity::Error => format!("| `{code}` |"),
        Severity::Warning => format!("| `{code}` (w) |"),
        Severity::Info => format!("| `{code}` (i) |"),
    };
    let rows = Code::iter().map(row).collect();
    assert_rows("docs/troubleshooting.md", "Findings", rows);
}

#[tokio::test]
async fn the_table_of_commands_is_what_help_prints() {
    let world = World::new();
    let help = world.run(&["--help"]).await.ok();
    let mut rows = Vec::new();
    for line in captures(r"(?m)^  ([a-z]+  +\S.*)$", &help) {
        let (name, summary) = line.split_once(' ').unwrap();
        let help = world.run(&[name, "--help"]).await.ok();
        let mut verbs = captures(r"(?m)^  ([a-z-]+)  +\S", &help);
        verbs.retain(|verb| verb != "help");
        let usage = match verbs.join("/") {
            verbs if help.contains("[COMMAND]") => format!("{name} [{verbs}]"),
            verbs => format!("{name} {verbs}"),
        };
        rows.push(format!("| `{}` | {} |", usage.trim(), summary.trim()));
    }
    assert_rows("docs/cli.md", "Commands", rows);
}

#[tokio::test]
async fn the_table_of_tools_has_every_tool_and_parameter() {
    let world = World::new();
    let (_instance, mcp) = world.serve().await;
    let row = |tool: &serde_json::Value| {
        let parameters = tool["inputSchema"]["properties"].as_object();
        let names = parameters.into_iter().flat_map(|all| all.keys());
        let names: Vec<_> = names.map(|name| format!("`{name}`")).collect();
        let name = tool["name"].as_str().unwrap();
        format!("| `{name}` | {} |", names.join(", ")).replace("  ", " ")
    };
    let rows = mcp.tools().await.iter().map(row).collect();
    assert_rows("docs/tools.md", "All tools", rows);
}

/// The error for an unknown key lists the known ones.
async fn keys_of(world: &World, table: &str) -> Vec<String> {
    world.write_config(&format!("{table}no_such_key = 1\n"));
    let error = world.run(&["config", "check", "--json"]).await.stdout;
    let known = error.split_once("unknown field `no_such_key`");
    captures(r"`(\w+)`", known.map_or("", |(_, known)| known))
}

#[tokio::test]
async fn the_table_of_settings_has_every_key_and_variable() {
    let world = World::new();
    let shown = world.json(&["config", "show"]).await;
    let variables = shown["settings"].as_array().unwrap();
    let mut rows = Vec::new();
    for table in keys_of(&world, "").await {
        let keys = keys_of(&world, &format!("{table}.")).await;
        if keys.is_empty() {
            rows.push(format!("| `{table}` |"));
        }
        for key in keys.iter().map(|key| format!("{table}.{key}")) {
            rows.push(match variables.iter().find(|it| it["key"] == key) {
                Some(variable) => format!("| `{key}`, `{}` |", variable["name"].as_str().unwrap()),
                None => format!("| `{key}` |"),
            });
        }
    }
    let keyless = variables.iter().filter(|it| it["key"].is_null());
    rows.extend(keyless.map(|it| format!("| `{}` |", it["name"].as_str().unwrap())));
    assert_rows("docs/configuration.md", "Settings", rows);
}

#[tokio::test]
async fn every_example_of_settings_is_valid() {
    for example in code_blocks("toml") {
        let world = World::new();
        world.write_config(&example);
        world.run(&["config", "check"]).await.ok();
    }
}

/// With `--help` at its end, a line is parsed and does nothing.
#[tokio::test]
async fn every_example_of_a_command_is_understood() {
    let world = World::new();
    let examples = code_blocks("sh").concat();
    for line in captures(r"(?m)^edgeward (.*?)(?: +(?:#|>|--) .*)?$", &examples) {
        let words = captures(r"('[^']*'|\S+)", &line);
        let words = words.iter().map(|word| word.trim_matches('\''));
        let words: Vec<_> = words.chain(["--help"]).collect();
        world.run(&words).await.ok();
    }
}

#[test]
fn every_link_leads_somewhere() {
    let anchor = |heading: &String| {
        let kept = heading.replace(|c: char| !c.is_alphanumeric() && !" -_".contains(c), "");
        kept.to_lowercase().replace(' ', "-")
    };
    let mut broken = Vec::new();
    for page in pages() {
        for link in captures(r"\]\(([^):]+)\)", &read(&page)) {
            let (file, fragment) = link.split_once('#').unwrap_or((&link, ""));
            let target = match file {
                "" => page.clone(),
                file => page.with_file_name(file),
            };
            let has_fragment = || {
                let headings = captures(r"(?m)^#+ (.*)$", &read(&target));
                headings.iter().map(anchor).any(|it| it == fragment)
            };
            if !target.exists() || !fragment.is_empty() && !has_fragment() {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}
