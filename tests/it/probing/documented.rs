//! Keeps docs/troubleshooting.md in step with the codes.

use std::{collections::BTreeSet, fs, path::Path};

use regex::Regex;

fn captures(pattern: &str, text: &str) -> BTreeSet<String> {
    Regex::new(pattern)
        .unwrap()
        .captures_iter(text)
        .map(|found| found[1].to_owned())
        .collect()
}

fn read(path: &str) -> String {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(path);
    let files = ignore::Walk::new(path)
        .flatten()
        .filter(|entry| entry.path().is_file());
    files
        .map(|file| fs::read_to_string(file.path()).unwrap_or_default())
        .collect()
}

/// The codes that open a table row.
fn rows(page: &str) -> BTreeSet<String> {
    captures(r"(?m)^\| `([a-z0-9_]+)`", &read(page))
}

#[test]
fn every_code_has_a_row_and_every_row_a_code() {
    let of_edges: BTreeSet<_> = edgeward_ingress::Code::ALL
        .iter()
        .map(|code| code.as_str().to_owned())
        .collect();
    let mut codes = captures(
        r#"(?:Finding|Self)::new\(\s*"([a-z0-9_]+)",\s*(?:if |Severity::)"#,
        &read("src"),
    );
    assert!(
        codes.contains("config_invalid") && codes.contains("disk_low"),
        "{codes:?}"
    );
    codes.extend(
        edgeward_probes::Code::ALL
            .iter()
            .map(|code| code.as_str().to_owned()),
    );
    codes.extend(captures(
        r#""(provider_[a-z]+)","#,
        &read("src/providers/view.rs"),
    ));
    codes.extend(of_edges.iter().cloned());

    let mut documented = rows("docs/troubleshooting.md");
    assert_eq!(
        documented.difference(&codes).collect::<Vec<_>>(),
        [""; 0],
        "rows with no code"
    );
    documented.extend(rows("docs/edges.md").intersection(&of_edges).cloned());
    assert_eq!(
        codes.difference(&documented).collect::<Vec<_>>(),
        [""; 0],
        "codes with no row"
    );
}
