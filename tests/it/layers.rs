//! The modules of `src/` use only those below them.

use std::path::Path;

use regex::Regex;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// Top first, as the table in docs/architecture.md has them.
fn layers() -> Vec<String> {
    let page = std::fs::read_to_string(Path::new(ROOT).join("docs/architecture.md")).unwrap();
    let row = Regex::new(r"(?m)^\| `(\w+)` \|").unwrap();
    row.captures_iter(&page)
        .map(|row| row[1].to_owned())
        .collect()
}

/// The first name of each path that starts with `crate::`, also inside braces.
fn used_by(source: &str) -> Vec<&str> {
    fn name(text: &str) -> &str {
        let text = text.trim_start();
        text.split(|c: char| !c.is_alphanumeric() && c != '_')
            .next()
            .unwrap()
    }
    let mut used = Vec::new();
    for (at, start) in source.match_indices("crate::") {
        let rest = &source[at + start.len()..];
        used.push(name(rest));
        let mut depth = 0;
        for (at, c) in rest.char_indices() {
            depth += i32::from(c == '{') - i32::from(c == '}');
            match (depth, c) {
                (0, _) => break,
                (1, '{' | ',') => used.push(name(&rest[at + 1..])),
                _ => {}
            }
        }
    }
    used.retain(|name| !name.is_empty());
    used
}

#[test]
fn imports_point_only_downward() {
    assert_eq!(
        used_by("use crate::{a::{b, c}, d,\n}; crate::e::f()"),
        ["a", "d", "e"]
    );
    let (layers, top) = (layers(), Path::new(ROOT).join("src"));
    let rank = |module: &str| {
        let rank = layers.iter().position(|layer| layer == module);
        rank.unwrap_or_else(|| panic!("docs/architecture.md has no row for `{module}`"))
    };
    let files = ignore::Walk::new(&top).map(|entry| entry.unwrap().into_path());
    let mut modules = std::collections::BTreeSet::new();
    for file in files.filter(|file| {
        file.extension().is_some_and(|end| end == "rs") && *file != top.join("main.rs")
    }) {
        let first = file.strip_prefix(&top).unwrap().iter().next().unwrap();
        let module = first.to_str().unwrap().trim_end_matches(".rs").to_owned();
        for used in used_by(&std::fs::read_to_string(&file).unwrap()) {
            assert!(
                rank(used) >= rank(&module),
                "{} uses `{used}`, which is above it",
                file.display()
            );
        }
        modules.insert(module);
    }
    assert_eq!(modules, layers.iter().cloned().collect());
}

/// A path that is opened by name may have become a symlink since the policy checked it.
#[test]
fn modules_that_see_a_clients_path_open_nothing_by_name() {
    let by_name = Regex::new(
        r"\bfs::read(_to_string|_dir)?\b|\.read_dir\(|File::(open|options)\b|OpenOptions|tokio::fs",
    )
    .unwrap();
    assert!(by_name.is_match("std::fs::read(path)"));
    for module in ["gate", "mcp", "tools"] {
        let entries = ignore::Walk::new(Path::new(ROOT).join("src").join(module));
        let files = entries.map(|entry| entry.unwrap().into_path());
        for file in files.filter(|file| file.extension().is_some_and(|end| end == "rs")) {
            let source = std::fs::read_to_string(&file).unwrap();
            let found = by_name.find(&source);
            assert_eq!(found, None, "{}: open a workspace::Target", file.display());
        }
    }
}
